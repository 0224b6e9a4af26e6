"""Run transformer.pct on a text, and print its figures as one JSON object.

Each NAME=VALUE is as after `pcgraph run --set`, such as train.rule=backprop.
"""

import argparse
import json
from time import perf_counter

import pcgraph
from benchmarks.cosine import cosine_with_backprop

_GENERATED, _WINDOWS = 500, 32


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.text", description=__doc__)
    parser.add_argument("data", metavar="TEXT")
    parser.add_argument("settings", nargs="*", metavar="NAME=VALUE")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", help="a folder for the run's files")
    parser.add_argument("--validate", action="store_true", help="score on the tenth before")
    options = vars(parser.parse_args())
    params = dict(setting.split("=") for setting in options.pop("settings"))

    began = perf_counter()
    run = pcgraph.run("transformer", params=params, **options)
    found = {"seconds": perf_counter() - began, **run.metrics["predict"]}
    began = perf_counter()
    run.net.generate("", length=_GENERATED)
    found["characters generated a second"] = _GENERATED / (perf_counter() - began)
    if run.trainer.settings.relaxes:
        text = run.items.trained
        batch = run.net.encoding.encode(text, slice(0, None, len(text) // _WINDOWS + 1))[0]
        found["cosines"] = cosine_with_backprop(run.net, batch)
    print(json.dumps(found))


if __name__ == "__main__":
    main()
