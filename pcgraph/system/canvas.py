"""What every picture goes through: its look, its colours, its files and its numbers."""

import io
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, Normalize, to_hex
from matplotlib.figure import Figure, FigureBase
from matplotlib.patches import Patch
from matplotlib.rcsetup import cycler
from matplotlib.text import Text

from pcgraph.system import files
from pcgraph.system.formats import picture_formats, write_csv, write_npz

# Petroff's six colours, which stay apart for colour-blind readers. So do the shades of each scale,
# and its colour for what has no value. tests/inside/test_colours.py simulates that.
COLOURS = BLUE, ORANGE, RED, PURPLE, GREY, VIOLET = (
    "#5790fc", "#f89c20", "#e42536", "#964a8b", "#9c9ca1", "#7a21dd",
)  # fmt: skip
INK = "#202124"
SCALES = {
    "grey": mpl.colormaps["gray"].with_extremes(bad="#8cb3e6"),
    "amount": mpl.colormaps["Blues"].with_extremes(bad=ORANGE),
    "heat": mpl.colormaps["magma"].with_extremes(bad="#8cb3e6"),
    "signed": mpl.colormaps["RdBu_r"].with_extremes(bad="#808080"),
}
_STYLE: Any = {
    "axes.edgecolor": GREY,
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":", "-."]) * cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "xtick.color": "#5f6368",
    "ytick.color": "#5f6368",
    # Text stays text that an editor can change, in the kind of font that journals ask for.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "text.usetex": False,
    "svg.hashsalt": "pcgraph",
}
# Without a date, the same picture is the same file. `dpi` is of the images inside it.
_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 3}},
    "svg": {"dpi": 300, "metadata": {"Date": None}},
    "pdf": {"dpi": 300, "metadata": {"CreationDate": None}},
}
_LONGEST_NAME = 24
_UNSATURATED = 0.998


class Picture(Figure):
    """A matplotlib figure that keeps the `numbers` that it shows."""

    numbers: dict[str, np.ndarray]

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a .png, .svg or .pdf file, and beside it `NAME.numbers.csv` or `.npz`.

        The numbers have a name of their own, so that `iris.png` never replaces `iris.csv`.
        """
        path, shapes = Path(path), {array.shape for array in self.numbers.values()}
        files.write(path, self.rendered(path.suffix))
        columns = len(shapes) == 1 and len(shapes.pop()) == 1
        suffix, write = (".csv", write_csv) if columns else (".npz", write_npz)
        with files.replacing(path.with_suffix(f".numbers{suffix}")) as partial:
            write(partial, self.numbers)
        return path

    def rendered(self, file_format: str = "png") -> bytes:
        file, name = io.BytesIO(), picture_formats(file_format)[0]
        self.savefig(file, format=name, **_OPTIONS[name])
        return file.getvalue()

    def savefig(self, *args: Any, **keywords: Any) -> None:
        with mpl.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from|.*does not support")
            super().savefig(*args, **keywords)

    def _repr_png_(self) -> bytes:
        return self.rendered()


@contextmanager
def canvas(
    title: str, width: float, height: float, numbers: Mapping[str, Any]
) -> Iterator[Picture]:
    """A picture of `numbers`, its size in inches, to be drawn on inside the block.

    No text that is set in the block is read as mathematics.
    """
    with mpl.rc_context(_STYLE):
        picture = Picture(figsize=(width, height), dpi=120, layout="constrained")
        picture.numbers = {name: as_array(values) for name, values in numbers.items()}
        if title:
            picture.suptitle(plain(title, longest=120), fontsize=11, fontweight="bold")
        yield picture
        for text in picture.findobj(Text):
            if "$" in text.get_text():
                text.set_parse_math(False)


def as_array(values: Any) -> np.ndarray:
    """Also of a tensor on any device."""
    return values.numpy(force=True) if hasattr(values, "detach") else np.asarray(values)


def plain(name: object, longest: int = _LONGEST_NAME) -> str:
    """A user's text on one line, short enough to fit, without what an SVG file cannot hold."""
    text = "".join(c for c in " ".join(str(name).split()) if c.isprintable())
    return text if len(text) <= longest else text[: longest - 1] + "…"


def colour_bar(
    axes: Axes | Sequence[Axes], meaning: str, shades: Colormap, norm: Any, **options: Any
) -> None:
    """Say what the colours in `axes` mean."""
    figure = np.ravel(np.array(axes, object))[0].figure
    figure.colorbar(ScalarMappable(norm, shades), ax=axes, label=meaning, **options)


def explain_gaps(picture: FigureBase, shades: Colormap, meaning: str) -> None:
    """Name the colour that `shades` gives to NaN."""
    swatch = Patch(color=to_hex(tuple(shades.get_bad())), label=meaning)
    picture.legend(handles=[swatch], loc="outside lower right")


def signed_bar(axes: Axes, meaning: str, values: np.ndarray, **options: Any) -> Normalize:
    """A colour bar for the scale `signed`, white at 0, which a few outliers do not stretch."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    reach = float(np.quantile(sizes, _UNSATURATED, method="higher")) if sizes.size else 1.0
    norm, ends = Normalize(-reach, reach), "both" if (sizes > reach).any() else "neither"
    colour_bar(axes, meaning, SCALES["signed"], norm, extend=ends, **options)
    return norm


def spaced(count: int, most: int) -> np.ndarray:
    """All of `range(count)` or, if that is too many, `most` of them at even distances."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
