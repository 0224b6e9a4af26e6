"""Runs on tables: samples, columns, baselines, and answers in the table's own columns."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pcgraph

RUN = "run both.pct --data cars.csv --epochs 2"
COLOURS = ["blue", "green", "red"]


@pytest.fixture
def cars(pcg):
    """Sorted by label."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"km": random.uniform(0, 9e4, 100).round()})
    rows["colour"] = random.choice(COLOURS, 100, p=[0.2, 0.6, 0.2])
    rows["age"], rows["doors"] = random.uniform(0, 20, 100).round(1), random.integers(2, 5, 100)
    rows["label"] = np.repeat(["a", "b", "c"], [20, 50, 30])
    rows.to_csv("cars.csv", index=False)
    return rows


def test_items_are_a_stratified_sample_unless_the_first_are_asked_for(cars):
    def items(**options):
        data = {"data": "cars.csv", "test_data": "cars.csv", "items": 10, "test_items": 20}
        return pcgraph.run("both.pct", epochs=0, **data, **options).items

    sample = items()
    assert "".join(sample.trained.labels) == "aabbbbbccc"
    assert "".join(sample.test.labels) == 4 * "a" + 10 * "b" + 6 * "c"
    assert items().trained.positions.tolist() == sample.trained.positions.tolist()
    assert items(seed=1).trained.positions.tolist() != sample.trained.positions.tolist()
    assert items(first=True).trained.positions.tolist() == list(range(10))


def test_the_scaling_is_that_of_the_trained_items(cars):
    done = pcgraph.run("both.pct", data="cars.csv", items=9, epochs=0)
    km = done.net.encoding.encode(done.items.trained)[0]["image"][:, 0]
    assert (km.min(), km.max()) == pytest.approx((0, 1))


def test_a_few_items_do_not_change_what_kind_the_labels_are(pcg):
    x = np.random.default_rng(0).random((300, 2))
    np.savez("ages", x=x, y=np.arange(300) % 60 + 20)
    np.savez("kinds", x=x, y=np.arange(300) % 30)
    for data, items, mode in [("ages", 12, "predict"), ("kinds", 40, "classify")]:
        line = f"run forward.pct --data {data}.npz --items {items} --epochs 1 --json"
        assert list(pcg(line).metrics) == [mode]


def test_the_baseline_of_a_number_is_the_training_mean(pcg, cars):
    line = f"{RUN} --label km --mode predict --out out --json"
    baseline = pcg(line).metrics["predict"]["baseline"]
    tested = np.isin(cars.index + 1, pd.read_csv("out/predictions.csv")["item"])
    misses = cars["km"][tested] - cars["km"][~tested].mean()
    assert baseline["mae"] == pytest.approx(misses.abs().mean(), rel=1e-5)
    assert baseline["r2"] == pytest.approx(
        1 - np.mean(misses**2) / cars["km"][tested].var(ddof=0), abs=1e-5
    )
    cars[tested].to_csv("tested.csv", index=False)
    Path("cars.csv").unlink()
    again = pcg("run out/model.safetensors --test-data tested.csv --json").metrics["predict"]
    assert again["baseline"] == pytest.approx(baseline)


def test_a_run_shows_its_baseline_and_its_columns(pcg, cars):
    ending = pcg(f"{RUN} --ignore age --words doors --out out")
    assert re.search(r"classify +accuracy +[\d.]+ +0.5\b", ending.out)
    logged = json.loads(Path("out/log.jsonl").read_text().splitlines()[0])["columns"]
    assert set(logged) == set(cars)
    assert all(f"column '{name}': {use}" in ending.err for name, use in logged.items())
    assert pcgraph.Network.load("out/model.safetensors").topology.group("image").size == 7
    assert "image[7]" in pcg("check both.pct --data cars.csv --ignore age --words doors").err
    assert "--ignore has no effect without --data" in pcg("draw both.pct --ignore age").err


def test_a_saved_model_remembers_what_was_said_of_its_columns(pcg, cars):
    cars.astype({"age": object}).assign(age=["new", *cars["age"][1:]]).to_csv(
        "cars.csv", index=False
    )
    expected = pcg(f"{RUN} --numbers age --ignore km --words doors --out out --json").metrics
    assert pcg("run out/model.safetensors --json").metrics == expected
    new = pd.read_csv("cars.csv").drop(columns=["km", "label"])
    new.to_csv("new.csv", index=False)
    ending = pcg("run out/model.safetensors --data new.csv --json")
    assert ending.metrics == {"classify": {"items": 100}}
    assert pcg("run out/model.safetensors --data new.csv --ignore kmm").code == 2


@pytest.mark.usefixtures("rendering")
def test_every_mode_answers_in_the_columns_of_the_table(pcg, cars):
    metrics = pcg(f"{RUN} --mode all --keep 0.25 --out out --json").metrics
    for mode, count in {"generate": 3, "recall": 80, "complete": 20, "denoise": 80}.items():
        saved = np.load(f"out/{mode}.npz")
        assert saved["images"].shape == (count, 4)
        assert saved["image.columns"].tolist() == ["km", "colour", "age", "doors"]
        assert set(saved["images"][:, 1]) <= set(COLOURS)

    saved = np.load("out/complete.npz")
    truth, trained = cars.iloc[saved["positions"]], cars.drop(saved["positions"])
    numbers = ["km", "age", "doors"]
    span = (trained[numbers].max() - trained[numbers].min()).to_numpy()

    def mse(filled, colours):
        squares = ((filled - truth[numbers].to_numpy()) / span) ** 2
        return np.column_stack([squares, colours != truth["colour"]]).mean()

    filled = saved["images"][:, [0, 2, 3]].astype(float)
    np.testing.assert_allclose(filled[:, 0], truth["km"], atol=0.1)
    assert metrics["complete"]["mse"] == pytest.approx(mse(filled, saved["images"][:, 1]), rel=1e-4)
    filled[:, 1:] = trained[numbers[1:]].mean()
    assert metrics["complete"]["baseline"]["mse"] == pytest.approx(mse(filled, "green"), rel=1e-4)


def test_keep_and_known_hide_whole_columns(cars):
    net = pcgraph.run("both.pct", data="cars.csv", epochs=1).net
    query = net.query("classify", keep=0.5, part="random")
    shown = next(query.cues(query.inputs(cars))).known["image"]
    assert np.all(shown[:, 1:4] == shown[:, [1]])
    assert np.all(shown[:, [0, 1, 4, 5]].sum(axis=1) == 2)

    filled = net.complete(cars, known=np.array([True, True, False, False]))
    assert filled[:, 1].tolist() == cars["colour"].tolist()
    assert filled.tolist() == net.complete(cars, keep=0.5).tolist()
    assert filled.tolist() == net.complete(cars.assign(age=np.nan, doors=np.nan)).tolist()
    with pytest.raises(pcgraph.UsageError, match=r"it must be \[4\]"):
        net.complete(cars, known=np.ones(3, bool))
