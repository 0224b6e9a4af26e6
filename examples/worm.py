"""The wiring of C. elegans learns scikit-learn's digits, beside a rewired copy and backprop.

usage: python worm.py EDGE_LIST [SEED]
The list has a source and a target on each line, as `herm_full_edgelist.csv` of OpenWorm's c302 has.
"""

import sys

import networkx as nx
import numpy as np
import torch
from sklearn.datasets import load_digits

import pcgraph
from pcgraph import data


def wiring(path):
    """The graph; as inputs the 64 cells that mostly send; as outputs 10 well-fed, distant cells."""
    with open(path) as file:  # noqa: PTH123
        pairs = [[cell.strip() for cell in line.split(",")[:2]] for line in file][1:]
    graph = nx.DiGraph((source, target) for source, target in pairs if source != target)
    inputs = sorted(graph, key=lambda n: graph.in_degree(n) / (1 + graph.out_degree(n)))[:64]
    hops = nx.multi_source_dijkstra_path_length(graph, inputs)
    outputs = sorted((n for n in hops if hops[n] >= 2), key=graph.in_degree)[-10:]
    graph.remove_edges_from(list(graph.in_edges(inputs)))
    return graph, {"x": inputs, "y": outputs}


def by_local_rule(graph, groups, train, test, seed, epochs=None):
    topology = pcgraph.Topology.from_networkx(graph, groups, sensory=["x", "y"])
    net = pcgraph.Network(topology, seed=seed)
    pcgraph.Trainer(net, epochs=epochs).fit(train)
    return net, np.mean(net.classify(test.fields["input"]).numpy() == test.labels)


def by_backprop(like, train, test, seed):
    """Through the same mask and as many sweeps, with the same optimizer and number of updates."""
    settings, spans, random = like.topology.train, like.topology.spans, torch.manual_seed(seed)
    mask = torch.tensor(like.topology.mask().toarray()).float()
    weights = torch.randn(mask.shape) / (3 * mask.sum(0).clamp(min=1)).sqrt()
    weights, biases = weights.requires_grad_(), torch.zeros(len(mask), requires_grad=True)

    def answer(pixels):
        x, matrix = torch.zeros(len(pixels), len(mask)), weights * mask
        for _ in range(settings["settle"]):
            x = x.relu().index_copy(1, torch.tensor(spans["x"]), pixels) @ matrix + biases
        return x[:, spans["y"]]

    (x, y), (test_x, test_y) = (
        (torch.tensor(part.fields["input"]).float(), torch.tensor(part.labels))
        for part in (train, test)
    )
    epochs = (torch.randperm(len(x), generator=random) for _ in range(settings["epochs"]))
    batches = [batch for order in epochs for batch in order.split(settings["batch"])]
    adam = torch.optim.AdamW([weights, biases], weight_decay=settings["weight_decay"])
    cycle = torch.optim.lr_scheduler.OneCycleLR(adam, settings["lr"], len(batches), pct_start=0.15)
    for batch in batches:
        adam.zero_grad()
        (answer(x[batch]) - torch.eye(10)[y[batch]]).square().sum(1).mean().backward()
        adam.step()
        cycle.step()
    return (answer(test_x).argmax(1) == test_y).float().mean()


def main(path, seed=0, epochs=None):
    pixels, digits = load_digits(return_X_y=True)
    train, test = data.split(data.as_dataset((pixels / 16, digits)), seed=seed)
    graph, groups = wiring(path)
    net, accuracy = by_local_rule(graph, groups, train, test, seed, epochs)
    print(f"the commonest class: {np.bincount(test.labels).max() / len(test):.1%}")
    print(f"the wiring: {accuracy:.1%}")

    swaps = graph.number_of_edges()  # each cell keeps its numbers of inputs and of outputs
    rewired = nx.directed_edge_swap(graph.copy(), nswap=2 * swaps, max_tries=200 * swaps, seed=seed)
    print(f"rewired: {by_local_rule(rewired, groups, train, test, seed, epochs)[1]:.1%}")
    print(f"by backprop: {by_backprop(net, train, test, seed):.1%}")


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
