"""Muon's update, against the same polynomial applied to singular values by NumPy."""

import copy

import numpy as np
import pytest
import torch

from pcgraph import Network, Trainer, parse

TEXT = """
sensory x[4, 4, 2], y[3]
neurons image[4, 4, 3], tall[60], pruned[5] (activation=tanh)
x -> image (connect=conv)
image -> tall
tall -> pruned (density=0.5)
pruned -> y
"""
BY_MUON = {("x", "image"), ("image", "tall")}
RATES = {"lr": 0.01, "weight_decay": 0.2, "momentum": 0.8}


def orthogonalised(update):
    matrix = update.reshape(len(update), -1)
    left, values, right = np.linalg.svd(matrix / np.linalg.norm(matrix), full_matrices=False)
    for _ in range(4):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return (left * values @ right).reshape(update.shape) * 0.2 * max(matrix.shape) ** 0.5


def batch(seed):
    random = np.random.default_rng(seed)
    return {"x": random.random((64, 4, 4, 2)), "y": random.random((64, 3))}


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 1e-4)])
def test_whole_edges_into_latent_groups_are_orthogonalised(dtype, tolerance):
    net = Network(parse(TEXT), dtype=dtype)
    trainer, means = Trainer(net, rule="backprop", optimizer="muon", **RATES), {}
    for seed in range(2):
        twin = copy.deepcopy(net)
        Trainer(twin, rule="backprop").gradients(batch(seed))
        trainer.step(batch(seed))
        for edge in (e for e in net.predictors if (e.source, e.target) in BY_MUON):
            old = twin.predictors[edge].weight
            gradient = old.grad.double().numpy()
            means[edge] = 0.8 * means.get(edge, 0) + 0.2 * gradient
            step = orthogonalised(0.2 * gradient + 0.8 * means[edge])
            expected = old.detach().numpy() * (1 - 0.01 * 0.2) - 0.01 * step
            found = net.predictors[edge].weight.detach()
            np.testing.assert_allclose(found, expected, atol=tolerance)
    assert len(means) == 2


def test_all_other_parameters_follow_adamw():
    nets = {name: Network(parse(TEXT), dtype=torch.float64) for name in ("muon", "adamw")}
    for name, net in nets.items():
        Trainer(net, rule="backprop", optimizer=name, **RATES).step(batch(0))
    for ends in (("tall", "pruned"), ("pruned", "y")):
        torch.testing.assert_close(*(net.get_weight(*ends) for net in nets.values()))
