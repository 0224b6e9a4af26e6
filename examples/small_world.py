"""A small-world graph becomes the hidden pool of a digit classifier."""

import networkx

import pcgraph
from pcgraph import data

NEURONS = 400

graph = networkx.watts_strogatz_graph(NEURONS, k=8, p=0.1, seed=0)
topology = (
    pcgraph.Builder()
    .sensory("image", (28, 28))
    .sensory("label", 10)
    .neurons("pool", NEURONS)
    .connect("image", "pool", "label")
    .recurrent("pool", mask=networkx.to_scipy_sparse_array(graph), init=0.01)
    .build()
)
print(f"{topology.connection_count(topology.edge('pool', 'pool')):,} connections in the pool")

train, test = data.load()
network = pcgraph.Network(topology, seed=0)
pcgraph.Trainer(network, epochs=2).fit(train)
right = network.classify(test.fields["input"]) == test.fields["label"]
print(f"accuracy {float(right.sum()) / len(test):.1%}")
