"""Song et al.'s concept drift: five of ten labels are reshuffled again and again.

usage: python concept_drift.py [SEED [DATA]]
Predictive coding and backprop start from one trained network, and see the same batches. Each
takes the learning rate with the least error on validation images.
"""

import sys
from pathlib import Path

import numpy as np

import pcgraph

RULES = {"predictive coding": "il", "backprop": "backprop"}
RATES = (0.03, 0.1, 0.3, 1, 3)


def epoch(trainer, images, classes, random, batch=32):
    for rows in np.array_split(random.permutation(len(images)), -(-len(images) // batch)):
        trainer.step({"image": images[rows], "label": np.eye(10)[classes[rows]]}, read=())


def error(net, images, classes):
    answer = net.infer({"image": images}, steps=0, read="label").values["label"]
    return np.mean(answer.argmax(1).numpy() != classes)


def drift(trainer, train, held_out, seed, drifts, epochs):
    """The error on each of the `held_out` sets, after each epoch."""
    random, errors = np.random.default_rng(seed), []
    for _ in range(drifts):
        meaning = np.r_[:5, 5 + random.permutation(5)]
        for _ in range(epochs):
            epoch(trainer, train[0], meaning[train[1]], random)
            errors.append([error(trainer.net, x, meaning[y]) for x, y in held_out])
    return np.transpose(errors)


def draw(curves):
    with pcgraph.pictures.canvas("Concept drift", 8, 3.2, curves) as picture:
        axes = picture.add_subplot(xlabel="epoch", ylabel="test error")
        for (name, curve), line in zip(curves.items(), ("-", ":"), strict=True):
            axes.plot(1 + np.arange(len(curve)), curve, line, label=name)
        axes.set_ylim(0)
        axes.legend()
    picture.save("concept_drift.png")


def main(seed=0, data="fashion-mnist", drifts=4, epochs=64, rates=RATES, first_epochs=64):
    (x, y), test = (
        (np.float32(d.fields[d.inputs[0]] / 255), d.labels) for d in pcgraph.data.load(data)
    )
    random = np.random.default_rng(seed := int(seed))
    valid, rest = np.split(random.permutation(len(x)), [1000])
    few = np.concatenate([rest[y[rest] == label][:120] for label in range(10)])
    held_out = (x[valid], y[valid]), (test[0][:2000], test[1][:2000])

    net = pcgraph.Network(pcgraph.load(Path(__file__).with_suffix(".pct")), seed=seed)
    trainer = pcgraph.Trainer(net, rule="backprop", optimizer="adam", lr=1e-3)
    for _ in range(first_epochs):
        epoch(trainer, x[rest], y[rest], random, batch=60)
    trained, curves = net.tensors(), {}
    for name, rule in RULES.items():
        runs = {}
        for lr in rates:
            net.restore(trained)
            trainer = pcgraph.Trainer(net, rule=rule, lr=lr)
            runs[lr] = drift(trainer, (x[few], y[few]), held_out, seed, drifts, epochs)
        best = min(rates, key=lambda lr: runs[lr][0].mean())
        curves[name] = runs[best][1]
        print(f"{name}: mean test error {curves[name].mean():.3f} at lr={best}")
        print("  validation:", ", ".join(f"{runs[lr][0].mean():.3f} at {lr}" for lr in rates))

    draw(curves)
    return curves


if __name__ == "__main__":
    main(*sys.argv[1:])
