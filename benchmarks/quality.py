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
from benchmarks.shapes import bare_text
from pcgraph import data

THESIS = Path(__file__).parent.parent / "examples" / "thesis"
GREY, SEEDS, DENSITIES = ("mnist", "fashion-mnist"), (0, 1, 2), (0.1, 0.3, 0.5, 0.8, 1)
Options = dict[str, Any]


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
    for seed, name in product(SEEDS, GREY):
        yield Case("ours pcn", "pcn", name, {"seed": seed})
    yield Case("ours san_sparse", "san_sparse", "mnist")
    for name, items in product((*GREY, "cifar10"), (30, 100)):
        harder = [*recalls(1 / 6), {"mode": "denoise"}] * ((name, items) == ("cifar10", 100))
        yield Case("ours memory", "memory", name, {"items": items}, recalls(0.5) + harder)
    yield Case("ours memory large", "memory", "cifar10", {"items": 500}, recalls(0.5))
    yield Case("ours memory bidirectional", "bpcn_memory", "cifar10", {"items": 30}, recalls(0.5))


def bare() -> Iterator[Case]:
    yield Case("bare bidirectional skip", bare_text("bidirectional, skip"), "mnist")


def thesis() -> Iterator[Case]:
    def case(
        name: str, file: str, source: str, params: Options, *queries: Options, **more: Any
    ) -> Case:
        asked = list(queries) or [{"mode": "classify"}]
        return Case(
            f"thesis {name}", THESIS / f"{file}.pct", source, {"params": params, **more}, asked
        )

    yield case(
        "tab3", "bpcn_classify", "mnist", {"width": 2048, "depth": 1}, products="bfloat16", epochs=1
    )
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


if __name__ == "__main__":
    main()
