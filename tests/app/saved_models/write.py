"""Trains small models, and writes each with the answers that it gives, into `format-N/`.

When the format's version goes up, add cases for it and leave the older folders as they are.
For format 1: `PYTHONPATH=<a checkout of 9d755cc> python tests/app/saved_models/write.py 1`
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import pcgraph

HEAD = "sensory image[4, 4], label[3]\n"
BOTH_WAYS = HEAD + "neurons h[4] (activation=tanh)\nbidirectional image -> h -> label"
CUSTOM = "\nmode guess (clamp=image, read=[label, image], keep=0.5)"
CASES = {
    1: {
        "deep": HEAD + "layers h[3] * 6 (activation=tanh)\nbidirectional image -> h -> label",
        "float32": BOTH_WAYS + CUSTOM + "\nmode complete (steps=7, precision.backward.h=0.3)",
        "tied": BOTH_WAYS + " (tied=true)\nerror backward of image (precision=0.02)",
        "assembly": HEAD + "neurons h[8] (activation=tanh)\nassembly image, label, h (density=0.3)"
        + CUSTOM,
        "conv": HEAD + "neurons h[2, 2, 2] (activation=tanh)\n"
        "bidirectional image -> h (connect=conv, kernel=4, stride=2)\nbidirectional h -> label",
        "table": "sensory image[5], label[3]\nneurons h[4] (activation=tanh)\n"
        "bidirectional image -> h -> label",
        "learned": BOTH_WAYS + "\nerror backward (precision=learned)",
        "rows": "sensory image[4, 4], label[3]\nneurons h[2, 3]\nimage -> h -> label\n"
        "h -> image\nerror forward of image (loss=cross_entropy)",
        "checkpoint": BOTH_WAYS,
    },
    2: {"settled": BOTH_WAYS + CUSTOM},
}  # fmt: skip


def items(case, count, seed):
    """Inputs and labels, and the inputs again with missing values in all but the first item."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 3
    if case == "table":
        numbers = labels[:, None] + random.normal(size=(count, 2))
        whole = pd.DataFrame({"length": numbers[:, 0], "mass": 100 * numbers[:, 1]})
        whole["colour"] = np.array(["red", "green", "blue"])[(labels + (numbers[:, 0] > 2)) % 3]
        holed = whole.mask(np.arange(count)[:, None] % 4 == np.arange(1, 4))
        return whole, np.array(["cat", "dog", "eel"])[labels], holed
    whole = 0.3 * random.random((count, 4, 4)) + 0.7 * (np.arange(4) == labels[:, None, None])
    holed = np.where(random.random(whole.shape) < 0.3, np.nan, whole)
    holed[0] = whole[0]
    return whole, labels, holed


def answers(path, case):
    """All that the model at `path` says of three items, as lists."""
    net = filling = pcgraph.Network.load(path)
    limit = {}
    if case == "learned":
        # Precisions near 1e-4 make the search for missing pixels magnify rounding, which differs
        # between processors. Where half are missing, even float64 holds only for the first steps.
        filling, limit = pcgraph.Network.load(path, dtype=torch.float64), {"steps": 20}
    x, labels, holed = items(case, 3, seed=1)
    random = np.random.default_rng(2)
    state = {name: random.random((3, *group.shape)) for name, group in net.topology.groups.items()}

    def label_scores(net, x, **keywords):
        results = []
        net.predict(x, watch=results.append, **keywords)
        return results[-1].prediction("label")

    found = {
        "energy": net.infer(state, steps=0).energy,
        "relaxed energy": net.infer({"image": state["image"]}).energy,
        "classify": net.classify(holed),
        "predict": label_scores(net, x),
        "predict, missing": label_scores(filling, holed[1:]),
        "generate": net.generate(labels),
        "generate, samples": net.generate(labels[:1], samples=2),
        "complete": filling.complete(holed),
        "complete, labels": filling.complete(holed, labels=labels),
        "denoise": net.denoise(x),
    }
    if case != "table":
        found["predict, keep"] = label_scores(filling, x, keep=0.5, part="random", **limit)
        with tempfile.TemporaryDirectory() as folder:
            files = {"data": Path(folder, "a.npz"), "test_data": Path(folder, "b.npz")}
            trained = items(case, 24, seed=0)
            np.savez(files["data"], images=trained[0], labels=trained[1])
            np.savez(files["test_data"], images=x, labels=labels)
            modes = ["recall", *["guess"] * ("guess" in CASES[1].get(case, CUSTOM))]
            for mode, outcome in pcgraph.run(path, mode=modes, **files).outcomes.items():
                found[f"{mode}, mse"] = [outcome.metrics["mse"]]
    return {name: np.asarray(answer).ravel().tolist() for name, answer in found.items()}


def write(version):
    folder = Path(__file__).with_name(f"format-{version}")
    folder.mkdir()
    for case, text in CASES[version].items():
        dtype = torch.float32 if case in ("float32", "learned") else torch.float64
        net = pcgraph.Network(pcgraph.parse(text), seed=1, dtype=dtype)
        whole, labels, holed = items(case, 24, seed=0)
        path = folder / f"{case}.safetensors"
        trainer = pcgraph.Trainer(net, epochs=30, batch=12, lr=0.02)
        checkpoint = path if case == "checkpoint" else None
        trainer.fit(holed if case == "table" else whole, labels, checkpoint=checkpoint)
        if checkpoint is None:
            net.save(path)
        lines = [
            f"{json.dumps(name)}: {json.dumps([*map(_short, values)])}"
            for name, values in answers(path, case).items()
        ]
        path.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _short(value):
    return float(f"{value:.6g}") if isinstance(value, float) else value


if __name__ == "__main__":
    write(int(sys.argv[1]))
