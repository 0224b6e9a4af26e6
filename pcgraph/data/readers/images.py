"""A folder of images: which subfolders are parts, and which are classes."""

import logging
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from pcgraph.data.columns import as_written
from pcgraph.data.dataset import INPUT, LABEL, Dataset, as_text, listed
from pcgraph.data.readers import Parts
from pcgraph.data.readers.part_names import choose_parts, has_counterpart, only_one, part_names
from pcgraph.data.readers.pixels import read_images
from pcgraph.errors import DataError

_log = logging.getLogger("pcgraph")
_NO_CLASSES = {"images", "unknown", "unlabeled", "unlabelled"}  # around unlabelled test images

Tree = dict[Path, tuple[str, ...]]
"""For each image, the folders that lead to it from some folder above."""


@dataclass(frozen=True, eq=False, repr=False)
class ImageFolder(Dataset):
    files: Sequence[Path] = ()
    """Those of the whole part, of which `positions` selects."""

    def for_model(self, shape: tuple[int, ...], brightest: float | None = None) -> Dataset:
        """The same items at a model's image `shape`, and at the depth of its `brightest` pixel.

        The files are read again, so that an image's pixels do not depend on the others' sizes.
        """
        images = self.fields[INPUT]
        if images.shape[1:] != shape:
            rows = range(len(self)) if self.positions is None else self.positions
            images = read_images([self.files[row] for row in rows], self.name, shape=shape)
        if brightest is not None and brightest > 255 and images.dtype == np.uint8:
            _log.warning("%s: 8-bit images are scaled to 16 bits, to suit the model", self.name)
            images = images * np.uint16(257)
        elif brightest in (1, 255) and images.dtype == np.uint16:
            deep = images.max(axis=tuple(range(1, images.ndim)), keepdims=True) > 255
            images = np.where(deep, images >> 8, images).astype(np.uint8)
        return replace(self, fields={**self.fields, INPUT: images})


def read_parts(files: Sequence[Path], folder: Path, name: str) -> Parts:
    """`files` are the images under `folder`. All parts get one size, depth and colour mode."""
    depth = len(folder.parts)
    divided = _divide(_unwrapped({path: path.parts[depth:-1] for path in files}), name)
    trees: dict[str, Tree] = {}
    for part, tree in divided.items():
        classes = _subfolders(trees.get("train", {}))
        trees[part] = _without_strays(_unwrapped(tree, classes), name)
    counts = [len(tree) for tree in trees.values()]
    images = read_images([*chain(*trees.values())], name, sized_by=counts[0])
    return {
        part: _dataset(tree, pixels, name)
        for (part, tree), pixels in zip(trees.items(), np.split(images, counts[:-1]), strict=True)
    }


def _dataset(tree: Tree, images: np.ndarray, name: str) -> Dataset:
    """An image's class is its first folder. A flat folder has no labels."""
    fields = {INPUT: images}
    if labelled := all(tree.values()):
        fields[LABEL] = as_written(as_text(_legible(folders[0]) for folders in tree.values()))
    ids = as_text(_legible("/".join((*folders, path.name))) for path, folders in tree.items())
    label = LABEL if labelled else None
    return ImageFolder(fields, (INPUT,), label, name, ids, classed=True, files=list(tree))


def _subfolders(tree: Tree) -> dict[str, Tree]:
    below: dict[str, Tree] = {}
    for path, folders in tree.items():
        if folders:
            below.setdefault(folders[0], {})[path] = folders[1:]
    return below


def _unwrapped(tree: Tree, classes: Collection[str] = ()) -> Tree:
    """Without a single folder around all else, as in an archive or in seg_train/seg_train/."""
    names = {folders[0] for folders in tree.values() if folders}
    if len(names) != 1 or not names.isdisjoint(classes):
        return tree
    holds_folders = 2 * sum(len(folders) > 1 for folders in tree.values()) > len(tree)
    if holds_folders or part_names(names) or (classes and names <= _NO_CLASSES):
        return _unwrapped({path: folders[1:] for path, folders in tree.items()}, classes)
    return tree


def _without_strays(tree: Tree, name: str) -> Tree:
    """Without the images that are in no class's folder. If most are not, the folder is flat."""
    inside = {path: folders for path, folders in tree.items() if folders}
    if 2 * len(inside) < len(tree):
        return tree
    if strays := len(tree) - len(inside):
        _log.warning("%s: left out %d images that are in no class's folder", name, strays)
    return inside


def _divide(tree: Tree, name: str) -> dict[str, Tree]:
    """The "train" and "test" images, whether they lie in train/cat/ or in cat/train/."""
    below = _subfolders(tree)
    inner = {folder for folders in tree.values() for folder in folders[1:2] or [""]}
    if len(part_names(inner)) == len(inner) > 1 and len(part_names(below)) < len(below):
        swapped = _subfolders({path: (b, a, *rest) for path, (a, b, *rest) in tree.items()})
        below = swapped if _find_parts(dict.fromkeys(swapped, frozenset()), name) else below
    inside = {key: set().union(*own.values()) - {key} for key, own in below.items()}
    if not (parts := _find_parts(inside, name)):
        return {"train": tree}
    parts[""] += [path.name for path, folders in tree.items() if not folders]
    chosen = choose_parts(parts, name).items()
    return {role: below[only_one(parts[part], part, name)] for role, part in chosen}


def _find_parts(inside: Mapping[str, Set[str]], name: str) -> dict[str, list[str]]:
    """The folders of each part, and under "" the others; nothing if all of them are classes.

    `inside` has the names of the folders within each. A name alone does not make a part, since
    `train` and `test_tube` may be classes.
    """
    named = part_names(inside)
    parts: dict[str, list[str]] = {}
    for folder, own in named.items():
        others = [other for other in named if named[other].part != own.part]
        same_classes = any(inside[folder] & inside[other] for other in others)
        if own.plain or same_classes or has_counterpart(own, named.values()):
            parts.setdefault(own.part, []).append(folder)
    found = [folder for folders in parts.values() for folder in folders]
    rest = [folder for folder in inside if folder not in found]
    if len(parts) > 1 and (not rest or any(inside[folder] for folder in found)):
        return parts | {"": rest}
    # Folders that hold the same subfolders may be parts with unusual names.
    alike = [
        folder
        for folder in inside
        if len(inside[folder]) > 1 and all(own <= inside[folder] for own in inside.values())
    ]
    doubt = (
        f"{name}: it is not evident whether {listed(inside)} are classes or parts of the data; "
        "name the parts train/ and test/ and keep nothing else beside them, or rename the class"
    )
    if (len(parts) > 1 and len(rest) <= len(found)) or (named.keys() & alike and len(inside) == 2):
        raise DataError(doubt)
    if alike and len(inside) > 1:
        _log.warning("%s. They are taken as classes", doubt)
    return {}


def _legible(file_name: str) -> str:
    """A name that is not valid text cannot be stored in an array."""
    return file_name.encode(errors="replace").decode()
