"""The level below `fit` and `classify`: one batch, one relaxation, and the weights."""

import torch

import pcgraph

topology = pcgraph.parse("""
    sensory x[2], y[1]
    neurons h[16] (activation=tanh)
    x -> h -> y (init=1)
""")
net = pcgraph.Network(topology, seed=0)
x = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])
y = torch.tensor([[0.0], [1], [1], [0]])

trainer = pcgraph.Trainer(net, rule="cpc", steps=8, step_size=0.1, optimizer="adam", lr=0.01)
for _ in range(100):
    trainer.step({"x": x, "y": y})
print("x xor y:", net.infer({"x": x}).prediction("y").flatten().round(decimals=2))

# The same weights, run backwards: if the first input is 1 and the answer 1, what is the second?
asked = {"x": torch.tensor([[1.0, torch.nan]]), "y": torch.tensor([[1.0]])}
result = net.infer(asked, known={"x": torch.tensor([True, False])})
print("inferred input:", result.values["x"].round(decimals=2), "after", result.steps, "steps")
print("weights from x to h:", tuple(net.get_weight("x", "h").shape))
