"""Numbers that wait for the data, such as `size(image) // 2` before `image` has a shape."""

from typing import Any, Self


class Deferred(int):
    """Passes the checks as the number 1, and prints as the arithmetic that will give its value."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, 1)
        number.text = text
        return number

    def __repr__(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Deferred) and other.text == self.text

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.text)

    def __reduce__(self) -> tuple[Any, ...]:
        return Deferred, (self.text,)


FAULTY = Deferred("?")  # stands in for a value whose mistake is reported, and raises no second one
