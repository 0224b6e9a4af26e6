"""The shipped topologies, as a user calls them from Python."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import pcgraph
from benchmarks.sides import harness
from benchmarks.sides.harness import Figures, Job
from pcgraph import Network, Trainer, pictures

_SHAPES = {"image": (28, 28), "label": (10,)}


def _images(job: Job, part: str, count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    x, classes = harness.items(job, part)
    return np.array(x[:count]).reshape(-1, 28, 28), np.array(classes[:count])


def _fitted(job: Job, name: str, seed: int = 0) -> Network:
    net = Network(pcgraph.load(name, shapes=_SHAPES), seed=seed, products=job.products)
    Trainer(net).fit(*_images(job, "train", job.items), epochs=job.epochs)
    return net


def accuracy(job: Job) -> Figures:
    training, net = harness.clock(_fitted, job, "bpcn", job.seed)
    x, classes = _images(job, "test")
    right = net.classify(x).numpy() == classes
    return {"accuracy": 100 * float(right.mean()), "training_s": training / 1e3}


def latency(job: Job) -> Figures:
    path = Path(job.data, "latency.safetensors")
    _fitted(job, job.topology).save(path)
    net, (x, classes), answers = Network.load(path), _images(job, "test", 200), []
    figures = harness.timed(
        lambda one: answers.append(net.classify(one, **job.settings)), zip(x[:, None])
    )
    return figures | {"accuracy": 100 * float(np.mean(np.concatenate(answers) == classes))}


def calls(job: Job) -> Figures:
    """Milliseconds for the second call of each, when its imports are done."""
    folder, items = Path(job.data), job.items
    x, classes = (np.resize(a, (items, *a.shape[1:])) for a in _images(job, "train"))
    np.savez(folder / "items.npz", x=x, y=classes)
    table = np.column_stack([x[:, 14], classes])
    header = ",".join([*(f"c{column}" for column in range(28)), "label"])
    np.savetxt(folder / "items.csv", table, "%d", ",", header=header, comments="")

    text = "\n".join(f"neurons h{i}[16]\nh{i} -> h{i + 1}" for i in range(job.groups - 1))
    text = f"sensory x[16]\nneurons h{job.groups - 1}[16]\nx -> h0\n{text}"
    wide = Network(pcgraph.load("bpcn", params={"width": job.width}, shapes=_SHAPES))
    net = Network(pcgraph.load("bpcn", shapes=_SHAPES))
    asked, labels = x[: items // 10], classes[: items // 10]
    shown = asked / 255
    timed: dict[str, Callable] = {
        "parse": partial(pcgraph.parse, text),
        "read .npz": partial(pcgraph.data.load, folder / "items.npz"),
        "read .csv": partial(pcgraph.data.load, folder / "items.csv"),
        "fit, an epoch": partial(Trainer(net).fit, x, classes, epochs=1),
        "classify": partial(net.classify, asked),
        "generate": partial(net.generate, classes[: items // 100]),
        "complete": partial(net.complete, asked, keep=0.5),
        "denoise": partial(net.denoise, asked, noise=0.2),
        "picture of answers": lambda: pictures.comparison("", shown, shown).rendered(),
        "picture of classes": lambda: pictures.confusion_matrix(
            "", range(10), labels, labels
        ).rendered(),
        "save": partial(wide.save, folder / "wide.safetensors"),
        "load": partial(Network.load, folder / "wide.safetensors"),
    }
    return {"ms": {name: harness.timed(call, [()] * 2)["ms"] for name, call in timed.items()}}


if __name__ == "__main__":
    harness.serve(accuracy, latency, calls)
