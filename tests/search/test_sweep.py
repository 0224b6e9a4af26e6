import csv
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pcgraph
from pcgraph.search import charts
from pcgraph.search.axes import Range, listed, read_axes
from pcgraph.search.results import Row, Sweep
from pcgraph.search.search_folder import SearchFolder
from pcgraph.search.trials import Trial
from tests.app.samples import stripes
from tests.search.helpers import journal, recorded_command

SWEEP = "sweep both.pct --data test.npz --workers 0 --epochs 1"


def table(folder):
    with Path(folder, "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_grid_gives_the_mean_and_spread_of_separate_runs(pcg, rendering):
    ending = pcg(
        f"{SWEEP} --over width=2,8 --over train.lr=0,0.01 --seeds 2 --mode complete --out s"
    )
    assert ending.code == 0, ending.err
    train, validation = pcgraph.data.split(pcgraph.data.load("test.npz")[0])
    items = {"data": train, "test_data": validation, "mode": "complete", "epochs": 1}
    runs = [pcgraph.run("both.pct", params={"width": 8}, seed=seed, **items) for seed in (0, 1)]
    errors = [run.metrics["complete"]["mse"] for run in runs]

    rows = table("s")
    assert [(row["width"], row["train.lr"]) for row in rows[::3]] == [("2", "0"), ("8", "0.01")]
    assert float(rows[3]["complete.mse"]) == pytest.approx(np.mean(errors), rel=1e-4)
    assert float(rows[3]["complete.mse.std"]) == pytest.approx(np.std(errors, ddof=1), rel=1e-2)
    assert int(rows[3]["parameters"]) == sum(p.numel() for p in runs[0].net.parameters())
    assert ending.out.count("±") == 4
    assert Image.open("s/sweep.png").width > 400 < Image.open("s/front.png").width

    best = min(rows, key=lambda row: float(row["complete.mse"]))
    assert pcgraph.load("s/best.pct").groups["hidden"].size == int(best["width"])
    again = pcg(f"{recorded_command('s/best.pct')} --json --out again").metrics["complete"]["mse"]
    assert f"complete.mse {again:.4g}:" in Path("s/best.pct").read_text()
    # The model of that run is then tested on the items that the sweep never saw.
    assert pcg("run again/model.safetensors --json").metrics["classify"]["items"] == 21


@pytest.mark.parametrize("over", [{"k": [1, 20]}, {"k": ["a", "$b"]}, {"k": Range(1, 20)}])
def test_a_curve_shows_the_means_and_marks_the_failures(rendering, over):
    good, bad = listed(over["k"])
    done, failed = (
        Trial("", status, 0, {}, 9, "", {"m.mse": 0.5}) for status in ("done", "pruned")
    )
    result = Sweep(over, ["m.mse"], [Row({"k": good}, [done]), Row({"k": bad}, [failed])])
    curve, *_, marks = charts.sweep_scores(result).axes[0].lines
    np.testing.assert_array_equal(np.array(curve.get_ydata(), float), [0.5, np.nan])
    assert list(marks.get_xdata()) == [1 if bad == "$b" else 20]


def test_a_sorted_table_is_sampled_fairly_and_scored_beside_the_baseline(pcg):
    rows = [f"{n % 7},{n % 3},{int(n >= 75)},{'ab'[n >= 75]}\n" for n in range(100)]
    Path("t.csv").write_text("size,code,leak,label\n" + "".join(rows))
    options = "--data t.csv --validation-data t.csv --items 20 --validation-items 40 --workers 0"
    options += " --epochs 1 --ignore leak --words code"
    ending = pcg(f"sweep both.pct {options} --out s")
    assert ending.code == 0, ending.err
    assert ending.out.split()[-2:] == ["0.7500", "baseline"]
    assert float(table("s")[0]["classify.accuracy.baseline"]) == 0.75
    again = pcg(f"{recorded_command('s/best.pct')} --json --out again").metrics["classify"]
    assert again["accuracy"] == pytest.approx(float(table("s")[0]["classify.accuracy"]))
    assert pcgraph.Network.load("again/model.safetensors").encoding.shapes["image"] == (1 + 3,)
    found = pcg(f"explore classify.accuracy>=0 {options} --trials 1")
    assert "(baseline 0.75)" in found.err
    assert "x[4]" in found.out


def test_test_items_have_no_say(pcg):
    (images, labels), scores = stripes(60), []
    for seed in (1, 2):
        x_test, y_test = stripes(30, seed)
        np.savez("both", x_train=images, y_train=labels, x_test=x_test // seed, y_test=y_test)
        done = pcgraph.sweep("both.pct", data="both.npz", mode="complete", epochs=1, workers=0)
        scores.append(done.best.mean("complete.mse"))
    assert scores[0] == scores[1]
    with pytest.raises(pcgraph.UsageError, match="a search takes no test_data"):
        pcgraph.sweep("both.pct", test_data="test.npz")


def test_a_point_that_diverges_is_recorded_and_has_no_score(pcg):
    rows = pcg(
        f"{SWEEP} --over train.step_size=1e9,0.1 --set train.rule=cpc --out s --json"
    ).metrics
    assert [row["status"] for row in rows] == ["diverged", "done"]
    assert rows[0]["mean"] == {"classify.accuracy": None}
    assert "lower step_size" in journal("s")[0]["cause"]
    ending = pcg(f"{SWEEP} --over train.step_size=1e9")
    assert (ending.code, "no point of the sweep has a score" in ending.err) == (1, True)


def test_resuming_trains_only_what_is_new_and_refuses_other_items(pcg):
    pcg(f"{SWEEP} --over width=2 --out s")
    with Path("s/trials.jsonl").open("a") as file:
        file.write('{"event": "tri')
    assert "add --resume" in pcg(f"{SWEEP} --over width=2,3 --out s").err
    assert "made with other --items" in pcg(f"{SWEEP} --items 9 --out s --resume").err
    with SearchFolder.claim(Path("s"), resume=True):
        assert "still running in s" in pcg(f"{SWEEP} --out s --resume").err
    assert len(pcg(f"{SWEEP} --over width=2,3 --out s --resume --json").metrics) == 2
    assert [trial["settings"] for trial in journal("s")] == [{"width": 2}, {"width": 3}]


def test_a_search_holds_its_folder_until_it_ends_in_any_way(pcg):
    def interrupt(*_):
        with pytest.raises(pcgraph.UsageError, match="still running in"):
            SearchFolder.claim(Path(out), resume=True)
        raise KeyboardInterrupt

    for out, search in {
        "s": partial(pcgraph.sweep, "both.pct", on_trial=interrupt),
        "e": partial(pcgraph.explore, "groups > 0", on_progress=interrupt),
    }.items():
        with pytest.raises(KeyboardInterrupt) as stop:
            search(data="test.npz", workers=0, out=out)
        assert "--resume goes on" in stop.value.__notes__[0]
        SearchFolder.claim(Path(out), resume=True).close()


def test_optuna_prunes_laggards_and_resumes_without_repeats(pcg, rendering):
    line = (
        "sweep both.pct --data train.npz --workers 0 --epochs 2 --over train.lr=1e-5..0.05 "
        "--score generate.rmse --out s --json"
    )
    first = pcg(f"{line} --trials 6").metrics
    rows = pcg(f"{line} --trials 12 --resume").metrics
    assert [row["settings"] for row in rows[:6]] == [row["settings"] for row in first]
    trials = journal("s")
    assert len(trials) == len({trial["settings"]["train.lr"] for trial in trials}) == 12
    assert "pruned" in {trial["status"] for trial in trials}
    for number, trial in enumerate(trials[5:], 5):
        earlier = [t["interim"][0][1]["generate.rmse"] for t in trials[:number] if t["metrics"]]
        lags = trial["interim"][0][1]["generate.rmse"] > np.median(earlier)
        assert (trial["status"] == "pruned") == lags
    assert "other ranges or score" in pcg(f"{line} --trials 12 --over width=2,3 --resume").err


def test_optuna_ends_when_it_has_tried_every_point_with_every_seed(pcg):
    rows = pcg(f"{SWEEP} --over width=2,3 --trials 5 --seeds 2 --out s --json").metrics
    assert sorted(row["settings"]["width"] for row in rows) == [2, 3]
    assert sorted(trial["seed"] for trial in journal("s")) == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--over widht=1,2", "did you mean 'width'?"),
        ("--over width=4,0", "This is at width=0."),
        ("--over width", "--over takes KEY=VALUES"),
        ("--over width=,", "'width' needs values"),
        ("--over width=1 --over width=2", "names a key twice"),
        ("--over width=1,2 --set width=3", "both set and swept"),
        ("--over width=1..9", "say how many points to try with --trials"),
        ("--over width=9..1 --trials 3", "must be LOW..HIGH"),
        ("--trials 3", "needs something to search --over"),
        ("--seeds 0", "--seeds must be a whole number"),
        ("--seeds 1000000000", "above the limit of 20,000"),
        ("--score accuracy", "a score is MODE.METRIC"),
        ("--score clasify.accuracy", "did you mean 'classify'?"),
        ("--noise 0.1", "--noise has no effect"),
        ("--workers -1", "--workers must be a whole number"),
        ("--workers 1 --ray local", "the address of a running cluster"),
    ],
)
def test_a_mistake_is_refused_before_any_folder_is_made(pcg, options, message):
    ending = pcg(f"{SWEEP} {options}")
    assert (ending.code, Path("runs").exists()) == (2, False)
    assert message in ending.err


def test_a_misspelt_metric_stops_the_sweep_at_its_first_trial(pcg):
    ending = pcg(f"{SWEEP} --over width=2,3 --score classify.acuracy --out s")
    assert "did you mean 'classify.accuracy'?" in ending.err
    assert len(journal("s")) == 1


def test_axes_are_read_from_text_or_lists():
    over = {"a": "1, 2.5,relu,1", "b": "[a, b],'x,..y'", "c": "1e-4..1", "d": [np.int64(3), [0, 1]]}
    assert read_axes(over) == {
        "a": [1, 2.5, "relu"],
        "b": ["[a, b]", "'x,..y'"],
        "c": Range(1e-4, 1),
        "d": [3, "[0, 1]"],
    }


@pytest.mark.parametrize(("score", "sign"), [("classify.accuracy", 1), ("recall.mse", -1)])
def test_the_front_is_the_rows_that_none_dominates(score, sign):
    points = {tuple(pair) for pair in np.random.default_rng(0).integers(1, 30, (60, 2)).tolist()}
    rows = [Row({"k": "=1+1"}, [Trial("", "done", 0, {}, n, "", {score: x})]) for n, x in points]
    result = Sweep({"k": ["=1+1"]}, [score], rows)
    undominated = [
        (n, x)
        for n, x in sorted(points)
        if not any(m <= n and sign * y >= sign * x for m, y in points - {(n, x)})
    ]
    assert [(row.parameters, row.mean(score)) for row in result.front] == undominated
    assert result.to_csv().splitlines()[1].startswith("'=1+1,")


def test_a_regression_is_scored_by_its_error(pcg):
    x = np.random.default_rng(0).random((40, 3))
    items = pcgraph.data.as_dataset((x, x.sum(axis=1)))
    assert pcgraph.sweep("both.pct", data=items, epochs=0, workers=0).scores == ["predict.rmse"]


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ("--over train.optimizer=adamw,adam", ["weight_decay"]),
        ("--over depth=1,7", ["steps", "lr"]),
        ("--over train.rule=il,cpc", ["settle", "hide"]),
    ],
)
def test_the_table_shows_the_defaults_that_follow_from_an_axis(pcg, options, shown):
    Path("bare.pct").write_text(
        "param depth = 1\nsensory image, label\nlayers h[4] * depth\n"
        + "bidirectional " * ("hide" in shown)
        + "image -> h -> label"
    )
    ending = pcg(f"sweep bare.pct --data test.npz --workers 0 --epochs 1 {options} --out s")
    assert ending.code == 0, ending.err
    rows = table("s")
    accuracy = pcg(f"{recorded_command('s/best.pct')} --json --out r").metrics["classify"]
    assert f"classify.accuracy {accuracy['accuracy']:.4g}:" in Path("s/best.pct").read_text()
    ran = pcgraph.load("r/resolved.pct").train
    best = max(rows, key=lambda row: (float(row["classify.accuracy"]), -int(row["parameters"])))
    for option in shown:
        assert f"train.{option}" in ending.out
        assert rows[0][f"train.{option}"] != rows[1][f"train.{option}"]
        assert float(best[f"train.{option}"] or 0) == ran.get(option, 0)


def test_a_forecast_is_scored_on_frames_before_the_test_part(pcg):
    levels = np.random.default_rng(0).normal(size=12).round(2)
    rows = [f"01/{n:02}/2020,{level}" for n, level in enumerate(levels, 1)]
    Path("s.csv").write_text("\n".join(["when,level", *rows]))
    Path("t.pct").write_text("sensory x\nx -> x (delay=1)\n")
    line = "sweep t.pct --data s.csv --over train.lr=0.001,0.1 --epochs 1 --workers 0 --json"
    assert "--dates day-first" in pcg(line).err
    points = pcg(f"{line} --dates day-first --time when --horizon 2 --out s").metrics
    repeating = np.sqrt(np.mean((levels[8:10] - levels[6:8]) ** 2))
    assert points[0]["baseline"]["forecast.rmse"] == pytest.approx(repeating, rel=1e-4)
    best = min(points, key=lambda point: point["mean"]["forecast.rmse"])
    assert best["best"]
    again = pcg(f"{recorded_command('s/best.pct')} --json --out r").metrics
    assert again["forecast"]["rmse"] == pytest.approx(best["mean"]["forecast.rmse"])
    assert pcg("run r/model.safetensors --json").metrics["forecast"]["frames"] == 2
    assert "no edge of the network has a delay" in pcg(f"{SWEEP} --dates day-first").err
    assert "pcgraph sweep temporal" in pcg("explore forecast.rmse<1 --data s.csv").err
