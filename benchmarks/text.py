"""Train on a text, and print the figures of its last tenth as one JSON object.

usage: python -m benchmarks.text TEXT [NAME=VALUE ...] [--validate]

Each NAME=VALUE is as after `pcgraph run --set`, such as train.rule=backprop.
"""

import argparse
import json
from time import perf_counter

import pcgraph
from benchmarks.cosine import cosine_with_backprop
from pcgraph.data import Encoding, read_text
from pcgraph.modes.items import Items
from pcgraph.modes.text import scored_text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text")
    parser.add_argument("settings", nargs="*", metavar="NAME=VALUE")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--validate", action="store_true", help="score on the training's end")
    asked = parser.parse_args()
    params = dict(setting.split("=") for setting in asked.settings)

    bare = pcgraph.load("transformer", params=params)
    train, test = read_text(asked.text).cut_for(bare).split()
    train, test = train.split() if asked.validate else (train, test)
    encoding = Encoding.fit(train, bare.groups.values())
    topology = pcgraph.load("transformer", params=params, shapes=encoding.shapes)
    trainer = pcgraph.Trainer(
        net := pcgraph.Network(topology, seed=asked.seed, device=asked.device)
    )
    began = perf_counter()
    epochs = trainer.fit(train)
    found = {"seconds": perf_counter() - began, "on training text": epochs[-1].perplexity}
    found |= scored_text(net.query("predict"), Items(train, test)).metrics
    if trainer.settings.relaxes:
        batch = encoding.encode(train, slice(0, len(train), len(train) // 32 + 1))[0]
        found |= {"step_size": trainer.step_size, "cosines": cosine_with_backprop(net, batch)}
    print(json.dumps(found))


if __name__ == "__main__":
    main()
