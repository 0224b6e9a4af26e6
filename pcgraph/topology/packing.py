"""Long values as short text, for the `data:` strings that a printed topology may hold."""

import base64
import zlib

import numpy as np


def pack(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content)).decode()


def unpack(text: str, most_bytes: int) -> bytes:
    """Raises a ValueError if the text is damaged, or holds more than `most_bytes`."""
    stream = zlib.decompressobj()
    try:
        content = stream.decompress(base64.b64decode(text), most_bytes + 1)
    except zlib.error as error:
        raise ValueError(error) from None
    if not stream.eof:
        raise ValueError("cut short or too long")
    return content


def pack_numbers(numbers: np.ndarray, dtype: str) -> str:
    """All first bytes, then all second bytes and so on, which compresses far better."""
    return pack(numbers.astype(dtype).view(np.uint8).reshape(-1, 8).T.tobytes())


def unpack_numbers(text: str, dtype: str, most: int) -> np.ndarray:
    planes = np.frombuffer(unpack(text, 8 * most), np.uint8).reshape(8, -1)
    return planes.T.copy().view(dtype).ravel()
