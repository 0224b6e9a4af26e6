"""What is guessed about a table's columns, and how a user overrules it."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

from pcgraph import data
from pcgraph.data import Encoding, as_dataset
from pcgraph.errors import DataError
from tests.data.helpers import fit

RANDOM = np.random.default_rng(0)
NOISE, LABELS = RANDOM.random(60).round(3), np.repeat(["ash", "elm"], 30)
COUNT = np.arange(1, 61)
ONE_WORD = "legs,mass,label\n2,0.5,p\n4,0.3,q\nmany,0.1,p\n2,0.7,q\n"


def table(column):
    return pd.DataFrame({"noise": NOISE, "thing": column, "label": LABELS})


def saved(items, **groups):
    return Encoding.from_json(fit(items, **groups).to_json())


def round_trip(encoding, items):
    values, known = encoding.encode_group("x", items)
    return encoding.decode_columns(
        "x", values if known is None else np.where(known, values, np.nan)
    )


NO_INPUTS = {
    "running": COUNT,
    "descending": 5000 - COUNT,
    "with gaps": RANDOM.integers(1, 8, 60).cumsum(),
    "in tens": COUNT * 10,
    "shuffled": RANDOM.permutation(60) + 100_000,
    "one repeated, one missing": np.r_[1, COUNT[:-2], np.nan],
    "a block for each class": np.r_[2023001:2023031, 2024001:2024031][COUNT * 7 % 60],
    "one far off": np.r_[COUNT[:-1], 99_999],
    "codes": [f"S{number:03}" for number in COUNT],
    "surnames": [f"name {number // 2}" for number in COUNT],
}
INPUTS = {
    "sorted": np.sort(NOISE),
    "ages": RANDOM.integers(18, 90, 60),
    "sorted ages": np.sort(RANDOM.integers(18, 90, 60)),
    "sorted prices": np.sort(RANDOM.integers(50_000, 900_000, 60)),
    "trial in each class": COUNT % 30,
    "few words": [f"town {number % 12}" for number in COUNT],
}


@pytest.mark.parametrize("name", NO_INPUTS)
def test_what_tells_rows_apart_is_no_input(read, caplog, name):
    text = table(NO_INPUTS[name]).to_csv(index=False)
    encoding = saved(read(text))
    assert encoding.shapes["x"] == (1,)
    assert dict(encoding.describe())["thing"].startswith("left out: ")
    option = "words" if name in ("codes", "surnames") else "numbers"
    assert f"--{option} thing ({option}= in Python)" in caplog.text
    assert read(text, **{option: ["thing"]}).inputs == ("noise", "thing")


@pytest.mark.parametrize("name", INPUTS)
def test_a_measurement_stays(name):
    assert as_dataset(table(INPUTS[name])).inputs == ("noise", "thing")


def test_a_counter_stays_if_it_is_the_only_input(caplog):
    assert fit(as_dataset(pd.DataFrame({"x": COUNT, "y": COUNT**0.5}))).shapes["x"] == (1,)
    assert "--ignore x" in caplog.text


def test_rare_words_among_common_ones_are_missing():
    items = as_dataset(table(["Smith"] * 20 + ["Jones"] * 15 + [f"n{n}" for n in range(25)]))
    assert round_trip(saved(items), items)[:, 1].tolist() == (
        ["Smith"] * 20 + ["Jones"] * 15 + [None] * 25
    )


DAYS = [date(2024, 1, 5), date(2023, 11, 25), date(1999, 3, 1)]
SPELLINGS = "%Y-%m-%d|%Y/%m/%d|%d/%m/%Y|%m/%d/%y|%d.%m.%Y|%d-%b-%y|%B %d, %Y|%a, %d %b %Y"


@pytest.mark.parametrize("spelling", SPELLINGS.split("|"))
def test_dates_are_one_number_in_any_spelling(spelling):
    written = pd.DataFrame({"day": [day.strftime(spelling) for day in DAYS]})
    parsed = pd.DataFrame({"day": pd.to_datetime(DAYS)})
    for trained, asked in ((written, parsed), (parsed, written), (written, written[:1])):
        encoding = saved(as_dataset(trained), x={})
        assert encoding.shapes["x"] == (1,)
        assert round_trip(encoding, asked)[:, 0].tolist() == DAYS[: len(asked)]


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("2001-02", date(2001, 2, 1)),
        ("Feb-01", date(2001, 2, 1)),
        ("5-Feb-70", date(1970, 2, 5)),
        ("2001Q2", date(2001, 4, 1)),
        ("1/25/2024 3:30 PM", datetime(2024, 1, 25, 15, 30)),
        ("2024-01-25T15:30:07+02:00", datetime(2024, 1, 25, 13, 30, 7)),
    ],
)
def test_months_and_times(cell, moment):
    items = as_dataset(pd.DataFrame({"when": [cell]}))
    assert round_trip(saved(items, x={}), items)[0, 0] == moment


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("01/02/2024 03/04/2024", "row 2, column 'day': .* day or the month comes first"),
        ("13/02/2024 14/02/2024 02/15/2024", "row 4, .* expected a date .* '02/15/2024'"),
        ("2024-02-27 2024-02-28 2024-02-30", "row 4, .* expected a date .* '2024-02-30'"),
    ],
)
def test_dates_in_doubt_are_refused(read, cells, message):
    text = "day,label\n" + "".join(f"{cell},p\n" for cell in cells.split())
    with pytest.raises(DataError, match=f"{message}.*--words day"):
        fit(read(text))


MIXED = (
    "lit,town,price,day,size,label\n"
    "TRUE,Ulm,$5,2024-01-05,1.5,TRUE\n"
    "FALSE,NA,$7,2024-01-09,?,FALSE\n"
    "NA,Bonn,$9,,2.5,TRUE\n"
)


def test_files_and_their_frames_give_the_same(read, tmp_path):
    sources = [read(MIXED), pd.read_csv(tmp_path / "t.csv", parse_dates=["day"])]
    sources[1].to_excel(tmp_path / "t.xlsx", index=False)
    sources[1].to_parquet(tmp_path / "t.parquet")
    sources += [data.read(tmp_path / "t.xlsx"), data.read(tmp_path / "t.parquet")]
    sources += [
        pd.read_csv(tmp_path / "t.csv"),
        pd.read_excel(tmp_path / "t.xlsx", engine="openpyxl"),
    ]
    expected = [
        [1, 0, 1, 0, 0, 0],
        [0, np.nan, np.nan, 0.5, 1, np.nan],
        [np.nan, 1, 0, 1, np.nan, 1],
    ]
    for trained in map(as_dataset, sources):
        encoding = saved(trained)
        for asked in map(as_dataset, sources):
            values, known = encoding.encode(asked)
            np.testing.assert_equal(np.where(known["x"], values["x"], np.nan), expected)
            assert encoding.class_numbers(asked).tolist() == [1, 0, 1]


def test_columns_are_described_and_decoded(read):
    items = read(MIXED, ignore=["price"])
    encoding = saved(items)
    assert encoding.describe() == [
        ("lit", "true or false"),
        ("town", "words, a neuron each (2)"),
        ("price", "left out: as asked"),
        ("day", "a date, as a number"),
        ("size", "a number"),
        ("label", "the label: 2 classes"),
    ]
    assert encoding.column_sizes("x") == [1, 2, 1, 1]
    assert round_trip(encoding, items).tolist() == [
        [True, "Ulm", date(2024, 1, 5), 1.5],
        [False, None, date(2024, 1, 9), None],
        [None, "Bonn", None, 2.5],
    ]
    images = fit(as_dataset(np.ones((3, 8, 8), np.uint8)), x={})
    assert (images.describe(), images.column_sizes("x")) == ([], None)


def test_a_doubt_names_the_options(read, caplog):
    message = "row 4, column 'legs': .*'many'.*--numbers legs.*--words legs.*--ignore"
    with pytest.raises(DataError, match=message):
        fit(read(ONE_WORD))
    assert "--words legs" in caplog.text


@pytest.mark.parametrize(
    ("option", "first_column"),
    [("words", ["2", "4", "many", "2"]), ("numbers", [2, 4, np.nan, 2]), ("ignore", [0.5, 0.3])],
)
def test_a_choice_holds_for_new_items(read, option, first_column):
    for trained in (
        read(ONE_WORD, **{option: ["legs"]}),
        as_dataset(read(ONE_WORD), **{option: ["legs"]}),
    ):
        encoding = saved(trained)
        for new in (read(ONE_WORD), read("mass,legs\n0.5,2\n0.3,4\n")):
            decoded = round_trip(encoding, new)[: len(first_column), 0].tolist()
            assert decoded == pytest.approx(first_column[: len(new)], nan_ok=True)


def test_words_stay_words_where_new_items_hold_only_numbers(read):
    encoding = saved(read("dose,label\n" + "5%,p\nnothing,q\nnothing,q\n"))
    assert round_trip(encoding, read("dose\n5%\n")).tolist() == [["5%"]]


def test_choices_for_the_label(read):
    text = "a,label\n0.1,1\n0.2,2\n0.3,1\n"
    assert fit(read(text, numbers=["label"])).classes is None
    assert fit(read(text.replace(",2", ",250.5"), words=["label"])).classes == ["1", "250.5"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore": ["lgs"]}, "did you mean 'legs'"),
        ({"words": ["legs"], "numbers": ["1"]}, "both words and numbers name 'legs'"),
        ({"ignore": ["legs", "mass"]}, "no column to learn from"),
        ({"ignore": ["label"], "label": "label"}, "cannot be ignored"),
    ],
)
def test_choices_that_cannot_hold(read, options, message):
    with pytest.raises(DataError, match=message):
        fit(read(ONE_WORD, **options))


def test_arrays_have_no_columns_to_choose():
    with pytest.raises(DataError, match="name columns of a table file or a data frame"):
        as_dataset(np.ones((3, 2)), ignore=["1"])


PRICES = pd.DataFrame({"volume": NOISE, "price": NOISE[::-1]})


@pytest.mark.parametrize("labels", [PRICES["price"], PRICES[["price"]], NOISE[::-1]])
def test_a_column_that_holds_the_labels_is_no_input(labels):
    assert as_dataset((PRICES, labels)).inputs == ("volume",)


def test_the_words_for_which_the_labels_are_codes_are_no_input():
    frame = pd.DataFrame({"noise": NOISE, "kind": LABELS})
    assert as_dataset((frame, (frame["kind"] == "ash") * 1)).inputs == ("noise",)
    assert as_dataset((table(NOISE > 0.5), pd.factorize(LABELS)[0])).inputs == ("noise", "thing")
    assert as_dataset((frame, pd.Series(COUNT % 2, name="kind"))).inputs == ("noise", "kind")


def test_a_masked_entry_is_a_missing_value():
    items = as_dataset(np.ma.masked_equal([[1, -999], [3, 4]], -999))
    np.testing.assert_equal(items.fields["input"], [[1, np.nan], [3, 4]])


def test_a_series_of_bytes_is_no_image():
    items = as_dataset(RANDOM.integers(0, 5, (9, 20, 2), dtype=np.uint8))
    assert fit(items, x={}).encode(items)[0]["x"].max() == 1


def test_labels_with_a_columns_name_leave_it_an_input():
    items = as_dataset((PRICES, PRICES["price"] + 1))
    assert items.inputs == ("volume", "price")
    assert np.array_equal(items.fields["price"], PRICES["price"])
    encoding = fit(items)
    assert not encoding.has_labels(as_dataset(PRICES))
    assert encoding.has_labels(as_dataset((PRICES, NOISE + 1)))
