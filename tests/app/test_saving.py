import errno
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import pcgraph
from pcgraph.model import container
from tests.app import saved_models
from tests.app.samples import BIDIRECTIONAL, WORDS, network, same_weights, stripes, trained

IMAGES, LABELS = stripes(12, seed=1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    trained(lambda labels: WORDS[labels], params={"width": 2}).save(path)
    return path


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("written", "read"), [("dense", "sparse"), ("sparse", "auto")])
def test_a_loaded_model_is_the_saved_one(tmp_path, dtype, written, read):
    text = BIDIRECTIONAL + "recurrent hidden (density=0.3)"
    net = trained(lambda labels: WORDS[labels], text=text, seed=3, dtype=dtype, backend=written)
    net.save(tmp_path / "model")
    loaded = pcgraph.Network.load(tmp_path / "model", backend=read)
    assert (loaded.topology, loaded.seed, loaded.dtype) == (net.topology, 3, dtype)
    assert loaded.trained_on == net.trained_on
    assert loaded.get_weight("hidden", "hidden").equal(net.get_weight("hidden", "hidden"))
    assert loaded.classify(IMAGES).tolist() == WORDS[LABELS].tolist()
    torch.testing.assert_close(loaded.generate(WORDS), net.generate(WORDS))


def test_a_model_outlives_its_mask_file(tmp_path):
    mask = np.random.default_rng(0).random((36, 3)) < 0.5
    np.save(tmp_path / "mask.npy", mask)
    net = network(f'sensory image, label\nimage -> label (mask="{tmp_path / "mask.npy"}")')
    net.save(tmp_path / "model")
    (tmp_path / "mask.npy").unlink()
    loaded = pcgraph.Network.load(tmp_path / "model")
    pcgraph.Trainer(loaded, epochs=1).fit(IMAGES, LABELS)
    assert np.array_equal(loaded.get_weight("image", "label").T != 0, mask)


def test_a_model_does_not_grow_with_its_items(tmp_path):
    sizes = []
    for count in (100, 900):
        net = network()
        pcgraph.Trainer(net, epochs=1, batch="full").fit(*stripes(count))
        net.save(tmp_path / "model")
        sizes.append((tmp_path / "model").stat().st_size)
    assert sizes[1] - sizes[0] < 8 * 800


def test_a_model_of_the_first_format_keeps_its_mask_and_its_record():
    net = pcgraph.Network.load(saved_models.FOLDER / "version-1.safetensors")
    assert net.classify(IMAGES).tolist() == WORDS[LABELS].tolist()
    assert net.get_weight("hidden", "hidden").count_nonzero() in range(1, 16 * 15 // 2)
    assert net.trained_on.count == 60


def rewritten(change):
    """A file that is well formed, checksum and all, around a changed description."""

    def spoil(content, path):
        path.write_bytes(content)
        tensors, description = container.read(path)
        change(tensors, description)
        container.write(path, tensors, description)
        return path.read_bytes()

    return spoil


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda content, _: b"", "cut short: expected at least 9 bytes, found 0"),
        (lambda content, _: content[:100], "cut short: .* found 100"),
        (lambda content, _: content[:-1], "cut short"),
        (lambda content, _: content + b"\0", "damaged"),
        (lambda content, _: content[:-1] + bytes([content[-1] ^ 1]), "checksum"),
        (lambda content, _: content.replace(b"cat", b"rat"), "checksum"),
        (lambda content, _: content.replace(b'version\\": 2', b'version\\": 9'), "newer pcgraph"),
        (lambda content, _: pickle.dumps({"weights": [1.0] * 9}), "no safetensors file"),
        (
            lambda content, _: safetensors.torch.save({"w": torch.ones(2)}),
            "tensors but no topology",
        ),
        (rewritten(lambda tensors, _: tensors.popitem()), "not hold a consistent model"),
        (rewritten(lambda _, saved: saved.update(topology="a ->")), "not hold a consistent model"),
        (rewritten(lambda _, saved: saved.pop("seed")), "malformed description"),
    ],
)
def test_a_bad_file_is_refused_by_cause(model, tmp_path, spoil, cause):
    path = tmp_path / "bad.safetensors"
    path.write_bytes(spoil(model.read_bytes(), path))
    with pytest.raises(pcgraph.ModelFileError, match=f"bad.safetensors .*{cause}"):
        pcgraph.Network.load(path)


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    with pytest.raises(pcgraph.ModelFileError, match=r"cannot open .*none: No such file"):
        pcgraph.Network.load(tmp_path / "none")
    with pytest.raises(pcgraph.ModelFileError, match="Is a directory"):
        pcgraph.Network.load(tmp_path)


@settings(max_examples=300)
@given(st.data())
def test_any_damage_gives_the_same_model_or_an_error(model, data):
    content = model.read_bytes()
    start = data.draw(st.integers(0, len(content)))
    patch = data.draw(
        st.binary(max_size=4) | st.text('0123456789"{}[],:-eF', max_size=4).map(str.encode)
    )
    removed = data.draw(st.sampled_from([len(patch), len(patch), 0, 1, len(content)]))
    path = model.with_name("damaged")
    path.write_bytes(content[:start] + patch + content[start + removed :])
    try:
        loaded = pcgraph.Network.load(path)
    except pcgraph.ModelFileError:
        return
    original = pcgraph.Network.load(model)
    assert same_weights(loaded, original)
    assert loaded.description() == original.description()


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(max_examples=100)
@given(
    st.sampled_from(["topology", "seed", "dtype", "encoding", "trained_on"]), JSON, st.booleans()
)
def test_any_description_gives_a_model_or_an_error(model, key, value, as_text):
    path = model.with_name("forged")
    forge = rewritten(lambda _, saved: saved.update({key: json.dumps(value) if as_text else value}))
    forge(model.read_bytes(), path)
    try:
        loaded = pcgraph.Network.load(path)
    except pcgraph.ModelFileError:
        return
    assert same_weights(loaded, pcgraph.Network.load(model))


def test_a_full_disk_leaves_the_earlier_file_and_no_other(tmp_path, monkeypatch):
    path = tmp_path / "model"
    network().save(path)

    def fill_up(self, content):
        with self.open("wb") as file:
            file.write(content[:100])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(pcgraph.PCGraphError, match=r"cannot write .*model: No space left"):
        network(seed=1).save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert same_weights(pcgraph.Network.load(path), network())
