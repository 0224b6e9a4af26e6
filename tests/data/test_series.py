"""Tables and arrays as frames in time. Expected times come from pandas' calendar."""

import numpy as np
import pandas as pd
import pytest

from pcgraph import data
from pcgraph.data import Encoding, as_series
from pcgraph.errors import DataError
from tests.data.helpers import fit


@pytest.fixture
def read(tmp_path):
    def series_of(rows, header="when,level", **keywords):
        path = tmp_path / "series.csv"
        path.write_text("\n".join([header, *rows] if header else rows) + "\n")
        return as_series(path, **keywords)

    return series_of


def levels(count):
    return np.random.default_rng(0).normal(size=count).round(3)


def rows_of(times):
    return [f'"{time}",{level}' for time, level in zip(times, levels(len(times)), strict=True)]


@pytest.mark.parametrize(
    ("start", "freq", "form", "spacing"),
    [
        ("1949-01-01", "MS", "%b %Y", "1 month"),
        ("1949-01-01", "MS", "%Y-%m", "1 month"),
        ("1949-01-01", "MS", "%YM%m", "1 month"),
        ("1949-01-01", "MS", "%Y%m", "1 month"),
        ("1967-01-01", "MS", "%b-%y", "1 month"),
        ("1998-01-01", "MS", "%d/%m/%Y", "1 month"),
        ("1998-01-01", "MS", "%m/%d/%y", "1 month"),
        ("2019-01-31", "ME", "%d.%m.%Y", "1 month"),
        ("1950-01-01", "YS", "%Y-%m-%d", "1 year"),
        ("2020-01-20", "D", "%d.%m.%y", "1 day"),
        ("2020-01-20", "D", "%y-%m-%d", "1 day"),
        ("2020-01-20", "D", "%Y%m%d", "1 day"),
        ("2020-01-20", "D", "%B %d, %Y", "1 day"),
        ("2020-01-20", "B", "%m/%d/%Y", "1 business day"),
        ("2020-01-20", "28D", "%Y-%m-%d", "4 weeks"),
        ("2020-01-20", "15min", "%m/%d/%Y %I:%M %p", "15 minutes"),
        ("2020-01-20", "40ms", "%Y-%m-%dT%H:%M:%S.%fZ", "0.04 seconds"),
        ("1970-01-01 23:00", "5min", "%H:%M", "5 minutes"),
    ],
)
def test_dates_give_the_spacing_the_missing_frames_and_the_next_times(
    read, start, freq, form, spacing
):
    times = pd.date_range(start, periods=43, freq=freq)
    rows, expected = rows_of(times[:40].strftime(form)), levels(40)
    del rows[20:22]
    expected[20:22] = np.nan
    if form != "%H:%M":
        np.random.default_rng(0).shuffle(rows)
    series = read(rows, "date,level")
    assert str(series.spacing) == spacing
    np.testing.assert_array_equal(series.times, times[:40])
    np.testing.assert_array_equal(series.values[:, 0], expected)
    np.testing.assert_array_equal(series.next_times(3)[0], times[40:])


@pytest.mark.parametrize(
    ("header", "freq", "spell"),
    [
        ("when", "QS", lambda t: f"{t.year}Q{t.quarter}"),
        ("when", "QS", lambda t: f"Q{t.quarter} {t.year}"),
        ("Year,Quarter", "QS", lambda t: f"{t.year},Q{t.quarter}"),
        ("Month,Year", "MS", lambda t: f"{t:%B},{t.year}"),
        ("yr,mo,day,hour", "6h", lambda t: f"{t:%y},{t.month},{t.day},{t.hour}"),
        ("Date,Time", "6h", lambda t: f"{t:%Y-%m-%d},{t:%H:%M:%S}"),
        ("Date,Time", "6h", lambda t: f"{t - pd.Timedelta('1h'):%Y-%m-%d},{t.hour or 24}:00"),
        ("year,week", "W-MON", lambda t: f"{t:%G,%V}"),
        ("week", "W-MON", lambda t: f"{t:%G-W%V}"),
        ("year,day", "30D", lambda t: f"{t:%Y,%j}"),
        ("Date,hr", "6h", lambda t: f"{t:%Y-%m-%d},{t.hour}"),
        ("Date", "MS", lambda t: (t - pd.Timestamp("1899-12-30")).days),
        ("timestamp", "6h", lambda t: int(t.timestamp())),
        ("", "D", lambda t: t.date()),
    ],
)
def test_a_time_may_be_in_parts_or_a_count(read, header, freq, spell):
    times = pd.date_range("2019-01-01", periods=20, freq=freq)
    series = read(
        [f"{spell(time)},{n * n}" for n, time in enumerate(times)][::-1],
        f"{header},0" if not header else f"{header},y",
    )
    np.testing.assert_array_equal(series.times, times)
    np.testing.assert_array_equal(series.values, np.arange(20.0)[:, None] ** 2)


@pytest.mark.parametrize("header", ["time (s),level", "Zeit,level", ""])
def test_plain_numbers_are_times_even_if_rounded(read, header):
    times = np.delete(np.arange(60), 30) / (30 if "time" in header else 4)
    series = read(rows_of(times.round(3)), header)
    assert np.isnan(series.values).nonzero()[0].tolist() == [30]
    assert series.next_times(1) == pytest.approx(60 * times[1], abs=2e-3)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York"])
@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M%z"])
@pytest.mark.parametrize("freq", ["h", "D"])
def test_clock_changes_neither_lose_nor_add_a_frame(read, zone, form, freq):
    times = pd.date_range("2021-03-01", "2021-11-20", freq=freq, tz=zone)
    series = read(rows_of(times.strftime(form)))
    np.testing.assert_array_equal(series.values[:, 0], levels(len(times)))
    assert series.times[-1] == np.datetime64("2021-11-20")


DAYS = [str(day) for day in np.arange("2020-01-01", "2020-02-10", dtype="M8[D]")]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([*DAYS, "2020-01-05"], "row 42, .*'2020-01-05' is also the time of row 6"),
        ([*DAYS[:9], "2120-01-10", *DAYS[10:]], "row 11, .*'2120-01-10' is 36,494 steps of 1 day"),
        (["2019-01-01", *DAYS[1:]], "row 2, .*'2019-01-01' is 366 steps"),
        ([*DAYS, "2020-01-05 12:00"], "row 42, .*irregular: '2020-01-05 12:00' follows"),
        ([*DAYS, "2020-02-30"], "row 42, .*expected a date or a time, found '2020-02-30'"),
        ([*DAYS, ""], "row 42, .*found an empty cell"),
        ([*DAYS, "2090-01-01", "2090-01-02"], "the limit is 10 frames a row"),
        (["01/02/2020", "01/03/2020", "01/04/2020"], "row 2, .*--dates day-first"),
        (["13/02/2020", "14/02/2020", "02/15/2020"], "row 4, .*found '02/15/2020'"),
    ],
)
def test_times_that_fit_no_spacing_are_refused_with_the_row(read, times, message):
    with pytest.raises(DataError, match=message):
        read(rows_of(times))
    assert read(rows_of(times), ignore="when").times.tolist() == list(range(len(times)))


def test_the_user_says_whether_the_day_comes_first(read):
    rows = rows_of(["01/02/2020", "01/03/2020", "01/04/2020"])
    assert str(read(rows, dates="day-first").spacing) == "1 month"
    assert str(read(rows, dates="month-first").spacing) == "1 day"
    with pytest.raises(DataError, match="day-first"):
        read(rows, dates="european")


def test_a_row_that_is_there_twice_counts_once(read):
    rows = rows_of(DAYS)
    np.testing.assert_array_equal(read(rows + rows[3:5]).values[:, 0], levels(40))


def test_without_times_the_rows_are_in_order_and_an_empty_one_is_missing(read):
    series = read(["3", "1", "NA", "4", '""', "1", "5"], "level")
    np.testing.assert_array_equal(series.values[:, 0], [3, 1, np.nan, 4, np.nan, 1, 5])
    assert series.next_times(2).tolist() == [[7, 8]]
    assert read(["3,20", "1,22", "4,21"], "p,T").inputs == ("p", "T")


@pytest.mark.parametrize("names", [("north", "south"), (7, 3)])
def test_a_long_table_is_cut_into_sequences_and_split_at_one_date(read, names):
    rows = [f"{day},{names[0]},{n}" for n, day in enumerate(DAYS[:10])]
    rows += [f"{day},{names[1]},{50 + n}" for n, day in enumerate(DAYS[:8]) if n != 2]
    series = read(sorted(rows, key=lambda row: row[:10]), "day,shop,sold")
    assert series.names.tolist() == list(map(str, names))
    expected = [range(10), [50, 51, np.nan, *range(53, 58), -1, -1]]
    np.testing.assert_array_equal(series.padded(series.values[:, 0], -1), expected)
    train, test = data.split(series)
    assert train.times.max() < test.times[test.scored].min()
    assert train.lengths.tolist() == [7, 7]


def test_sequences_are_told_by_two_columns_or_by_an_id_alone(read):
    rows = [f"{day},{a},{b},{n}.5" for a in "xy" for b in "uvw" for n, day in enumerate(DAYS[:4])]
    assert read(rows, "day,shop,good,sold").lengths.tolist() == [4] * 6
    rows = [f"{trial},{level}" for trial, level in zip("1112222", levels(7), strict=True)]
    assert read(rows, "trial,level").lengths.tolist() == [3, 4]
    assert read(rows, "mouse,level", sequence="mouse").lengths.tolist() == [3, 4]


def test_pandas_objects_are_read_by_their_index():
    months = pd.period_range("2001-01", periods=6, freq="M")
    zoned = pd.date_range("2001-01-01", periods=6, freq="MS", tz="Europe/Paris")
    for index in (months, zoned, months.astype(str)):
        series = as_series(pd.Series(levels(6), index).drop(index[3]))
        np.testing.assert_array_equal(series.times, months.to_timestamp())
        assert np.isnan(series.values[3, 0])
    frames = [pd.DataFrame({"a": levels(n), "b": levels(n)}) for n in (5, 3)]
    assert as_series(frames).lengths.tolist() == [5, 3]
    assert as_series(frames).inputs == ("a", "b")


def test_arrays_are_one_sequence_or_many(tmp_path):
    frames = levels(60).reshape(3, 10, 2)
    assert as_series(frames[0, :, 0]).values.shape == (10, 1)
    assert as_series(frames[0]).lengths.tolist() == [10]
    assert as_series(frames, shape=(10, 2)).lengths.tolist() == [3]
    assert as_series(frames[..., 0], shape=(1,)).lengths.tolist() == [10] * 3
    unequal, padded = [frames[0], frames[1, :4], frames[2, :7]], frames.copy()
    padded[1, 4:] = padded[2, 7:] = np.nan
    np.savez(tmp_path / "list.npz", *unequal)
    np.save(tmp_path / "padded.npy", padded)
    for source in (unequal, padded, tmp_path / "list.npz", tmp_path / "padded.npy"):
        series = as_series(source)
        assert series.lengths.tolist() == [10, 4, 7]
        np.testing.assert_array_equal(series.padded(series.values, np.nan), padded)
    assert series.split()[0].lengths.tolist() == [8, 3, 6]
    with pytest.raises(DataError, match=r"sequence 2 has the shape \[4\]"):
        as_series([frames[0], np.zeros(4)])


def test_the_scaling_is_of_the_training_part_alone_and_decodes(read):
    rows = [f"{day},{100 + 4 * n}" for n, day in enumerate(DAYS) if n != 5]
    train, test = read(rows).split()
    assert test.scored.tolist() == [False] * 32 + [True] * 8
    assert len(train.split()[0]) == 26
    encoding = Encoding.from_json(fit(train, x={}).to_json())
    values, known = encoding.encode(test)
    expected = np.where(np.arange(40) == 5, 0, np.arange(40) / 31)
    np.testing.assert_allclose(values["x"][:, 0], expected, rtol=1e-6)
    assert np.flatnonzero(~known["x"]).tolist() == [5]
    assert encoding.decode("x", values["x"])[-1] == pytest.approx(256)


def test_a_date_and_a_value_without_a_delay_point_to_temporal():
    with pytest.raises(DataError, match="pcgraph run temporal"):
        fit(data.as_dataset(pd.DataFrame({"day": DAYS, "level": levels(40)})))
