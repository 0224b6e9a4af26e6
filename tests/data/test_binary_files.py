import gzip
import io
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from pcgraph import data
from pcgraph.errors import DataError
from tests.data.helpers import IDX_CODES, cifar_bytes, fit, idx_bytes, pictures

IMAGES, LABELS = pictures(6, 4, 5), np.array([0, 1, 2, 0, 1, 2], np.uint8)


def write_idx(folder, name="{set}-{role}-idx{rank}-ubyte", pack=bytes):
    for prefix, rows in (("train", slice(4)), ("t10k", slice(4, 6))):
        for role, array in (("images", IMAGES), ("labels", LABELS)):
            path = folder / name.format(set=prefix, role=role, rank=array.ndim)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pack(idx_bytes(array[rows])))


def saved(save, *arrays, **named):
    buffer = io.BytesIO()
    save(buffer, *arrays, **named)
    return buffer.getvalue()


def test_the_sample_is_stratified_and_mixed():
    train, test = data.load()
    assert (train.fields["input"].shape, train.fields["input"].dtype) == ((10_000, 28, 28), "u1")
    assert np.bincount(train.labels).tolist() == [1000] * 10
    assert np.bincount(test.labels).tolist() == [200] * 10
    assert np.bincount(train.labels[:30]).tolist() == [3] * 10
    ink = [train.fields["input"][train.labels == digit].mean() for digit in range(10)]
    assert (np.argmin(ink), np.argmax(ink)) == (1, 0)


def test_loading_the_sample_imports_nothing_heavy():
    code = "import sys, pcgraph.data; pcgraph.data.load(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "pandas", "PIL", "pooch", "clevercsv"} & set(modules)


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("{set}-{role}-idx{rank}-ubyte", bytes),
        ("{set}-{role}.idx{rank}-ubyte", bytes),
        ("{set}-{role}-idx{rank}-ubyte.gz", gzip.compress),
        ("{set}-{role}-idx{rank}-ubyte.gz", bytes),
        ("MNIST/raw/emnist-digits-{set}-{role}-idx{rank}-ubyte", gzip.compress),
    ],
)
def test_idx_in_every_form(tmp_path, name, pack):
    write_idx(tmp_path, name, pack)
    train, test = data.load(tmp_path)
    assert np.array_equal(train.fields["input"], IMAGES[:4])
    assert np.array_equal(test.fields["input"], IMAGES[4:])
    assert (train.labels.tolist(), test.labels.tolist()) == ([0, 1, 2, 0], [1, 2])


@pytest.mark.parametrize("kind", IDX_CODES)
def test_idx_number_types(tmp_path, kind):
    (tmp_path / "images-idx3-ubyte").write_bytes(idx_bytes((IMAGES // 2).astype(kind)))
    assert np.array_equal(data.read(tmp_path).fields["input"], IMAGES // 2)


def test_one_idx_file_brings_its_labels(tmp_path):
    write_idx(tmp_path)
    assert data.read(tmp_path / "train-images-idx3-ubyte").labels.tolist() == [0, 1, 2, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (idx_bytes(IMAGES[:4])[:-7], "cut short: expected 96 bytes, found 89"),
        (gzip.compress(idx_bytes(pictures(4, 90, 90)))[:-900], "expected 32,416 bytes, found"),
        (idx_bytes(IMAGES[:4]) + b"!", "goes on after the 96 bytes"),
        (idx_bytes(IMAGES[:3]), "has 4 labels for 3 images"),
        (b"<html>Forbidden</html>", "not an IDX file"),
        (b"\0\0\x08\x03" + b"\xff" * 12, "above the limit"),
        (gzip.compress(idx_bytes(IMAGES[:4]))[:-8] + bytes(8), "is damaged"),
    ],
    ids=["cut", "cut gzip", "long", "count", "html", "huge", "checksum"],
)
def test_bad_idx(tmp_path, content, message):
    write_idx(tmp_path)
    (tmp_path / "train-images-idx3-ubyte").write_bytes(content)
    with pytest.raises(DataError, match=message):
        data.load(tmp_path)


def test_two_idx_sets_in_one_folder_are_not_mixed(tmp_path):
    write_idx(tmp_path / "a")
    write_idx(tmp_path / "b")
    with pytest.raises(DataError, match="more than one data set"):
        data.load(tmp_path)


@pytest.mark.parametrize(
    ("stems", "unused"),
    [
        (["train-", "val-"], None),
        (["", "dev."], None),
        (["train/", "testing/"], None),
        (["digits-train-", "digits-test-", "digits-valid-"], "digits-valid*"),
    ],
)
def test_idx_parts_under_other_names(tmp_path, caplog, stems, unused):
    for stem, rows in zip(stems, (slice(4), slice(4, 6), slice(1)), strict=False):
        path = tmp_path / f"{stem}images-idx3-ubyte"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(idx_bytes(IMAGES[rows]))
    assert [len(part) for part in data.load(tmp_path)] == [4, 2]
    assert unused in caplog.text if unused else not caplog.text


def test_cifar_batches(tmp_path):
    images = pictures(6, 32, 32, 3)
    for place, name in enumerate(("data_batch_1", "data_batch_2", "test_batch")):
        rows = slice(2 * place, 2 * place + 2)
        (tmp_path / f"{name}.bin").write_bytes(cifar_bytes(images[rows], LABELS[rows]))
    train, test = data.load(tmp_path)
    assert np.array_equal(train.fields["input"], images[:4])
    assert test.labels.tolist() == [1, 2]
    (tmp_path / "test_batch.bin").write_bytes(bytes(6000))
    with pytest.raises(DataError, match=r"test_batch.bin is cut short: expected 6,146 .* 6,000"):
        data.load(tmp_path)


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": IMAGES, "y": LABELS},
        {"arr_0": IMAGES, "arr_1": LABELS},
        {"x": IMAGES, "y": LABELS, "train_index": np.arange(4), "test_index": np.arange(2)},
        {"x": IMAGES, "y": LABELS, "test_score": LABELS, "std_dev": LABELS},
        {"digit": LABELS[:, None], "scan": IMAGES},
        {"images": IMAGES, "labels": LABELS, "names": np.array(["a", "b", "c"]), "version": 2},
    ],
)
def test_npz_keys(tmp_path, arrays):
    np.savez(tmp_path / "d.npz", **arrays)
    items = data.read(tmp_path / "d.npz")
    values, _ = fit(items, a={}, b={}).encode(items)
    assert np.allclose(values["a"], IMAGES / 255)
    assert np.array_equal(values["b"], np.eye(3)[LABELS])


@pytest.mark.parametrize("label", [None, "y", "y_train"])
def test_npz_with_its_own_test_part(tmp_path, label):
    parts = {"x_train": IMAGES[:4], "y_train": LABELS[:4], "x_test": IMAGES[4:]}
    np.savez(tmp_path / "d.npz", **parts, y_test=LABELS[4:])
    train, test = data.load(tmp_path / "d.npz", label=label)
    assert (train.labels.tolist(), test.labels.tolist()) == ([0, 1, 2, 0], [1, 2])


@pytest.mark.parametrize(
    "keys",
    [
        "x_train y_train x_val y_val",
        "X_train Y_train X_valid Y_valid",
        "training_images training_labels validation_images validation_labels",
        "trainX trainY devX devY",
        "Xtr Ytr Xte Yte",
        "train_set_x train_set_y test_set_x test_set_y",
        "trainscan trainkind testscan testkind",
        "train train_labels test test_labels",
        "x y x_test y_test",
        "values_train interval_train values_holdout interval_holdout",
    ],
)
def test_npz_parts_under_other_names(tmp_path, caplog, keys):
    arrays = IMAGES[:4], LABELS[:4], IMAGES[4:], LABELS[4:]
    np.savez(tmp_path / "d.npz", **dict(zip(keys.split(), arrays, strict=True)))
    train, test = data.load(tmp_path / "d.npz")
    assert np.array_equal(test.fields[test.inputs[0]], IMAGES[4:])
    assert (train.labels.tolist(), test.labels.tolist()) == ([0, 1, 2, 0], [1, 2])
    assert not caplog.text


def test_no_array_of_an_npz_is_dropped_silently(tmp_path, caplog):
    parts = {"x_train": IMAGES[:3], "x_val": IMAGES[3:4], "x_test": IMAGES[4:]}
    np.savez(tmp_path / "d.npz", **parts, mean=IMAGES[0])
    assert [len(part) for part in data.load(tmp_path / "d.npz")] == [3, 2]
    assert "left out 'x_val', 'mean'" in caplog.text
    np.savez(tmp_path / "d.npz", x=IMAGES, y=LABELS, x_more=IMAGES[:2], version=2)
    assert len(data.read(tmp_path / "d.npz")) == 6
    assert "left out 'x_more', 'version'" in caplog.text
    np.savez(tmp_path / "d.npz", x_train=IMAGES, x_val=IMAGES, x_dev=IMAGES)
    with pytest.raises(DataError, match="each of 'x_val', 'x_dev' is named as the validation part"):
        data.load(tmp_path / "d.npz")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved(np.savez, x=np.array([{}])), "objects could run code"),
        (saved(np.savez, x=IMAGES)[:200], r"cut short or damaged.*200 bytes"),
        (saved(np.savez, x=IMAGES, y=LABELS[:5]), "'x' has 6, 'y' has 5"),
        (saved(np.savez, x=IMAGES * 1j), "expected numbers or words, found complex"),
    ],
    ids=["objects", "cut", "count", "complex"],
)
def test_bad_npz(tmp_path, content, message):
    (tmp_path / "d.npz").write_bytes(content)
    with pytest.raises(DataError, match=message):
        data.read(tmp_path / "d.npz")


@pytest.mark.parametrize(
    ("source", "message"),
    [("mnsit", "did you mean 'mnist'"), ("no/such.csv", "no file or folder"), (".", "no data in")],
)
def test_sources_that_are_not_there(tmp_path, monkeypatch, source, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DataError, match=message):
        data.load(source)


SOUND_FILES = {
    "images-idx3-ubyte": idx_bytes(IMAGES),
    "images-idx3-ubyte.gz": gzip.compress(idx_bytes(IMAGES), mtime=0),
    "data_batch_1.bin": cifar_bytes(pictures(1, 32, 32, 3), [3]),
    "plain.npz": saved(np.savez, x=IMAGES, y=LABELS),
    "packed.npz": saved(np.savez_compressed, x=IMAGES, y=LABELS),
    "one.npy": saved(np.save, IMAGES),
    "one.png": saved(Image.fromarray(IMAGES[0]).save, "PNG"),
    "one.jpg": saved(Image.fromarray(IMAGES[0]).save, "JPEG"),
    "table.csv": b'id,a,b,label\n1,1.5,"x",p\n2,,y,q\n3,"2,5",x,p\n',
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
@pytest.mark.parametrize("name", SOUND_FILES)
def test_any_damage_gives_items_or_a_data_error(tmp_path, name):
    sound = SOUND_FILES[name]
    places = st.integers(0, len(sound) - 1)

    @settings(max_examples=100)
    @given(st.lists(st.tuples(places, st.binary(max_size=3)), max_size=4), st.none() | places)
    def check(changes, cut):
        content = bytearray(sound)
        for place, replacement in changes:
            content[place : place + 1] = replacement
        (tmp_path / name).write_bytes(content[:cut])
        with suppress(DataError):
            items = data.read(tmp_path / name)
            values, _ = fit(items, a={}).encode(items)
            assert len(values["a"]) == len(items) > 0
            assert np.isfinite(values["a"]).all()

    check()


def test_an_array_that_no_group_takes_is_named(tmp_path, caplog):
    np.savez(tmp_path / "d.npz", x=IMAGES, y=LABELS, x_more=IMAGES)
    fit(data.read(tmp_path / "d.npz"))
    assert "no group takes 'x_more'" in caplog.text
