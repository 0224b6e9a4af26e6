import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pcgraph
from tests.app.samples import BIDIRECTIONAL, RESTORING, STEPS, WORDS, stripes

DATA = "--data train.npz --test-data test.npz"
TRAIN, TRAIN_LABELS = stripes(60)
TEST, TEST_LABELS = stripes(103, seed=1)


def errors(images, originals):
    return ((images - originals / 255) ** 2).mean(axis=(1, 2))


def rows_of(path):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.usefixtures("rendering")
def test_each_modes_file_and_metrics(pcg):
    metrics = pcg(f"run both.pct --mode all {DATA} --out out --json --trace --epochs 20").metrics
    assert list(metrics) == [
        "classify",
        "generate",
        "recall",
        "complete",
        "denoise",
        "encode",
        "surprise",
    ]
    assert json.loads(Path("out/metrics.json").read_text()) == metrics
    for name in [*metrics, "energy-curves", "energy-trace", "update-sizes"]:
        assert np.asarray(Image.open(f"out/{name}.png")).std() > 5

    assert np.load("out/classify.npz")["predicted"].tolist() == WORDS[TEST_LABELS].tolist()
    means = np.stack([TRAIN[number == TRAIN_LABELS].mean(axis=0) for number in range(3)])
    rmse = errors(np.load("out/generate.npz")["images"], means).mean() ** 0.5
    assert metrics["generate"]["rmse"] == pytest.approx(rmse, rel=1e-4)
    assert rmse < 0.15
    mean = TRAIN.mean(axis=0) / 255
    baselines = {mode: own.pop("baseline", None) for mode, own in metrics.items()}
    assert baselines["generate"]["rmse"] == pytest.approx(errors(mean, means).mean() ** 0.5)
    filled = np.where(np.arange(6)[:, None] < 3, TEST / 255, mean)
    assert baselines["complete"]["mse"] == pytest.approx(errors(filled, TEST).mean())
    noisy = np.clip(TRAIN / 255 + np.random.default_rng(0).normal(0, 0.2, TRAIN.shape), 0, 1)
    assert baselines["denoise"]["mse"] == pytest.approx(errors(noisy, TRAIN).mean(), rel=0.1)
    for mode, originals in [("recall", TRAIN), ("complete", TEST), ("denoise", TRAIN)]:
        images = np.load(f"out/{mode}.npz")["images"]
        assert images.shape == originals.shape
        assert 0 <= images.min() < images.max() <= 1
        each = errors(images, originals)
        expected = {"mse": each.mean(), "items": len(originals)}
        if mode != "complete":
            expected |= {"correct": np.mean(each <= 0.01), "excellent": np.mean(each <= 0.005)}
        assert metrics[mode] == pytest.approx(expected, rel=1e-4)


def test_shuffling_the_test_labels_changes_the_score_but_no_prediction(pcg):
    shuffled = np.random.default_rng(0).permutation(WORDS[TEST_LABELS])
    np.savez("shuffled", images=TEST, labels=shuffled)
    pcg(f"run both.pct {DATA} --out true")
    scores = pcg(
        "run both.pct --data train.npz --test-data shuffled.npz --out false --json"
    ).metrics
    predicted = np.load("false/classify.npz")["predicted"]
    assert predicted.tolist() == np.load("true/classify.npz")["predicted"].tolist()
    assert scores["classify"]["accuracy"] == pytest.approx(np.mean(predicted == shuffled))
    by_class = {word: np.mean(predicted[shuffled == word] == word) for word in WORDS}
    assert scores["classify"]["per_class"] == pytest.approx(by_class)


@pytest.mark.parametrize(
    ("options", "rows"),
    [("", [0, 1, 2]), ("--keep 0.3", [0, 1]), ("--keep 0.7 --part bottom", [2, 3, 4, 5])],
)
def test_recall_shows_whole_rows_and_the_label(pcg, options, rows):
    pcg(f"run both.pct --mode recall {DATA} --items 20 --first --out out {options}")
    known = np.zeros((6, 6), bool)
    known[rows] = True
    net = pcgraph.Network.load("out/model.safetensors")
    given = {"image": TRAIN[:20] / 255, "label": np.eye(3)[TRAIN_LABELS[:20]]}
    predicted = (
        net.infer(given, known={"image": known}, **RESTORING).prediction("image").clamp(0, 1)
    )
    expected = np.where(known, TRAIN[:20] / 255, predicted)
    np.testing.assert_allclose(np.load("out/recall.npz")["images"], expected, atol=1e-5)


def test_random_pixels_are_whole_and_differ_between_colour_images(pcg):
    images = np.random.default_rng(0).integers(1, 255, (5, 4, 5, 3), dtype=np.uint8)
    np.savez("colour", images=images)
    Path("memory.pct").write_text("sensory image\nrecurrent image\ntrain (epochs=1)")
    pcg("run memory.pct --mode recall --data colour.npz --part random --keep 0.25 --out out")
    kept = np.isclose(np.load("out/recall.npz")["images"], images / 255, atol=1e-6).all(axis=3)
    assert kept.sum(axis=(1, 2)).tolist() == [5] * 5
    assert len({mask.tobytes() for mask in kept}) == 5


def test_denoise_starts_from_noise_of_the_asked_size():
    images = np.full((50, 6, 6), 128, np.uint8)
    text = "sensory image (range=[-1, 1], bias=false)\nimage -> image (self_loops=true)"
    net = pcgraph.Network(pcgraph.parse(text, shapes={"image": (6, 6)}))
    pcgraph.Trainer(net, epochs=0).fit(images)
    net.set_weight("image", "image", np.eye(36))
    assert net.denoise(images, noise=0.1, **STEPS).std() == pytest.approx(0.1, rel=0.05)


def test_keep_hides_pixels_from_classify_only_when_it_can_mean_nothing_else(pcg):
    def accuracy(modes):
        return pcg(f"run both.pct {DATA} --json --keep 0 --mode {modes}").metrics["classify"]

    assert accuracy("classify")["accuracy"] < 0.4
    assert accuracy("classify,complete")["accuracy"] == 1


@pytest.mark.usefixtures("rendering")
def test_a_files_own_mode(pcg):
    own = "mode file (clamp=[label], read=[image, hidden], solver=gd, steps=3, step_size=0.1)"
    Path("own.pct").write_text(BIDIRECTIONAL + own)
    metrics = pcg(f"run own.pct --mode file {DATA} --out out --json").metrics
    net = pcgraph.Network.load("out/model.safetensors")
    result = net.infer({"label": np.eye(3)[TEST_LABELS]}, **STEPS)
    saved = np.load("out/file.npz")
    np.testing.assert_allclose(saved["hidden"], result.values["hidden"], atol=1e-5)
    np.testing.assert_allclose(saved["image"], result.prediction("image").clamp(0, 1), atol=1e-5)
    assert metrics["file"]["mse"] == pytest.approx(errors(saved["image"], TEST).mean(), rel=1e-4)
    baseline = errors(TRAIN.mean(axis=0) / 255, TEST).mean()
    assert metrics["file"]["baseline"]["mse"] == pytest.approx(baseline)


def test_a_latent_group_with_a_prior_is_read_as_it_relaxed_and_with_its_names():
    text = "sensory x (bias=false)\nneurons z[2] (prior=normal, activation=identity, "
    text += 'names=["AVAL", "AVAR"])\nz -> x\n'
    text += "mode code (clamp=[x], read=[z], tolerance=1e-9)"
    topology = pcgraph.parse(text, shapes={"x": (6, 6)})
    data = {"data": pcgraph.data.as_dataset(TRAIN), "test_data": pcgraph.data.as_dataset(TEST)}
    done = pcgraph.run(topology, mode="code", epochs=0, **data)
    w = done.net.get_weight("z", "x").numpy()
    ridge = np.linalg.solve(w.T @ w + np.eye(2), w.T @ TEST.reshape(103, 36).T / 255).T
    np.testing.assert_allclose(done.outcomes["code"].arrays["z"], ridge, atol=2e-3)
    assert done.outcomes["code"].arrays["z.names"].tolist() == ["AVAL", "AVAR"]


@pytest.mark.parametrize(("clamp", "message"), [("[]", "clamp"), ("[hidden]", "hidden")])
def test_an_own_mode_that_the_data_cannot_clamp_is_refused_before_training(pcg, clamp, message):
    Path("own.pct").write_text(f"{BIDIRECTIONAL}mode own (clamp={clamp}, read=[image])")
    ending = pcg(f"run own.pct --mode own {DATA}")
    assert ending.code == 2
    assert message in ending.err
    assert not Path("runs").exists()


def test_classify_clamps_every_input_group(pcg):
    Path("two.pct").write_text(
        "sensory junk (field=junk)\nsensory label (field=labels)\nsensory image (field=images)\n"
        "junk -> label\nimage -> label\ntrain (lr=0.05, epochs=10)"
    )
    np.savez("two", junk=np.random.default_rng(0).random((103, 2)), images=TEST, labels=TEST_LABELS)
    assert pcg("run two.pct --data two.npz --json").metrics["classify"]["accuracy"] == 1


def test_all_skips_what_cannot_be_answered_and_says_so(pcg):
    ending = pcg(f"run forward.pct --mode all {DATA} --json")
    assert list(ending.metrics) == ["classify", "encode"]
    assert "skipping generate: no edge enters 'image'" in ending.err


def test_103_items_give_the_same_at_any_batch(pcg):
    pcg(f"run both.pct {DATA} --out trained")
    line = "run trained/model.safetensors --mode classify,complete --part random --json"
    first, *others = [pcg(f"{line} --test-batch {n} --out {n}").metrics for n in (1, 32, 200)]
    rounded = {"ece": pytest.approx(first["classify"]["ece"], rel=1e-5)}  # of float32 scores
    for other in others:
        assert other["classify"] == first["classify"] | rounded
        assert other["complete"]["mse"] == pytest.approx(first["complete"]["mse"], rel=1e-5)
    assert pcg(f"{line} --set mode.complete.steps=0").metrics["complete"] != first["complete"]
    assert "takes only train.* and mode.*, not 'width'" in pcg(f"{line} --set width=3").err
    assert len(rows_of("1/predictions.csv")) == 103
    assert (
        rows_of("1/predictions.csv")
        == rows_of("32/predictions.csv")
        == rows_of("200/predictions.csv")
    )


def test_a_saved_model_finds_its_items_again_and_refuses_others(pcg, monkeypatch):
    line = "--mode classify,generate,recall --json"
    trained = pcg(f"run both.pct --data train.npz --items 20 --seed 4 {line} --out out").metrics
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    line = f"run ../out/model.safetensors {line}"
    assert pcg(line).metrics == trained
    assert "does not hold the 20 items of" in pcg(f"{line} --data ../test.npz").err

    Path("../train.npz").rename("moved.npz")
    assert "name the data with --data" in pcg(line).err
    assert pcg(f"{line} --data moved.npz").metrics == trained
    assert pcg("run ../out/model.safetensors --mode generate --json").metrics == {"generate": {}}


def houses(path, count, seed, columns):
    random = np.random.default_rng(seed)
    table = {"area": random.uniform(30, 200, count), "age": random.uniform(0, 80, count)}
    table["price"] = 3000 * table["area"] - 1000 * table["age"] + 200_000
    cells = np.column_stack([table[name] for name in columns])
    np.savetxt(path, cells, "%.3f", ",", header=",".join(columns), comments="")
    return table["price"]


@pytest.mark.usefixtures("rendering")
def test_regression_is_in_the_users_units_for_held_out_and_new_items(pcg):
    prices = houses("sold.csv", 150, 0, ["area", "price", "age"])
    line = (
        "run forward.pct --data sold.csv --label price --mode predict --epochs 40 --out out --json"
    )
    metrics = pcg(line).metrics["predict"]
    rows = rows_of("out/predictions.csv")
    misses = np.array([float(row["predicted"]) - prices[int(row["item"]) - 1] for row in rows])
    assert metrics["items"] == len(rows) == 30
    assert metrics["rmse"] == pytest.approx(np.sqrt(np.mean(misses**2)), rel=1e-3)
    assert metrics["mae"] == pytest.approx(np.abs(misses).mean(), rel=1e-3)
    assert metrics["r2"] > 0.95

    for count in (1, 7):
        prices = houses("new.csv", count, 1, ["age", "area"])
        ending = pcg(f"run out/model.safetensors --data new.csv --out {count} --json")
        assert ending.metrics == {"predict": {"items": count}}
        predicted = [float(row["predicted"]) for row in rows_of(f"{count}/predictions.csv")]
        np.testing.assert_allclose(predicted, prices, rtol=0.1)
    assert "use the mode predict" in pcg("run out/model.safetensors --mode classify").err


@pytest.mark.usefixtures("rendering")
def test_class_names_are_shown_as_text(pcg):
    names = np.array(["[/red]", r"$\frac$", ":cat:"])
    np.savez("odd", images=TRAIN, labels=names[TRAIN_LABELS])
    ending = pcg("run both.pct --data odd.npz")
    assert ending.code == 0
    assert all(name in ending.out for name in names)


def test_a_table_is_recalled_in_its_units_and_graded_whatever_they_are(pcg):
    Path("memory.pct").write_text("sensory row\nrecurrent row\ntrain (lr=0.05, epochs=100)")
    table = np.linspace(0, 1, 20)[:, None] * [1, 2, 3, -4]
    scores = {}
    for unit in (1, 1000):
        np.savetxt("table.csv", table * unit, delimiter=",", header="a,b,c,d", comments="")
        scores[unit] = pcg(f"run memory.pct --data table.csv --out {unit} --json").metrics["recall"]
        del scores[unit]["baseline"]
    mse = np.mean((np.load("1000/recall.npz")["images"] - 1000 * table) ** 2)
    assert scores[1000] == pytest.approx(scores[1] | {"mse": mse}, rel=1e-2)
    assert scores[1000]["correct"] > 0.5


def test_the_log_has_a_line_an_epoch(pcg):
    ending = pcg(f"run both.pct {DATA} --epochs 4 --eval-every 2 --out out --json")
    lines = [json.loads(line) for line in Path("out/log.jsonl").read_text().splitlines()]
    assert [line["event"] for line in lines] == ["start", *["epoch"] * 4, "mode", "end"]
    assert ["test" in line for line in lines[1:5]] == [False, True, False, True]
    assert lines[4]["test"]["accuracy"] == ending.metrics["classify"]["accuracy"]
    assert "epoch 4/4  energy" in ending.err
    pcg(f"run both.pct {DATA} --epochs 4 --out unwatched")
    assert (
        Path("out/model.safetensors").read_bytes()
        == Path("unwatched/model.safetensors").read_bytes()
    )


def test_a_run_from_python_writes_nothing(pcg):
    expected = pcg(f"run both.pct {DATA} --set width=8 --json").metrics
    before = set(Path().rglob("*"))
    data = {
        name: pcgraph.data.read(f"{path}.npz")
        for name, path in [("data", "train"), ("test_data", "test")]
    }
    topology = pcgraph.parse(BIDIRECTIONAL, params={"width": 8})
    assert pcgraph.run(topology, **data).metrics == expected
    assert set(Path().rglob("*")) == before
    with pytest.raises(pcgraph.UsageError, match="did you mean 'epochs'"):
        pcgraph.run(topology, epoch=1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("forward.pct --mode classify,recall", "cannot answer the mode recall: no edge enters"),
        ("both.pct --mode clasify", "did you mean 'classify'"),
        ("both.pct --set widht=3", "did you mean 'width'"),
        ("both.pct --set width", "--set takes KEY=VALUE"),
        ("both.pct --mode recall --keep 2", "keep must be a number"),
        ("both.pct --mode recall --part left", "unknown part 'left'"),
        ("both.pct --noise 0.1", "--noise has no effect on the mode classify"),
        ("both.pct --items 0", "--items must be a whole number"),
        ("both.pct --first", "--first has no effect"),
        ("both.pct --backend fast", "backend"),
        ("both.pct --device abacus", "abacus"),
        ("both.pct --out train.npz", "is a file"),
        ("both.pct --out train.npz/inside", "cannot write to train.npz/inside"),
        ("both.pct --out .", "never overwrites"),
        ("[/x].pct", "[/x].pct"),
        ("none.safetensors", "cannot open none.safetensors"),
        ("none.safetensors --epochs 2", "a saved model is not trained again"),
    ],
)
def test_a_mistake_exits_2_before_anything_is_trained_or_written(pcg, line, message):
    before = set(Path().rglob("*"))
    ending = pcg(f"run {line} {DATA}")
    assert (ending.code, ending.out) == (2, "")
    assert message in ending.err
    assert "energy" not in ending.err
    assert set(Path().rglob("*")) == before
