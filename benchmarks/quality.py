"""Run the experiments of docs/results.md, and print a JSON object for each run.

usage: python -m benchmarks.quality [WORD ...]   runs the cases whose names have all the words
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np

import pcgraph
from pcgraph import data

THESIS = Path(__file__).parent.parent / "examples" / "thesis"
GREY, SEEDS, DENSITIES = ("mnist", "fashion-mnist"), (0, 1, 2), (0.1, 0.3, 0.5, 0.8, 1)
Options = dict[str, Any]
BOTH_WAYS = [{"mode": "classify,generate"}, {"mode": "complete", "part": "bottom"}]


@dataclass
class Case:
    """One training, and the queries that its saved model then answers."""

    name: str
    source: str | Path
    data: str
    training: Options = field(default_factory=dict)
    queries: list[Options] = field(default_factory=lambda: [{"mode": "classify"}])


def recalls(*keeps: float) -> list[Options]:
    return [{"mode": "recall", "keep": keep} for keep in keeps]


def ours() -> Iterator[Case]:
    mostly_unknown = {"mode": "classify", "keep": 0.2, "part": "random"}
    for seed, name in product(SEEDS, GREY):
        yield Case("ours pcn", "pcn", name, {"seed": seed})
        yield Case("ours bpcn", "bpcn", name, {"seed": seed}, [*BOTH_WAYS, mostly_unknown])
        yield Case("ours san", "san", name, {"seed": seed}, BOTH_WAYS[: 2 if seed == 0 else 1])
    for seed in SEEDS:
        yield Case("ours san_sparse", "san_sparse", "mnist", {"seed": seed})
    for name, items in product((*GREY, "cifar10"), (30, 100)):
        harder = [*recalls(1 / 6), {"mode": "denoise"}] * ((name, items) == ("cifar10", 100))
        yield Case("ours memory", "memory", name, {"items": items}, recalls(0.5) + harder)
    yield Case("ours memory large", "memory", "cifar10", {"items": 500}, recalls(0.5))
    yield Case("ours memory bidirectional", "bpcn_memory", "cifar10", {"items": 30}, recalls(0.5))
    yield Case("ours unseen", "bpcn", "cifar10", {"items": 5000}, BOTH_WAYS[1:])


def bare() -> Iterator[Case]:
    head = "sensory image, label\n"
    for arrows, depth in product(("", "bidirectional"), (1, 2, 3, 5)):
        text = f"{head}layers hidden[128] * {depth}\n{arrows} image -> hidden -> label"
        yield Case(f"bare {arrows or 'feed-forward'} {depth}", text, "mnist")
    yield Case("bare assembly", f"{head}neurons pool[200]\nassembly image, label, pool", "mnist")


def thesis() -> Iterator[Case]:
    def case(
        name: str, file: str, source: str, params: Options, *queries: Options, **more: Any
    ) -> Case:
        asked = list(queries) or [{"mode": "classify"}]
        return Case(
            f"thesis {name}", THESIS / f"{file}.pct", source, {"params": params, **more}, asked
        )

    yield case("tab3", "bpcn_classify", "mnist", {"width": 2048, "depth": 1})
    for density in (0.01, 0.05, 0.1, 0.5, 1):
        yield case("tab7", "san_classify", "mnist", {"n": 1000, "density": density})
    for rule in ("cpc", "backprop"):
        yield case("tab9", "carved_pcn", "mnist", {"train.rule": rule})
    for name, n, density in product(GREY, (1000, 2000), DENSITIES):
        # At N = 1,000, the whole assembly also gives the curve of Fig. 15.
        keeps = [1 / parts for parts in range(2, 7 if (n, density) == (1000, 1) else 3)]
        yield case(
            "fig12", "san_memory", name, {"n": n, "density": density}, *recalls(*keeps), items=30
        )
    for items in (50, 100, 250, 500):
        yield case("fig16", "san_memory", "mnist", {"n": 1000}, *recalls(0.5), items=items)
    yield case("fig11", "bpcn_memory", "mnist", {"width": 512}, *recalls(0.5), items=30)
    narrower = {"width": 512, "train.lr": 8e-5}  # an eighth of the width, eight times the rate
    yield case("fig17", "bpcn_generate", "mnist", narrower, {"mode": "generate"})
    yield case("fig17", "san_generate", "mnist", {"n": 1500}, {"mode": "generate"})
    shorter, unseen = {"n": 1000, "train.steps": 100}, {"mode": "complete", "test_items": 1000}
    yield case("fig18", "san_unseen", "mnist", shorter, unseen, items=5000)


def run(case: Case, folder: str, scratch: Path) -> Options:
    source = case.source
    if "\n" in str(source):
        (source := scratch / "bare.pct").write_text(str(case.source))
    began = perf_counter()
    first, *others = case.queries
    # The recorded figures are for the first items of a data set, not for a sample.
    training = case.training | {"first": "items" in case.training}
    runs = [pcgraph.run(source, data=folder, out=scratch / "0", **training, **first)]
    seconds = perf_counter() - began
    for index, query in enumerate(others, 1):
        runs.append(pcgraph.run(scratch / "0/model.safetensors", out=scratch / str(index), **query))
    results = []
    for index, (query, each) in enumerate(zip(case.queries, runs, strict=True)):
        results.append({"query": query, **each.metrics})
        if case.name == "ours memory large":
            originals = data.load(folder)[0].fields["input"][: case.training["items"]] / 255
            errors = np.load(scratch / f"{index}/recall.npz")["images"] - originals
            results[-1]["under_0.001"] = np.mean((errors**2).mean((1, 2, 3)) < 0.001)
    return {
        "seconds": round(seconds),
        "all_seconds": round(perf_counter() - began),
        "results": results,
    }


def ridge(folder: str, items: int | None) -> float:
    """Mse of the top half regressed on the bottom and the label, at a validated penalty."""

    def halves(part: data.Dataset) -> tuple[np.ndarray, np.ndarray]:
        top, bottom = np.split(part.fields["input"].reshape(len(part), -1) / 255, 2, axis=1)
        labels = np.unique(part.fields["label"], return_inverse=True)[1]
        return np.hstack([bottom, np.eye(labels.max() + 1)[labels]]), top

    def error(x: np.ndarray, y: np.ndarray, penalty: float, test: tuple[np.ndarray, ...]) -> float:
        weights = np.linalg.solve(x.T @ x + penalty * np.eye(x.shape[1]), x.T @ y)
        return float((((test[0] @ weights).clip(0, 1) - test[1]) ** 2).mean() / 2)

    (x, y), test = map(halves, data.load(folder))
    x, y = x[:items], y[:items]
    cut = len(x) * 5 // 6
    best = min((0.1, 1, 10, 30, 100), key=lambda p: error(x[:cut], y[:cut], p, (x[cut:], y[cut:])))
    return error(x, y, best, test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="of a case's name, data set or settings")
    for name in (*GREY, "cifar10"):
        parser.add_argument(f"--{name}", dest=name, default=name, help="a folder; else downloaded")
    options = vars(parser.parse_args())
    words = set(options["words"])
    for case in (*ours(), *bare(), *thesis()):
        settings = {**case.training, **case.training.get("params", {})}
        if words <= {*case.name.split(), case.data, *(f"{k}={v}" for k, v in settings.items())}:
            with TemporaryDirectory() as scratch:
                found = run(case, options[case.data], Path(scratch))
            print(
                json.dumps({"case": case.name, "data": case.data, **case.training, **found}),
                flush=True,
            )
    for name, items in (("mnist", None), ("fashion-mnist", None), ("cifar10", 5000)):
        if words <= {"ridge", name}:
            print(json.dumps({"case": "ridge", "data": name, "mse": ridge(options[name], items)}))


if __name__ == "__main__":
    main()
