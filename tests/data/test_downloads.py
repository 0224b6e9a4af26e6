import gzip
import io
import tarfile
import threading
from dataclasses import replace
from hashlib import md5
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

from pcgraph import data
from pcgraph.data import downloads
from pcgraph.errors import DataError
from tests.data.helpers import cifar_bytes, idx_bytes, pictures

IMAGES, COLOUR, LABELS = pictures(3, 4, 4), pictures(3, 32, 32, 3), np.array([4, 5, 6], np.uint8)


def cifar_archive():
    buffer, batch = io.BytesIO(), cifar_bytes(COLOUR, LABELS)
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name in ("data_batch_1.bin", "test_batch.bin", "readme.html"):
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            member.size = len(batch)
            archive.addfile(member, io.BytesIO(batch))
    return buffer.getvalue()


FILES = {
    file.name: gzip.compress(idx_bytes(IMAGES if "images" in file.name else LABELS), mtime=0)
    for file in downloads.DATA_SETS["mnist"].files
} | {"cifar-10-binary.tar.gz": cifar_archive()}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        fault, body = self.server.fault, FILES[self.path[1:]]
        self.server.requests += 1
        fault = fault if self.server.requests <= self.server.faulty_requests else ""
        if fault == "silent":
            threading.Event().wait(0.3)
            return
        body = b"<html>Please sign in</html>" if fault in ("403", "html") else body
        self.send_response(int(fault) if fault.isdigit() else 200)
        if fault != "cut, no length":
            self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[:20] if fault.startswith("cut") else body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Every named data set points at this server, and at sums of its small files."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.fault, server.requests, server.faulty_requests = "", 0, 99
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setenv("PCGRAPH_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "*")
    for name, remote in downloads.DATA_SETS.items():
        files = tuple(
            downloads.File(
                file.name,
                md5(FILES[file.name]).hexdigest(),
                file.unpacked_md5 and md5(gzip.decompress(FILES[file.name])).hexdigest(),
            )
            for file in remote.files
        )
        local = replace(remote, address=f"http://127.0.0.1:{server.server_port}/", files=files)
        monkeypatch.setitem(downloads.DATA_SETS, name, local)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("name", "images", "requests"),
    [("mnist", IMAGES, 4), ("Fashion_MNIST", IMAGES, 4), ("cifar-10", COLOUR, 1)],
)
def test_a_data_set_is_downloaded_once(server, name, images, requests):
    for _ in range(2):
        train, test = data.load(name)
        assert np.array_equal(train.fields["input"], images)
        assert test.labels.tolist() == [4, 5, 6]
    assert server.requests == requests


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("403", "403"), ("html", "a web page"), ("cut", "Incomplete"), ("cut, no length", "a part")],
)
def test_a_failed_download_caches_nothing(server, tmp_path, fault, cause):
    server.fault = fault
    with pytest.raises(DataError, match=cause) as failure:
        data.load("mnist")
    assert f"by hand and put the files in {tmp_path / 'mnist'}" in str(failure.value)
    assert not list((tmp_path / "mnist").iterdir())
    assert server.requests == 4
    server.fault = ""
    assert len(data.read("mnist")) == 3


@pytest.mark.parametrize(
    ("rename", "pack"),
    [
        (str, lambda content: gzip.compress(content, 1, mtime=1234)),
        (lambda name: name.removesuffix(".gz").replace("-idx", ".idx"), bytes),
    ],
    ids=["packed anew", "unpacked"],
)
def test_files_put_by_hand(server, tmp_path, rename, pack):
    (tmp_path / "mnist").mkdir()
    for file in downloads.DATA_SETS["mnist"].files:
        (tmp_path / "mnist" / rename(file.name)).write_bytes(
            pack(gzip.decompress(FILES[file.name]))
        )
    assert np.array_equal(data.read("mnist").fields["input"], IMAGES)
    assert server.requests == 0


def test_a_wrong_file_in_the_cache_is_refused_and_kept(tmp_path):
    data.load("mnist")
    path = tmp_path / "mnist/train-images-idx3-ubyte.gz"
    path.write_bytes(wrong := gzip.compress(idx_bytes(IMAGES + 1)))
    with pytest.raises(DataError, match=r"train-images-idx3-ubyte.gz is not the published file"):
        data.load("mnist")
    assert path.read_bytes() == wrong


@pytest.mark.parametrize("fault", ["503", "cut", "cut, no length", "silent"])
def test_a_download_is_tried_again(server, monkeypatch, fault):
    monkeypatch.setattr(downloads, "_SECONDS_OF_SILENCE", 0.2 if fault == "silent" else 30)
    server.fault, server.faulty_requests = fault, 2
    assert np.array_equal(data.read("cifar10").fields["input"], COLOUR)
    assert server.requests == 3


@pytest.mark.parametrize("terminal", [True, False])
def test_a_terminal_shows_the_progress_on_standard_error(monkeypatch, capsys, terminal):
    monkeypatch.setattr("rich.console.Console.is_terminal", terminal)
    monkeypatch.setenv("TERM", "xterm")
    data.read("cifar10")
    printed, size = capsys.readouterr(), len(FILES["cifar-10-binary.tar.gz"]) / 1000
    assert printed.out == ""
    assert (f"{size:.1f}/{size:.1f} kB" in printed.err) == terminal
