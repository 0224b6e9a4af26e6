"""From a name or a path to the data behind it."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

from pcgraph.data import downloads
from pcgraph.data.choices import Choices
from pcgraph.data.dataset import Dataset, NoSuchLabelError
from pcgraph.data.readers import Parts, cifar, idx, npz
from pcgraph.data.splitting import split
from pcgraph.errors import DataError, unknown
from pcgraph.system import tables

SAMPLE = "mnist-sample"
"""The name of the 10,000 + 2,000 MNIST digits that come with the package."""
MAX_FILES = 2_000_000

_SAMPLE_FOLDER = Path(__file__).parent / "mnist_sample"
_IMAGES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
_FORMATS = (
    "CSV and other delimited text, .xlsx, Parquet, ARFF, .npz, .npy, IDX, "
    "CIFAR-10 binary batches, and folders of images by class"
)

Source = str | os.PathLike[str] | None


def load(
    source: Source = None,
    *,
    test: Source = None,
    label: str | None = None,
    seed: int = 0,
    ignore: Sequence[str] = (),
    words: Sequence[str] = (),
    numbers: Sequence[str] = (),
) -> tuple[Dataset, Dataset]:
    """The training and the test items of a data set's name, a file or a folder.

    The default is the packaged MNIST sample. The test items are those of `test`, or else the
    source's own, or else a stratified fifth of it, drawn by `seed`. `label` names the column or
    field of the labels; a label that is needed but not evident is asked for by `Encoding.fit`.
    `ignore` names columns of a table to leave out, and `words` and `numbers` say what columns hold.
    The same arguments always give the same items in the same order.
    """
    parts = _read_parts(source, Choices(label, ignore, words, numbers))
    train = parts.get("train") or parts["test"]
    if test is not None:
        try:
            return train, _one_part(_read_parts(test, Choices(label)), "test")
        except NoSuchLabelError:  # test items need no labels to be answered
            return train, _one_part(_read_parts(test, Choices()), "test")
    return (train, parts["test"]) if len(parts) == 2 else split(train, seed=seed)


def read(
    source: Source = None,
    *,
    label: str | None = None,
    part: str = "test",
    ignore: Sequence[str] = (),
    words: Sequence[str] = (),
    numbers: Sequence[str] = (),
) -> Dataset:
    """All items of a source, labelled or not; of one with training and test items, its `part`."""
    if part not in ("train", "test"):
        raise DataError(unknown("part", part, ("train", "test")))
    items = _one_part(_read_parts(source, Choices(label, ignore, words, numbers)), part)
    for column in items.columns.values():
        if column.doubt and not column.left_out:
            logging.getLogger("pcgraph").warning("%s", column.doubt)
    return items


def _one_part(parts: Parts, part: str) -> Dataset:
    return parts.get(part) or next(iter(parts.values()))


def _read_parts(source: Source, choices: Choices) -> Parts:
    text, label = SAMPLE if source is None else os.fspath(source), choices.label
    try:
        path, name = locate(text)
        if path.name.lower().endswith(tables.SUFFIXES) and path.is_file():
            from pcgraph.data.readers import table

            return {"train": table.read_table(path, name, choices)}
        choices.refuse_for(text)
        if path.suffix.lower() in (".npz", ".npy") and path.is_file():
            return npz.read_parts(path, name, label)
        if label not in (None, "label"):
            raise NoSuchLabelError(
                f"{text} has no columns, so the label '{label}' cannot be chosen"
            )
        return _read_files(path, name)
    except OSError as error:
        raise DataError(f"cannot read {error.filename or text}: {error.strerror}") from None


def locate(text: str) -> tuple[Path, str]:
    """Where the data is, and a name by which it can be found again from any folder."""
    path = Path(text).expanduser()
    if text and path.exists():
        return path, str(path.resolve())
    names = {re.sub("[-_ ]", "", name): name for name in (SAMPLE, *downloads.DATA_SETS)}
    if name := names.get(re.sub("[-_ ]", "", text.lower())):
        return _SAMPLE_FOLDER if name == SAMPLE else downloads.fetch(name), name
    if path.suffix or len(path.parts) > 1:
        raise DataError(f"there is no file or folder {text}")
    raise DataError(f"no such file or folder, and {unknown('data set', text, names.values())}")


def _read_files(path: Path, name: str) -> Parts:
    files = _files_under(path) if path.is_dir() else [path]
    if found := _shallowest(files, idx.NAME):
        return idx.read_parts(found if path.is_dir() else idx.companions(path), name)
    if found := _shallowest(files, cifar.NAME):
        return cifar.read_parts(found, name)
    if found := [file for file in files if file.suffix.lower() in _IMAGES]:
        from pcgraph.data.readers import images

        return images.read_parts(found, path if path.is_dir() else path.parent, name)
    raise DataError(f"found no data in {path}; the formats are {_FORMATS}")


def _files_under(folder: Path) -> list[Path]:
    """In a fixed order, without hidden files and what macOS adds to an archive."""
    files: list[Path] = []
    seen = set()
    for root, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        here = Path(root)
        seen.add(here.resolve())
        folders[:] = [name for name in _visible(folders) if (here / name).resolve() not in seen]
        files += [here / name for name in _visible(names)]
        if len(files) > MAX_FILES:
            raise DataError(f"{folder} holds more than the limit of {MAX_FILES:,} files")
    return files


def _visible(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith((".", "__MACOSX", "@eaDir")))


def _shallowest(files: list[Path], pattern: re.Pattern[str]) -> list[Path]:
    found = [file for file in files if pattern.fullmatch(file.name)]
    depth = min((len(file.parts) for file in found), default=0)
    return [file for file in found if len(file.parts) == depth]


def _raise(error: OSError) -> None:
    raise error
