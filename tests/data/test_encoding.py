import copy
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from pcgraph import data
from pcgraph.data import Encoding, as_dataset, as_source
from pcgraph.errors import DataError, ModelFileError
from tests.data.helpers import fit, pictures

IMAGES, COLOUR = pictures(12, 4, 5), pictures(12, 4, 5, 3)
LABELS = np.arange(12) % 3
FEATURES = np.random.default_rng(0).normal([5, -300], [1, 80], (12, 2))
UNIT_FEATURES = (FEATURES - FEATURES.min(axis=0)) / np.ptp(FEATURES, axis=0)


def encoded(items, **groups):
    items = as_dataset(items)
    return fit(items, **groups).encode(items)[0]


def test_bytes_scale_by_255_into_the_range():
    encoding = fit(as_dataset((IMAGES, LABELS)), x={"range": (-1, 1)}, y={})
    values, known = encoding.encode(as_dataset((IMAGES, LABELS)), [3, 1])
    assert (values["x"].dtype, known) == (np.float32, {})
    assert np.allclose(values["x"], IMAGES[[3, 1]] / 127.5 - 1, atol=1e-6)
    assert np.allclose(encoding.decode("x", values["x"]), IMAGES[[3, 1]] / 255, atol=1e-6)
    assert encoding.decode("y", values["y"]).tolist() == [0, 1]


@pytest.mark.parametrize("shape", [(12, 4, 5), (12, 20)])
def test_scaled_floats_and_one_hot_labels_pass_through(shape):
    inputs = (IMAGES / 400 + 0.1).astype(np.float32).reshape(shape)
    values = encoded((inputs, np.eye(3)[LABELS]))
    assert np.array_equal(values["x"], inputs)
    assert np.array_equal(values["y"], np.eye(3)[LABELS])


def test_flattened_bytes_scale_by_255():
    assert np.allclose(encoded((pictures(12, 75), LABELS))["x"], pictures(12, 75) / 255)


def test_binary_images_stay_binary():
    assert np.array_equal(encoded((IMAGES // 100, LABELS))["x"], IMAGES // 100)


@pytest.mark.parametrize("trained", [COLOUR, COLOUR / 255])
@pytest.mark.parametrize(
    "asked",
    [COLOUR, COLOUR / 255, COLOUR.astype(int), torch.tensor(COLOUR).permute(0, 3, 1, 2) / 255],
)
def test_images_may_be_asked_in_another_form_than_trained(trained, asked):
    values, _ = fit(as_dataset((trained, LABELS))).encode_group("x", asked)
    assert np.allclose(values, COLOUR / 255)


DARK = np.stack([np.eye(8), 9 * np.eye(8), np.zeros((8, 8)), 255 * np.eye(8)])


@pytest.mark.parametrize(
    ("trained", "asked"),
    [
        (DARK, DARK),
        (DARK, DARK.astype(np.uint8)),
        (DARK.astype(np.uint8), DARK / 255),
        (DARK.astype(np.uint8), DARK.astype(int)),
        (DARK / 255, DARK.astype(np.uint8)),
        (np.minimum(DARK + 0.5 * (DARK > 0), 255), DARK),
    ],
)
def test_a_dark_image_is_scaled_alike_in_any_company(trained, asked):
    encoding = Encoding.from_json(fit(as_dataset(trained), x={}).to_json())
    alone = [encoding.encode_group("x", image[None])[0][0] for image in asked]
    assert np.allclose(alone, DARK / 255)
    assert np.array_equal(alone, encoding.encode_group("x", asked)[0])


def test_new_image_files_take_the_trained_size(tmp_path):
    Image.new("L", (16, 12), 51).save(tmp_path / "a.png")
    values, _ = fit(as_dataset(IMAGES), x={}).encode_group("x", data.read(tmp_path / "a.png"))
    assert np.allclose(values, np.full((1, 4, 5), 0.2))


def test_deep_images_share_one_scale():
    deep = pictures(12, 8, 8).astype(np.uint16) * 20 + 100
    assert np.allclose(encoded(deep, x={})["x"], (deep - deep.min()) / np.ptp(deep))


@pytest.mark.parametrize(
    ("shape", "scales"),
    [((20, 2), 1), ((20, 2), [1, 1000]), ((100, 6), 1), ((8, 8), 10.0 ** np.arange(8))],
)
def test_series_are_no_images(shape, scales):
    series = np.random.default_rng(0).random((30, *shape)) * scales
    encoding = fit(as_dataset(series), x={})
    assert encoding.image_shape("x") is None
    back = encoding.decode("x", encoding.encode_group("x", series)[0])
    assert np.allclose(back / scales, series / scales, atol=1e-6)


@pytest.mark.parametrize("wild", [9999, -9999, 1e30])
@pytest.mark.parametrize("usual", [np.linspace(20, 80, 50), np.r_[np.zeros(46), 1, 2, 3, 4]])
def test_an_outlier_leaves_its_column_as_it_was(usual, wild):
    column = np.r_[usual, wild][:, None]
    encoding = Encoding.from_json(fit(as_dataset(column), x={}).to_json())
    values = encoding.encode_group("x", column)[0]
    assert np.allclose(values[:-1, 0], (usual - usual.min()) / np.ptp(usual))
    assert 2 < abs(values[-1, 0]) < 3 + np.log(abs(wild))
    assert np.allclose(encoding.decode("x", values), column[:, 0], rtol=1e-5)


def test_a_stream_has_outliers_too():
    column = torch.tensor(np.r_[np.linspace(0, 50, 700), 9999])[:, None]
    encoding = fit(as_source(TensorDataset(column)), x={})
    assert encoding.encode_group("x", [[25.0]])[0] == pytest.approx(0.5, abs=0.01)


def test_many_scales_are_saved_exactly():
    items = np.random.default_rng(0).normal(size=(2, 5000))
    encoding = Encoding.from_json(fit(as_dataset(items), x={}).to_json())
    assert np.array_equal(encoding.encode_group("x", items)[0], items > items[::-1])


FORMAT_1 = json.loads((Path(__file__).parent / "format_1_encodings.json").read_text())


@pytest.mark.parametrize("case", FORMAT_1)
def test_an_encoding_of_format_1_encodes_as_it_did(read, case):
    """The file holds what version 0.1.0 saved, and the values that it gave for these items."""
    saved = FORMAT_1[case]
    items = read(saved["csv"]) if "csv" in saved else np.array(saved["items"], saved["dtype"])
    encoding = Encoding.from_json(json.dumps(saved["encoding"]))
    for each in (encoding, Encoding.from_json(encoding.to_json())):
        values, known = each.encode_group("x", items)
        assert known is None
        assert np.array_equal(values, np.array(saved["values"], np.float32))


def test_flat_pixels_share_one_scale():
    flat = pictures(12, 64).astype(int)
    flat[0, :2], flat[:, 2] = (0, 255), 3
    encoding = fit(as_dataset((pd.DataFrame(flat), LABELS)))
    assert np.allclose(encoding.encode_group("x", flat)[0], flat / 255)
    assert encoding.image_shape("x") == (8, 8)


def test_scaling_is_fitted_on_the_training_items():
    encoding = fit(as_dataset(([[10, 7], [30, 7]], [0, 1])))
    assert encoding.encode_group("x", [[20, 7], [50, 9000]])[0].tolist() == [[0.5, 0], [2, 0]]


def test_large_offsets_lose_no_precision():
    assert encoded(np.array([[2e12], [2e12 + 1], [2e12 + 4]]), x={})["x"][1] == 0.25


@pytest.mark.parametrize("targets", [FEATURES[:, 1], FEATURES, np.arange(12) * 1000 + 50_000])
def test_regression_comes_back_in_its_units(targets):
    items = as_dataset((IMAGES, targets))
    encoding = Encoding.from_json(fit(items).to_json())
    assert encoding.classes is None
    assert np.allclose(encoding.decode("y", encoding.encode(items)[0]["y"]), targets)


def test_target_overrides_the_guess():
    assert fit(as_dataset((IMAGES, LABELS)), target="numbers").shapes["y"] == (1,)
    assert fit(as_dataset((IMAGES, FEATURES[:, 0])), target="classes").shapes["y"] == (12,)


def test_declared_shapes():
    assert encoded((IMAGES, LABELS), x={"shape": (20,)}, y={"shape": (10,)})["x"].shape == (12, 20)
    assert fit(as_dataset((IMAGES, LABELS + 4)), x={}, y={"shape": (10,)}).classes == list(
        range(10)
    )
    with pytest.raises(DataError, match=r"'x' is declared with the shape \[5, 5\], .* \[4, 5\]"):
        encoded((IMAGES, LABELS), x={"shape": (5, 5)}, y={})
    with pytest.raises(DataError, match="'y' is declared with 2 neurons, but the labels have 3"):
        encoded((IMAGES, LABELS), x={}, y={"shape": (2,)})


def test_a_memory_ignores_labels():
    assert list(encoded((IMAGES, LABELS), x={})) == ["x"]


def test_groups_choose_their_fields():
    fields = {"left": IMAGES, "right": COLOUR, "label": LABELS}
    values = encoded(fields, a={"field": "right"}, b={}, c={"field": "left"})
    assert np.allclose(values["a"], COLOUR / 255)
    assert np.allclose(values["c"], IMAGES / 255)
    assert values["b"].argmax(axis=1).tolist() == LABELS.tolist()
    with pytest.raises(DataError, match="did you mean 'right'"):
        encoded(fields, a={"field": "rihgt"})
    with pytest.raises(DataError, match="not evident what group 'a' takes"):
        encoded(fields, a={}, b={})


def test_a_field_of_columns_is_left_out_of_the_inputs():
    frame = pd.DataFrame(np.c_[FEATURES, FEATURES], columns=list("abcd"))
    values = encoded(frame, x={}, y={"field": ("d", "c")})
    assert np.allclose(values["x"], UNIT_FEATURES)
    assert np.allclose(values["y"], UNIT_FEATURES[:, ::-1])


def test_an_unseen_class_is_never_taken_for_another(caplog):
    encoding = fit(as_dataset((IMAGES[:2], ["ash", "elm"])))
    test = as_dataset((IMAGES[:3], ["elm", "oak", None]))
    assert encoding.class_numbers(test).tolist() == [1, data.UNSEEN, data.UNLABELLED]
    assert encoding.encode(test)[1]["y"].all(axis=1).tolist() == [True, False, False]
    assert "training data lacks (oak)" in caplog.text
    with pytest.raises(DataError, match="unknown class 'elms'; did you mean 'elm'"):
        encoding.encode_group("y", ["elms"])


def test_classes_that_differ_only_in_case_are_reported(caplog):
    assert len(fit(as_dataset((IMAGES[:4], ["ash", "Ash", "a", "A"]))).classes) == 4
    assert caplog.text.endswith("kept apart: 'Ash', 'ash'\n")


def test_spellings_of_one_class():
    encoding = fit(as_dataset((IMAGES[:2], ["7", "e\u0301"])))
    assert encoding.class_numbers(as_dataset((IMAGES[:2], ["\xe9", "7.0"]))).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (IMAGES[:, :3], r"has the shape \[4, 5\], but the items have \[3, 5\]"),
        (IMAGES.transpose(0, 2, 1), r"the items have \[5, 4\]"),
        (np.full((1, 4, 5), np.inf), "infinite in item 1"),
        ([[1, 2], [3]], "differ in shape"),
    ],
)
def test_items_that_do_not_fit(items, message):
    with pytest.raises(DataError, match=message):
        fit(as_dataset((IMAGES, LABELS))).encode_group("x", items)


def test_a_data_frame_with_gaps():
    frame = pd.DataFrame(
        {
            "count": pd.array([0, None, 4], "Int64"),
            "colour": pd.Categorical(["red", "blue", None]),
            "label": ["p", "q", "p"],
        }
    )
    encoding = copy.deepcopy(fit(as_dataset(frame)))
    values, known = encoding.encode_group("x", frame[["colour", "count"]])
    assert values.tolist() == [[0, 0, 1], [0, 1, 0], [1, 0, 0]]
    assert known.tolist() == [[True, True, True], [False, True, True], [True, False, False]]


def test_damaged_json():
    with pytest.raises(ModelFileError, match="saved scaling cannot be read"):
        Encoding.from_json('{"groups": {"x": {}}}')


class Iterated(IterableDataset):
    def __iter__(self):
        return ({"x": row, "y": int(label)} for row, label in zip(FEATURES, LABELS, strict=True))


TENSORS = TensorDataset(torch.tensor(FEATURES), torch.tensor(LABELS))


@pytest.mark.parametrize("source", [TENSORS, DataLoader(TENSORS, batch_size=5), Iterated()])
def test_a_stream_encodes_as_its_arrays_would(source):
    stream = as_source(source)
    encoding = fit(stream)
    batches = [encoding.encode(batch)[0] for batch in stream.batches(5)]
    assert (len(batches), stream.batch_count(5), encoding.classes) == (3, 3, [0, 1, 2])
    assert np.allclose(np.concatenate([batch["x"] for batch in batches]), UNIT_FEATURES)


def test_a_stream_is_shuffled_by_its_seed():
    def order(seed):
        return next(as_source(TENSORS).batches(12, seed)).fields["input"][:, 0].tolist()

    assert order(1) == order(1) != order(2)
    assert sorted(order(1)) == sorted(FEATURES[:, 0])
