"""Train on all of CIFAR-10, and print the last epoch's figures as one JSON object.

usage: python -m benchmarks.cifar TOPOLOGY DATA [NAME=VALUE ...] [--device cuda] [--validate]

Each NAME=VALUE is as after `pcgraph run --set`. Of a two-way net, `train.rule=backprop` trains
only the way up.
"""

import argparse
import ast
import json
from contextlib import suppress
from time import perf_counter

import numpy as np
import torch

import pcgraph
from benchmarks import one_model
from benchmarks.cosine import cosine_with_backprop, way_up

_BATCH = 256


def _setting(text: str) -> tuple[str, object]:
    name, value = text.split("=")
    with suppress(ValueError):
        return name, ast.literal_eval(value)
    return name, value


def measure(asked: argparse.Namespace, train, test) -> dict:
    shapes = {"label": (10,)}
    topology = pcgraph.load(asked.topology, params=dict(asked.settings), shapes=shapes)
    if topology.train.get("rule") == "backprop":
        topology = way_up(topology)
    engine = {"seed": asked.seed, "device": asked.device, "products": asked.products}
    trainer = pcgraph.Trainer(net := pcgraph.Network(topology, **engine))
    began = perf_counter()
    epochs = trainer.fit(train)
    found = {"seconds": perf_counter() - began, "epochs": len(epochs)}
    found |= {"last epoch, s": epochs[-1].seconds, "on training items": epochs[-1].accuracy}
    if asked.model:
        net.save(asked.model)
    if trainer.step_size != trainer.settings.step_size:
        found["step_size"] = trainer.step_size
    x = test.fields["input"]
    found["accuracy"] = np.mean(np.asarray(net.classify(x)) == test.labels)
    if topology.input in topology.predicted:
        for name, known in one_model.masks(x.shape[1:]).items():
            found[name] = np.mean((net.complete(x, known, test.labels).numpy() - x / 255) ** 2)
    if trainer.settings.relaxes:
        cosines = cosine_with_backprop(net, net.encoding.encode(train, slice(_BATCH))[0])
        found |= {f"cosine, {name}": cosines.pop(name) for name in ("mean", "all")}
        found["cosine, least"] = min(cosines.values())
    return found


def options(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topology")
    parser.add_argument("data")
    parser.add_argument("settings", nargs="*", type=_setting, metavar="NAME=VALUE")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", help="save the trained model here")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--products", default="float32")
    parser.add_argument("--tf32", action="store_true", help="let a GPU round float32 products")
    parser.add_argument("--validate", action="store_true", help="score on a tenth of the training")
    parser.add_argument("--baselines", action="store_true", help="add ridge regression's figures")
    return parser.parse_args(arguments)


def main(arguments: list[str] | None = None) -> None:
    asked = options(arguments)
    torch.backends.cuda.matmul.allow_tf32 = asked.tf32
    train, test = pcgraph.data.load(asked.data)
    if asked.validate:
        held = np.arange(len(train)) % 10 == 0
        train, test = train.take(np.flatnonzero(~held)), train.take(np.flatnonzero(held))
    found = measure(asked, train, test)
    found |= one_model.baselines(train, test) if asked.baselines else {}
    print(json.dumps({name: round(float(value), 5) for name, value in found.items()}))


if __name__ == "__main__":
    main()
