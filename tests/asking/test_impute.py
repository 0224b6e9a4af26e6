import csv

import numpy as np
import pandas as pd
import pytest

import pcgraph

SMALL = {"params": {"width": 16, "train.lr": 0.02}, "epochs": 100}


def rows_of(path, delimiter):
    with path.open(newline="", encoding="utf-8") as file:
        return np.array(list(csv.reader(file, delimiter=delimiter)), object)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    """A table as a German spreadsheet saves it, in which each column follows from `size`."""
    folder, sizes = tmp_path_factory.mktemp("impute"), np.random.default_rng(0).uniform(-5, 5, 120)
    rows = [["id", "size", "double", "day", "large", "kind"]]
    for number, size in enumerate(sizes):
        numbers = [f"{x:.2f}".replace(".", ",") for x in (size, 2 * size)]
        words = ["TRUE", "oak"] if size > 0 else ["FALSE", "=1+1"]
        rows.append([f"{number:04}", *numbers, f"{20 + round(size)}.03.2024", *words])
    whole, typed = np.array(rows, object), np.array(rows, object)
    for column, blank in enumerate(["", "NA", "", "", ""], 1):
        typed[column::15, column] = blank
    with (folder / "t.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows(typed)
    run = pcgraph.run("table", mode="impute", data=folder / "t.csv", out=folder / "out", **SMALL)
    return run, whole, typed, folder


def test_the_csv_has_every_row_with_its_known_cells_as_typed(done):
    run, whole, typed, folder = done
    written, missing = rows_of(folder / "out/impute.csv", ";"), typed != whole
    whole = np.where(whole == "=1+1", "'=1+1", whole)
    assert written[~missing].tolist() == whole[~missing].tolist()
    assert run.metrics["impute"]["filled"] == missing.sum() == 40
    guesses, truth = (
        [float(x.replace(",", ".")) for x in t[missing[:, 2], 2]] for t in (written, whole)
    )
    assert guesses == pytest.approx(truth, abs=3)
    assert all(day.endswith(".03.2024") for day in written[1:, 3])
    assert np.mean((written == whole)[:, 4:][missing[:, 4:]]) > 0.8
    assert run.metrics["impute"]["nrmse"] < 0.5 * run.metrics["impute"]["baseline"]["nrmse"]


def test_a_frame_keeps_its_index_dtypes_and_known_cells(done):
    frame = pd.read_csv(done[3] / "t.csv", sep=";", decimal=",", dtype={"large": "boolean"})
    frame["day"] = pd.to_datetime(frame["day"], dayfirst=True)
    frame = frame.convert_dtypes().astype({"id": "category"})
    frame.index, frame.loc[999, "kind"] = frame.index + 999, "a new word"
    before, filled = frame.copy(), done[0].net.impute(frame)
    assert not filled.isna().any(axis=None)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(filled.where(frame.notna()), frame)


def test_guesses_keep_their_units_and_an_empty_column_stays_empty(tmp_path):
    rows = [["share", "price", "note", "day"]]
    rows += [[f"{n}%", f"${n}.50", "", "1/31/24"] for n in [10, 20, 30] * 9]
    rows[1][0] = rows[2][1] = rows[3][3] = ""
    (tmp_path / "t.csv").write_text("\n".join(map(",".join, rows)))
    pcgraph.run("table", mode="impute", data=tmp_path / "t.csv", out=tmp_path / "out", **SMALL)
    written = rows_of(tmp_path / "out/impute.csv", ",")
    assert (written[1, 0][-1], float(written[1, 0][:-1])) == ("%", pytest.approx(10, abs=5))
    assert (written[2, 1][0], float(written[2, 1][1:])) == ("$", pytest.approx(20.5, abs=5))
    assert set(written[1:, 2]) == {""}
    assert written[3, 3] == "01/31/24"


def test_on_noise_the_score_is_no_better_than_the_mean():
    x = np.random.default_rng(0).normal(size=(200, 3))
    run = pcgraph.run("table", mode="impute", data=x, **SMALL)
    assert run.outcomes["impute"].arrays["filled"] == pytest.approx(x, abs=1e-5)
    assert run.metrics["impute"]["mse"] > 0.95 * run.metrics["impute"]["baseline"]["mse"]
    x[0, 0] = np.nan
    filled = run.net.impute(x).numpy()
    assert abs(filled[0, 0]) < 1
    assert filled.ravel()[1:].tolist() == x.ravel()[1:].tolist()
