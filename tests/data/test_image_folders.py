import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from pcgraph import data
from pcgraph.data.readers import pixels as pixel_reader
from pcgraph.errors import DataError
from tests.data.helpers import fit, pictures

GREY, COLOUR = pictures(4, 6, 5), pictures(6, 5, 3)
NAMES = ["cat/1.png", "cat/2.PNG", "dog/1.bmp", "dog/more/2.png"]


def write(folder, names=NAMES, images=GREY):
    for name, pixels in zip(names, images, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / name)


@pytest.mark.parametrize("inside", [".", "archive/pets"])
def test_stray_files_change_nothing(tmp_path, inside):
    folder = tmp_path / inside
    write(folder)
    write(folder, ["cat/.ipynb_checkpoints/1.png", "__MACOSX/cat/1.png", "preview.png"], GREY[:3])
    for stray in ("README.txt", "cat/Thumbs.db", "cat/._1.png", ".DS_Store"):
        (folder / stray).write_text("stray")
    (folder / "empty").mkdir()
    items = data.read(tmp_path)
    assert np.array_equal(items.fields["input"], GREY)
    assert items.labels.tolist() == ["cat", "cat", "dog", "dog"]
    assert items.ids.tolist() == NAMES


def lay_out(folder, leaves):
    """One image in each of the folders `leaves`."""
    names = [f"{leaf}/{number}.png" for number, leaf in enumerate(leaves.split())]
    write(folder, names, pictures(len(names), 3, 3))


@pytest.mark.parametrize(
    "parts",
    [
        "train/{} test/{}",
        "seg_train/{} seg_test/{}",
        "archive/seg_train/seg_train/{} archive/seg_test/seg_test/{}",
        "train/{} dev/{}",
        "Training/{} Testing/{}",
        "train_set/{} valid/{}",
        "training_set/training_set/{} test_set/{}",
        "TrainData/{} ValData/{}",
        "train2017/{} val2017/{}",
        "scans-TRAIN/{} clinic-EVAL/{}",
        "{}/train {}/test",
    ],
)
def test_parts_are_never_classes(tmp_path, caplog, parts):
    first, second = parts.split()
    leaves = first.format("car"), first.format("train"), second.format("train")
    lay_out(tmp_path, " ".join(leaves))
    train, test = data.load(tmp_path)
    assert (train.labels.tolist(), test.labels.tolist()) == (["car", "train"], ["train"])
    assert not caplog.text


def test_further_folders_beside_the_parts_are_reported(tmp_path, caplog):
    lay_out(tmp_path, "seg_train/a seg_train/b seg_test/a seg_val/b seg_pred/seg_pred")
    train, test = data.load(tmp_path)
    assert (train.labels.tolist(), test.labels.tolist()) == (["a", "b"], ["a"])
    assert "left out 'seg_val', 'seg_pred'" in caplog.text


@pytest.mark.parametrize("test", ["test", "test1/test1", "val/images"])
def test_a_test_part_may_have_no_labels(tmp_path, test):
    lay_out(tmp_path, f"train/a train/b {test} {test}")
    assert [(len(part), part.label) for part in data.load(tmp_path)] == [(2, "label"), (2, None)]


@pytest.mark.parametrize(
    "leaves",
    [
        "car plane train",
        "car train",
        "bullet_train test_tube",
        "devil latest train valley",
        "car/red car/blue train/steam train/diesel",
        "apple bus cat test train",
    ],
)
def test_classes_may_be_named_like_parts(tmp_path, caplog, leaves):
    lay_out(tmp_path, leaves)
    assert data.read(tmp_path).labels.tolist() == [leaf.split("/")[0] for leaf in leaves.split()]
    assert not caplog.text


@pytest.mark.parametrize(
    ("leaves", "cause"),
    [
        ("car test train", "whether 'car', 'test', 'train' are classes or parts"),
        ("train/a train/b unseen/a unseen/b", "whether 'train', 'unseen' are classes or parts"),
        ("trainA trainB testA testB", "each of 'trainA', 'trainB' is named as the train part"),
    ],
)
def test_an_ambiguous_layout_is_refused_with_its_cause(tmp_path, leaves, cause):
    lay_out(tmp_path, leaves)
    with pytest.raises(DataError, match=cause):
        data.load(tmp_path)


def test_a_flat_folder_has_no_labels(tmp_path):
    write(tmp_path, ["a.png", "b.png", "c.png", "d.png"])
    assert data.read(tmp_path).label is None
    assert np.array_equal(data.read(tmp_path / "b.png").fields["input"], GREY[1:2])


@pytest.mark.parametrize("classes", [[100, 250, 300, 999], ["007", "010", "1_11", "11_1"]])
def test_folder_names_are_always_classes(tmp_path, classes):
    write(tmp_path, [f"{name}/1.png" for name in classes])
    assert sorted(fit(data.read(tmp_path)).classes) == sorted(classes)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P"])
def test_grey_saved_in_any_mode_is_grey(tmp_path, mode):
    Image.fromarray(GREY[0]).convert(mode).save(tmp_path / "a.png")
    assert np.array_equal(data.read(tmp_path).fields["input"], GREY[:1])


def test_one_colour_image_makes_all_colour(tmp_path):
    colour = pictures(6, 5, 3)
    write(tmp_path, images=[GREY[0], colour, GREY[2], GREY[3]])
    images = data.read(tmp_path).fields["input"]
    assert np.array_equal(images[1], colour)
    assert np.array_equal(images[[0, 2], :, :, 2], GREY[[0, 2]])


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_photo_is_turned_upright(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    Image.fromarray(np.rot90(COLOUR)).save(tmp_path / name, exif=exif)
    assert np.array_equal(data.read(tmp_path).fields["input"][0], COLOUR)


def only_image(path):
    (pixels,) = data.read(path).fields["input"]
    return pixels


@pytest.mark.parametrize(
    ("name", "dtype", "step"),
    [
        ("a.png", "u2", 1),
        ("a.pgm", "u2", 3),
        ("a.tif", ">u2", 300),
        ("a.tif", "i4", -20_000),
        ("a.tif", "f4", 1e-3),
    ],
)
def test_deep_images_keep_their_values(tmp_path, name, dtype, step):
    values = (GREY[0].astype(float) * step).astype(dtype)
    write(tmp_path, [name], [values])
    np.testing.assert_array_equal(only_image(tmp_path), values.astype(dtype[-2:]), strict=True)


def test_unsigned_32_bit_values_do_not_wrap(tmp_path):
    values = GREY[0].astype(np.uint32) * 20_000_000
    write(tmp_path, ["a.tif"], [values.view(np.int32)])
    signed, unsigned = (struct.pack("<HHIH", 339, 3, 1, sample_format) for sample_format in (2, 1))
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes().replace(signed, unsigned))
    assert np.array_equal(only_image(tmp_path), values)


@pytest.mark.parametrize(("colour_type", "channels"), [(2, 3), (6, 4), (4, 2)])
def test_16_bit_colour_keeps_its_low_bytes(tmp_path, colour_type, channels):
    values = pictures(6, 5, channels).astype(">u2") * np.uint16(3)
    if channels != 3:
        values[..., -1] = 65535
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(">IIBBxxx", 5, 6, 16, colour_type)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    assert np.array_equal(only_image(tmp_path), values[..., : 3 if channels > 2 else 1].squeeze())


def test_mixed_depths_share_one_white(tmp_path, caplog):
    grey = GREY[0]
    write(
        tmp_path, ["a.png", "b.png", "c.tif"], [grey, grey * np.uint16(257), grey / np.float32(255)]
    )
    assert np.allclose(data.read(tmp_path).fields["input"], grey * 257.0)
    assert "white is 65535" in caplog.text
    write(tmp_path, ["c.tif"], [grey - np.int32(1000)])
    with pytest.raises(DataError, match=r"c.tif is among int32 images .* share no scale"):
        data.read(tmp_path)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize(
    ("inks", "ground"), [((0, 0), 255), ((255, 255), 0), ((240, 250), 0), ((0, 255), 128)]
)
def test_strokes_on_a_transparent_ground_stay_visible(tmp_path, mode, inks, ground):
    strokes = np.diag([1, 1, 1, 2, 2, 2]).astype(np.uint8)
    image = Image.fromarray(strokes).convert("P")
    image.putpalette(np.repeat([inks[0], *inks], 3).tolist())
    image.info["transparency"] = 0
    (image if mode == "P" else image.convert("RGBA").convert(mode)).save(tmp_path / "a.png")
    assert np.array_equal(only_image(tmp_path), np.array([ground, *inks])[strokes])


def test_an_alpha_of_zero_all_over_hides_nothing(tmp_path):
    write(tmp_path, ["a.png"], [np.dstack([GREY[0], 0 * GREY[0]])])
    assert np.array_equal(only_image(tmp_path), GREY[0])


def halves(height, width, dtype=np.uint8):
    """Dark on the left, and bright on the right."""
    return np.tile(np.repeat(np.array([10, 200], dtype), width // 2), (height, 1))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_mixed_sizes_get_the_median_size_of_the_training_images(tmp_path, caplog, dtype):
    sizes = [(40, 20), (6, 8), (5, 6), (90, 90), (90, 90)]
    names = [f"{part}/{n}.png" for n, part in enumerate(["train"] * 3 + ["test"] * 2)]
    write(tmp_path, names, [halves(*size, dtype) for size in sizes])
    images = np.concatenate([part.fields["input"] for part in data.load(tmp_path)])
    assert (images.shape, images.dtype) == ((5, 6, 8), dtype)
    assert np.all(images[..., [0, 1, 6, 7]] == [10, 10, 200, 200])
    assert "4 of 5 were resized to 8 x 6 pixels" in caplog.text


def test_mixed_sizes_are_shrunk_to_bound_the_memory(tmp_path, monkeypatch):
    write(tmp_path, ["a.jpg", "b.jpg"], [halves(224, 896), halves(300, 1000)])
    assert data.read(tmp_path).fields["input"].shape == (2, 112, 448)
    monkeypatch.setattr(pixel_reader, "_MOST_PIXELS", 200)
    assert data.read(tmp_path).fields["input"].shape == (2, 5, 20)


def test_an_image_at_a_models_shape_is_the_same_in_any_company(tmp_path):
    colour = pictures(30, 20, 3)
    write(tmp_path, ["a.png", "b.png", "c.png"], [GREY[0], colour, GREY[1]])
    among_others = data.read(tmp_path).take([1]).for_model((12, 10)).fields["input"]
    alone = data.read(tmp_path / "b.png").for_model((12, 10)).fields["input"]
    expected = Image.fromarray(colour).resize((10, 12), Image.Resampling.BILINEAR).convert("L")
    assert np.array_equal(among_others, alone)
    assert np.allclose(alone[0], expected, atol=1)


def test_images_take_a_models_depth(tmp_path):
    write(tmp_path, ["8.png", "16.png"], [GREY[0], GREY[0] * np.uint16(257)])
    for name, brightest, factor in [("16.png", 255, 1), ("8.png", 51_000, 257), ("8.png", 255, 1)]:
        images = data.read(tmp_path / name).for_model((6, 5), brightest).fields["input"]
        assert np.array_equal(images[0], GREY[0].astype(int) * factor)


def test_folders_with_the_same_subfolders_are_classes_with_a_warning(tmp_path, caplog):
    files = [f"{fold}/{kind}/1.png" for fold in ("fold1", "fold2") for kind in ("cat", "dog")]
    write(tmp_path, files, [GREY[0]] * 4)
    assert data.read(tmp_path).labels.tolist() == ["fold1", "fold1", "fold2", "fold2"]
    assert "whether 'fold1', 'fold2' are classes or parts" in caplog.text


def test_a_bad_image_is_named(tmp_path):
    write(tmp_path)
    (tmp_path / "dog/1.bmp").write_text("no image")
    with pytest.raises(DataError, match=r"1.bmp cannot be read as an image"):
        data.read(tmp_path)


def test_a_fitted_encoding_takes_images_of_other_sizes_and_depths(tmp_path):
    write(tmp_path / "old", ["a.png", "b.png"], [halves(6, 8)] * 2)
    write(tmp_path / "new", ["a.png", "b.png"], [halves(9, 40), halves(50, 32) * np.uint16(257)])
    saved = fit(data.read(tmp_path / "old"), x={}).to_json()
    values = data.Encoding.from_json(saved).encode(data.read(tmp_path / "new"))[0]["x"]
    assert values.shape == (2, 6, 8)
    assert np.allclose(values[..., [0, 1, 6, 7]] * 255, [10, 10, 200, 200])


@pytest.mark.parametrize("declared", [(4, 8), (4, 8, 3)])
def test_a_declared_shape_decides_the_size(tmp_path, declared):
    write(tmp_path, ["a.png", "b.png"], [halves(9, 40), halves(50, 32)])
    items = data.read(tmp_path)
    values = fit(items, x={"shape": declared}).encode(items)[0]["x"]
    assert values.shape == (2, *declared)
    assert np.allclose(values[:, :, :2], 10 / 255)
