"""A score counts only items that the model was not trained on, whatever became of the data."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import pcgraph
from pcgraph.data.provenance import TrainedItems
from pcgraph.experiment.held_out import held_out
from tests.app.samples import WORDS, stripes

SAVED = "run out/model.safetensors --json"


def table(count, seed=0, discrete=False):
    """The labels are noise, so that each choice of rows gives another accuracy."""
    random = np.random.default_rng(seed)
    numbers = random.integers(0, 2, (count, 2)) if discrete else random.normal(size=(count, 2))
    words = {"colour": random.choice(["red", "blue"], count)}
    labels = {"label": random.choice(["a", "b"], count, p=[0.3, 0.7])}
    return pd.DataFrame({"p": numbers[:, 0], "q": numbers[:, 1]} | words | labels)


def train(pcg, rows, options=""):
    """Gives the metrics, and a mask of the rows that were held out."""
    rows.to_csv("t.csv", index=False)
    metrics = pcg(f"run both.pct --data t.csv --epochs 1 --out out --json {options}").metrics
    return metrics["classify"], np.isin(rows.index + 1, pd.read_csv("out/predictions.csv")["item"])


def assert_scored_on(pcg, rows, expected, options=""):
    metrics = pcg(f"{SAVED} --out again {options}").metrics["classify"]
    predicted = np.load("again/classify.npz")["predicted"]
    assert len(predicted) == len(rows)
    assert metrics["items"] == expected.sum()
    assert metrics["accuracy"] == pytest.approx(np.mean((predicted == rows["label"])[expected]))
    assert metrics["baseline"]["accuracy"] == pytest.approx(np.mean(rows["label"][expected] == "b"))


def without_digests():
    net = pcgraph.Network.load("out/model.safetensors")
    net.trained_on = replace(net.trained_on, digests=None, held_out_digests="", label_mean=None)
    net.save("out/model.safetensors")


def new_rows(count):
    return table(count, seed=1).assign(held=True)


CHANGES = {
    "removed": lambda rows: rows[3:],
    "added": lambda rows: pd.concat([new_rows(5), rows]),
    "reordered": lambda rows: rows.sort_values("q"),
    "edited": lambda rows: rows.assign(p=rows["p"] + (~rows["held"] & (rows.index % 2 == 0))),
    "relabelled": lambda rows: rows.assign(label=rows["label"].where(rows.index > 30, "a")),
    "saved otherwise": lambda rows: rows[::-1].astype({"p": "float32"}).iloc[:, ::-1],
}


@pytest.mark.parametrize("path", ["t.csv", "copy.csv"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_table_is_answered_whole_and_scored_on_held_out_rows(pcg, change, path):
    rows = table(100)
    rows = CHANGES[change](rows.assign(held=train(pcg, rows)[1]))
    rows.drop(columns="held").to_csv(path, index=False)
    assert_scored_on(pcg, rows, rows["held"].to_numpy(), f"--data {path}" * (path != "t.csv"))


def test_a_table_in_which_every_row_changed_gets_no_score(pcg):
    rows = table(100)
    train(pcg, rows)
    rows.assign(p=rows["p"] + 0.5).to_csv("t.csv", index=False)
    ending = pcg(SAVED)
    assert ending.metrics["classify"] == {"items": 0, "answered": 100}
    assert "t.csv has changed since training" in ending.err


@pytest.mark.parametrize("digests", [True, False])
@pytest.mark.parametrize("option", ["--data", "--test-data"])
def test_other_data_is_scored_without_the_rows_that_were_trained_on(pcg, option, digests):
    rows = table(100)
    metrics, held = train(pcg, rows)
    if not digests:
        without_digests()
    assert pcg(SAVED).metrics["classify"] == metrics
    rows = pd.concat([rows.assign(held=held)[:30], new_rows(40)])
    rows.drop(columns="held").to_csv("mixed.csv", index=False)
    assert_scored_on(pcg, rows, rows["held"].to_numpy(), f"{option} mixed.csv")


def test_a_new_run_is_not_scored_on_its_training_rows_either(pcg):
    pd.concat([table(50)[:10], table(15, seed=1)]).to_csv("mixed.csv", index=False)
    metrics, _ = train(pcg, table(50), "--test-data mixed.csv")
    assert (metrics["items"], metrics["answered"]) == (15, 25)
    assert pcg(SAVED).metrics["classify"] == metrics


def test_a_model_without_digests_gives_no_score_on_its_changed_table(pcg):
    train(pcg, table(100))
    without_digests()
    table(100)[3:].to_csv("t.csv", index=False)
    assert pcg(SAVED).metrics["classify"] == {"items": 0, "answered": 97}
    table(40, seed=1).to_csv("new.csv", index=False)
    assert pcg(f"{SAVED} --data new.csv").metrics["classify"]["items"] == 40


def test_a_copy_of_a_trained_row_is_not_scored(pcg):
    rows = table(100)
    rows = pd.concat([rows.assign(held=train(pcg, rows)[1])] * 2)
    rows.drop(columns="held").to_csv("twice.csv", index=False)
    assert_scored_on(pcg, rows, rows["held"].to_numpy(), "--data twice.csv")


def test_copies_on_both_sides_of_the_split_are_not_scored(pcg):
    metrics, held = train(pcg, pd.concat([table(100)] * 2, ignore_index=True))
    assert (metrics["items"], metrics["answered"]) == (2 * np.sum(held[:100] & held[100:]), 40)
    assert pcg(SAVED).metrics["classify"] == metrics


def test_rows_that_are_equal_by_chance_are_scored(pcg):
    rows = table(200, discrete=True)
    metrics, _ = train(pcg, rows)
    assert pcg(SAVED).metrics["classify"] == metrics
    for count in (30, 500):
        table(count, seed=1, discrete=True).to_csv("new.csv", index=False)
        assert pcg(f"{SAVED} --test-data new.csv").metrics["classify"]["items"] == count
    rows[3:].to_csv("copy.csv", index=False)
    assert 37 <= pcg(f"{SAVED} --data copy.csv").metrics["classify"]["items"] <= 40


def test_images_are_recognised_in_another_format_and_recalled_in_their_order(pcg):
    line = "--mode classify,complete,recall --json"
    before = pcg(f"run both.pct --data train.npz --epochs 1 --out out {line}").metrics
    for number, (image, label) in enumerate(zip(*stripes(60), strict=True)):
        Path("folder", WORDS[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"folder/{WORDS[label]}/{-number % 7}-{number}.png")
    after = pcg(f"run out/model.safetensors --data folder --out again {line}").metrics
    assert after["complete"]["mse"] == pytest.approx(before["complete"]["mse"], rel=1e-4)
    assert after["classify"] == before["classify"] | {"answered": 60}
    assert after["recall"] == before["recall"]


def test_a_model_of_format_1_recognises_its_16_bit_images(pcg):
    """It was trained on their high bytes, and they have moved since."""
    for number, (image, label) in enumerate(zip(*stripes(30), strict=True)):
        for folder, pixels in (("old", image), ("deep", image * np.uint16(256) + 7)):
            Path(folder, WORDS[label]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(f"{folder}/{WORDS[label]}/{number}.png")
    before = pcg("run both.pct --data old --mode classify --epochs 1 --out out --json").metrics
    without_digests()
    Path("old").rename("gone")
    after = pcg(f"{SAVED} --data deep --mode classify --out again").metrics
    assert after["classify"] == before["classify"]


def test_a_record_keeps_the_items_of_earlier_fits():
    first, second, new = (pcgraph.data.as_dataset(table(20, seed)) for seed in range(3))
    encoding = pcgraph.data.Encoding.fit(first, pcgraph.load("pcn").groups.values())
    record = TrainedItems.of(second, encoding, TrainedItems.of(first, encoding))
    assert not held_out(first, record, encoding).any()
    assert not held_out(second, record, encoding).any()
    assert held_out(new, record, encoding) is None


def test_the_record_takes_a_few_bytes_an_item(pcg):
    train(pcg, table(1000))
    record = pcgraph.Network.load("out/model.safetensors").description()["trained_on"]
    assert len(json.dumps(record)) < 8 * 1000
