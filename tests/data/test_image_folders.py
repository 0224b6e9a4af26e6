import numpy as np
import pytest
from PIL import Image

from pcgraph import data
from pcgraph.errors import DataError
from tests.data.helpers import fit, pictures

GREY = pictures(4, 6, 5)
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


def test_train_and_test_folders(tmp_path):
    write(tmp_path, ["train/a/1.png", "train/b/1.png", "test/b/1.png", "test/b/2.png"])
    train, test = data.load(tmp_path)
    assert (train.labels.tolist(), test.labels.tolist()) == (["a", "b"], ["b", "b"])


def test_a_flat_folder_has_no_labels(tmp_path):
    write(tmp_path, ["a.png", "b.png", "c.png", "d.png"])
    assert data.read(tmp_path).label is None
    assert np.array_equal(data.read(tmp_path / "b.png").fields["input"], GREY[1:2])


@pytest.mark.parametrize("classes", [[100, 250, 300, 999], ["007", "010", "1_11", "11_1"]])
def test_folder_names_are_always_classes(tmp_path, classes):
    write(tmp_path, [f"{name}/1.png" for name in classes])
    assert sorted(fit(data.read(tmp_path)).classes) == sorted(classes)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P", "I;16"])
def test_grey_saved_in_any_mode_is_grey(tmp_path, mode):
    deep = Image.fromarray(GREY[0].astype(np.uint16) * 257)
    (deep if mode == "I;16" else Image.fromarray(GREY[0]).convert(mode)).save(tmp_path / "a.png")
    assert np.array_equal(data.read(tmp_path).fields["input"], GREY[:1])


def test_one_colour_image_makes_all_colour(tmp_path):
    colour = pictures(6, 5, 3)
    write(tmp_path, images=[GREY[0], colour, GREY[2], GREY[3]])
    images = data.read(tmp_path).fields["input"]
    assert np.array_equal(images[1], colour)
    assert np.array_equal(images[[0, 2], :, :, 2], GREY[[0, 2]])


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    Image.fromarray(np.rot90(GREY[0])).save(tmp_path / "a.png", exif=exif)
    assert np.array_equal(data.read(tmp_path).fields["input"][0], GREY[0])


def test_bad_images_are_named(tmp_path):
    write(tmp_path, images=[*GREY[:3], pictures(7, 5)])
    with pytest.raises(DataError, match=r"2.png is 5 x 7 pixels, but .*1.png is 5 x 6"):
        data.read(tmp_path)
    (tmp_path / "dog/1.bmp").write_text("no image")
    with pytest.raises(DataError, match=r"1.bmp cannot be read as an image"):
        data.read(tmp_path)
