"""The data sets that are known by name: downloaded once, checked and cached."""

import hashlib
import logging
import os
import tarfile
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from pcgraph.data.readers import cifar, idx
from pcgraph.errors import DataError

CACHE_VARIABLE = "PCGRAPH_CACHE"
_RETRIES = 3
_SECONDS_OF_SILENCE = 30


@dataclass(frozen=True)
class File:
    name: str
    md5: str
    """As published."""
    unpacked_md5: str | None = None
    """Of the content, which is the same in a copy that was unpacked or packed anew."""


@dataclass(frozen=True)
class Remote:
    address: str
    files: tuple[File, ...]
    unpacks_to: str | None = None


def _idx_files(*sums: tuple[str, str]) -> tuple[File, ...]:
    names = ("train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1")
    return tuple(File(f"{name}-ubyte.gz", *md5s) for name, md5s in zip(names, sums, strict=True))


DATA_SETS = {
    "mnist": Remote(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        _idx_files(
            ("f68b3c2dcbeaaa9fbdd348bbdeb94873", "6bbc9ace898e44ae57da46a324031adb"),
            ("d53e105ee54ea40749a09fcbcd1e9432", "a25bea736e30d166cdddb491f175f624"),
            ("9fb629c4189551a2d022fa330f9573f3", "2646ac647ad5339dbf082846283269ea"),
            ("ec29112dd5afa0611ce80d1b7f02629c", "27ae3e4e09519cfbb04c329615203637"),
        ),
    ),
    "fashion-mnist": Remote(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        _idx_files(
            ("8d4fb7e6c68d591d4c3dfef9ec88bf0d", "f4a8712d7a061bf5bd6d2ca38dc4d50a"),
            ("25c81989df183df01b3e8a0aad5dffbe", "9018921c3c673c538a1fc5bad174d6f9"),
            ("bef4ecab320f06d8554ea6380940ec79", "8181f5470baa50b63fa0f6fddb340f0a"),
            ("bb300cfdad3c16e7a12a480ee83cd310", "15d484375f8d13e6eb1aabb0c3f46965"),
        ),
    ),
    "cifar10": Remote(
        "https://www.cs.toronto.edu/~kriz/",
        (File("cifar-10-binary.tar.gz", "c32a1d4ab5d03f1284b67883e8d87530"),),
        unpacks_to="cifar-10-batches-bin",
    ),
}


def cache_folder() -> Path:
    import platformdirs

    chosen = os.environ.get(CACHE_VARIABLE)
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("pcgraph")


def fetch(name: str) -> Path:
    """The folder with the checked files of a data set. Those that it lacks are downloaded."""
    remote, folder = DATA_SETS[name], cache_folder() / name
    unpacked = folder / (remote.unpacks_to or "")
    if remote.unpacks_to and unpacked.is_dir():
        return unpacked
    for file in remote.files:
        copies = _copies(file, folder)
        for copy in copies:
            _check(copy, file)
        if not copies:
            _download(remote, file, folder)
    if remote.unpacks_to:
        _unpack(folder / remote.files[0].name, unpacked)
    return unpacked


def _copies(file: File, folder: Path) -> list[Path]:
    """The file in each form that the IDX reader would take."""
    names = {file.name, file.name.replace("-idx", ".idx")}
    if file.unpacked_md5:
        names |= {name.removesuffix(".gz") for name in names}
    return [folder / name for name in sorted(names) if (folder / name).is_file()]


def _check(path: Path, file: File) -> None:
    with path.open("rb") as packed:
        found = hashlib.file_digest(packed, _md5).hexdigest()
    if found == file.md5:
        return
    if file.unpacked_md5:
        with suppress(*idx.DAMAGE), idx.open_unpacked(path) as content:
            if hashlib.file_digest(content, _md5).hexdigest() == file.unpacked_md5:
                return
    raise DataError(
        f"{path} is not the published file: its MD5 is {found}, not {file.md5}; "
        "delete it to have it downloaded again"
    )


def _md5() -> hashlib._Hash:
    return hashlib.md5(usedforsecurity=False)


def _download(remote: Remote, file: File, folder: Path) -> None:
    import pooch

    address = remote.address + file.name
    logging.getLogger("pcgraph").info("downloading %s to %s", address, folder)
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        sums = {file.name: f"md5:{file.md5}"}
        source = pooch.Pooch(folder, remote.address, sums, retry_if_failed=_RETRIES)
        source.fetch(file.name, downloader=_transfer)
    except (OSError, ValueError) as error:
        # pooch reports a wrong sum as a ValueError; the errors of requests are OSErrors.
        wrong_sum = "what came is not the published file, but a web page or only a part of it"
        cause = error if isinstance(error, OSError) else wrong_sum
        raise DataError(
            f"cannot download {address}: {cause}\n"
            f"Get {', '.join(each.name for each in remote.files)} by hand and put the files in "
            f"{folder} ({CACHE_VARIABLE} moves the cache)."
        ) from None


def _transfer(address: str, target: str, _: object) -> None:
    """One attempt at a download, with a progress bar if standard error is a terminal."""
    from pooch import HTTPDownloader
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    console = Console(stderr=True)
    columns = Path(address).name, BarColumn(), DownloadColumn(), TimeRemainingColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=None)
        # pooch expects the interface of tqdm, and sets `total` itself.
        meter = SimpleNamespace(reset=lambda: bar.reset(task), close=bar.refresh)
        meter.update = lambda size: bar.update(task, total=meter.total or None, advance=size)
        HTTPDownloader(meter, chunk_size=2**16, timeout=_SECONDS_OF_SILENCE)(address, target, None)


def _unpack(archive: Path, target: Path) -> None:
    """Under a temporary name first, so that the folder is there whole or not at all."""
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
        batches = Path(scratch) / target.name
        batches.mkdir()
        with tarfile.open(archive, "r|gz") as members:
            for member in members:
                name = Path(member.name).name
                if cifar.NAME.fullmatch(name) and (content := members.extractfile(member)):
                    (batches / name).write_bytes(content.read())
        if not target.exists():
            batches.rename(target)
