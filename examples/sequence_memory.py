"""Temporal predictive coding: store 20 frames, each predicted from the last, and replay them."""

import numpy as np
import torch

import pcgraph

topology = pcgraph.parse("""
    sensory before[28, 28], after[28, 28]
    neurons state[128] (activation=tanh)
    before -> state -> after
    train (steps=4, lr=3e-3, weight_decay=0)
""")
images = pcgraph.data.load()[0].take(np.arange(20))
frames = torch.tensor(images.fields["input"]) / 255

net = pcgraph.Network(topology)
trainer = pcgraph.Trainer(net)
trainer.begin(400)
for _ in range(400):
    trainer.step({"before": frames[:-1], "after": frames[1:]})

# Only the first frame is given. Each later one is recalled from the recalled one before it.
replay = [frames[:1]]
while len(replay) < len(frames):
    replay.append(net.infer({"before": replay[-1]}).prediction("after"))
errors = (torch.cat(replay) - frames).square().mean(dim=(1, 2))
print(f"replayed {len(frames)} frames; the worst has a mean squared error of {errors.max():.1e}")
