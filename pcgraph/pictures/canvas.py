"""The look that all pictures share."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib as mpl
from matplotlib.figure import Figure

_STYLE = {
    "axes.edgecolor": "#9aa0a6",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "xtick.color": "#5f6368",
    "ytick.color": "#5f6368",
}
_LONGEST_NAME = 24


@contextmanager
def canvas(title: str, width: float, height: float) -> Iterator[Figure]:
    """A titled figure, its size in inches, to be drawn on inside the block."""
    with mpl.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(width, height), dpi=120, layout="constrained")
        figure.suptitle(plain(title, longest=120), fontsize=11, fontweight="bold")
        yield figure


def plain(name: object, longest: int = _LONGEST_NAME) -> str:
    """A user's text, short enough to fit, and safe from being read as mathematics."""
    text = " ".join(str(name).split())
    if len(text) > longest:
        text = text[: longest - 1] + "…"
    return text.replace("$", r"\$")


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(buffer, format="png", pil_kwargs={"compress_level": 3})
    return buffer.getvalue()
