"""How files with only groups and edges learn, with the defaults. Prints a line for each run.

usage: python -m benchmarks.shapes {bare,deep,random,wiring,tables} [--first N] [--last N]
"""

import argparse
import logging
from collections.abc import Iterator
from itertools import islice, product

import networkx as nx
import numpy as np

import pcgraph
from pcgraph import data

CHAIN = "x -> a -> b -> c -> y"
BARE = {
    "chain": CHAIN,
    "skip": f"{CHAIN}\na -> c",
    "branches": "x -> a -> c -> y\nx -> b -> c",
    "sparse chain": f"{CHAIN} (density=0.15)",
    "feedback": f"{CHAIN}\nc -> a",
    "recurrent": f"{CHAIN}\nrecurrent a, b, c",
    "pool": "x -> a\nassembly a, b, c\nc -> y",
    "carved": "x <-> a <-> b <-> c <-> y",
    "bidirectional": f"bidirectional {CHAIN}",
    "bidirectional, skip": f"bidirectional {CHAIN}\nbidirectional a -> c",
    "bidirectional, two read-outs": f"bidirectional {CHAIN}\na -> y",
    "bidirectional, recurrent": f"bidirectional {CHAIN}\nrecurrent b",
    "assembly": "assembly x, a, b, c, y",
    "sparse assembly": "assembly x, a, b, c, y (density=0.2, keep_sensory=false)",
    "top-down": "y -> c -> b -> a -> x",
    "hub": "c -> b -> a\na -> x\na -> y",
}
Case = tuple[str, pcgraph.Topology | str, dict]


def bare_text(name: str) -> str:
    return f"sensory x, y\nneurons a[128], b[96], c[64]\n{BARE[name]}"


def bare() -> Iterator[Case]:
    return ((name, pcgraph.parse(bare_text(name)), {}) for name in BARE)


def deep() -> Iterator[Case]:
    for width, depth in ((128, 20), (128, 30), (64, 25)):
        text = f"sensory x, y\nlayers h[{width}] * {depth}\nx -> h -> y"
        yield f"{depth} layers of {width}", pcgraph.parse(text), {}


def random_text(seed: int) -> str:
    """300 to 600 latent neurons in 2 to 6 groups: a path from x to y, and random edges."""
    random = np.random.default_rng(seed)
    count = int(random.integers(2, 7))
    sizes = 40 + random.multinomial(
        random.integers(300, 601) - 40 * count, random.dirichlet([3] * count)
    )
    hidden = [f"h{number}" for number in range(count)]
    path = ["x", *hidden[: random.integers(1, count + 1)], "y"]
    pairs = {*nx.utils.pairwise(path)}
    for name in hidden[len(path) - 2 :]:  # off the path, but joined to it both ways
        pairs |= {(random.choice(path[:-1]), name), (name, random.choice(path[1:]))}
    pairs.add((hidden[-1], random.choice(hidden)))  # mostly closes a cycle
    for source, target in product(["x", *hidden, "y"], repeat=2):
        if random.random() < (0.05 if target == "x" else 0.2) and not source == target == "x":
            pairs.add((source, target))
    lines = [f"sensory x, y\nneurons {', '.join(map('{}[{}]'.format, hidden, sizes, strict=True))}"]
    for source, target in sorted(pairs):
        lines.append(f"{source} -> {target} (density={random.choice([1, 1, 0.5, 0.3, 0.15])})")
    return "\n".join(lines)


def random() -> Iterator[Case]:
    return ((f"random {seed}", pcgraph.parse(random_text(seed)), {}) for seed in range(100))


def wiring() -> Iterator[Case]:
    """Neurons on a line, each joined to 30% of those within 70 places, as one latent group."""
    from sklearn.datasets import load_digits

    pixels, digits = load_digits(return_X_y=True)
    for neurons, seed in product((300, 360, 430), range(3)):
        distance = abs(np.subtract.outer(*[np.arange(neurons)] * 2))
        drawn = np.random.default_rng([neurons, seed]).random(distance.shape) < 0.3
        graph = nx.DiGraph(drawn & (distance > 0) & (distance <= 70))
        groups = {"x": range(64), "y": range(neurons - 80, neurons - 70)}
        hops = nx.multi_source_dijkstra_path_length(graph, {*groups["x"]}, weight=lambda *_: 1)
        name = f"{neurons} neurons, {max(hops[n] for n in groups['y'])} hops, seed {seed}"
        topology = pcgraph.Topology.from_networkx(graph, groups, sensory=["x", "y"])
        yield name, topology, {"data": data.as_dataset((pixels / 16, digits)), "seed": seed}


def tables() -> Iterator[Case]:
    """A fifth of the cells are missing, in training and in testing."""
    from sklearn import datasets

    loaded = {
        "wine": datasets.load_wine,
        "breast cancer": datasets.load_breast_cancer,
        "diabetes": datasets.load_diabetes,
    }
    sources = {name: load(return_X_y=True) for name, load in loaded.items()}
    sources["independent columns"] = datasets.make_regression(1000, 8, random_state=0)
    for name, network, seed in product(sources, ("pcn", "bpcn", "san"), range(3)):
        x, y = sources[name]
        x = np.where(np.random.default_rng(seed).random(x.shape) < 0.2, np.nan, x)
        train, test = data.split(data.as_dataset((x, y)), seed=seed)
        means = np.nanmean(train.fields["input"], axis=0)
        filled = [
            data.as_dataset(
                (np.where(np.isnan(own := part.fields["input"]), means, own), part.labels)
            )
            for part in (train, test)
        ]
        for how, parts in {"missing": (train, test), "means": filled}.items():
            options = {"data": parts[0], "test_data": parts[1], "seed": seed}
            options["params"] = {"size" if network == "san" else "width": 256}
            yield f"{name}, {network}, seed {seed}, {how}", network, options


def main() -> None:
    suites = {suite.__name__: suite for suite in (bare, deep, random, wiring, tables)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--last", type=int)
    parser.add_argument("--validate", action="store_true", help="score on training items held out")
    asked = parser.parse_args()
    logging.getLogger("pcgraph").setLevel(logging.ERROR)
    for name, source, options in islice(suites[asked.suite](), asked.first, asked.last):
        done = pcgraph.run(source, mode="predict", validate=asked.validate, **options)
        metrics = done.metrics["predict"]
        score = "accuracy" if "accuracy" in metrics else "r2"
        baseline, seconds = metrics["baseline"][score], sum(each.seconds for each in done.history)
        print(f"{name:44} {score} {metrics[score]:.4f}, baseline {baseline:.3f}, {seconds:.0f} s")


if __name__ == "__main__":
    main()
