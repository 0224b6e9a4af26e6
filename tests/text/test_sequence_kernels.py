"""The plan's own embedding, pointwise, attention and layer norm, against autograd in float64."""

import pytest
import torch

from pcgraph import Network, Trainer, parse, register_module
from pcgraph.model.modules import MODULES
from pcgraph.plan.runners.native import sequences
from pcgraph.plan.runners.processor import this_processor

NET = """
    sensory x[{positions}, 5], y[{positions}, 5]
    neurons e[{positions}, 6], read[{positions}, {width}] (activation=tanh)
    x -> e (connect={kind}embedding)
    e -> read (connect={kind}attention, heads=2, causal={causal}{norm})
    read -> y (connect={kind}pointwise{norm})
    error forward of y (loss=cross_entropy)
"""


def _with_layer_norm(name):
    def factory(sources, target, **options):
        norm = torch.nn.LayerNorm(sources[0][-1], elementwise_affine=False)
        return torch.nn.Sequential(
            *[norm] * (name != "embedding"), MODULES[name](sources, target, **options)
        )

    return factory


for name in ("embedding", "attention", "pointwise"):
    register_module(f"plain_{name}", _with_layer_norm(name))


def gradients(net, given):
    Trainer(net, steps=3, step_size=0.1).gradients(given)
    return [weight.grad.double().cpu() for weight in net.parameters() if weight.numel()]


def both(batch, dtype, device="cpu", **sizes):
    plain = Network(parse(NET.format(kind="plain_", norm="", **sizes)), dtype=torch.float64)
    net = Network(
        parse(NET.format(kind="", norm=", norm=layer", **sizes)), dtype=dtype, device=device
    )
    for own, other in zip(net.parameters(), plain.parameters(), strict=True):
        own.data.copy_(other)
    random = torch.Generator().manual_seed(0)
    x, y = torch.eye(5)[torch.randint(5, (2, batch, sizes["positions"]), generator=random)]
    return gradients(net, {"x": x, "y": y}), gradients(plain, {"x": x, "y": y})


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("causal", ["true", "false"])
def test_in_pytorch(causal, device):
    found, expected = both(3, torch.float64, device, positions=4, width=6, causal=causal)
    torch.testing.assert_close(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.skipif(not this_processor().lanes, reason="there are no generated kernels")
@pytest.mark.parametrize(
    ("batch", "positions", "width", "causal", "threads"),
    [
        (5, 1, 6, "true", 1),
        (21, 11, 6, "false", 3),
        (70, 19, 6, "true", 2),
        (7, 260, 40, "true", 2),
    ],
)
def test_in_generated_kernels(batch, positions, width, causal, threads, monkeypatch, request):
    before = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(before))
    torch.set_num_threads(threads)
    left = []
    decide = sequences.left_to_torch
    monkeypatch.setattr(sequences, "left_to_torch", lambda *a: left.append(decide(*a)) or left[-1])
    found, expected = both(batch, torch.float32, positions=positions, width=width, causal=causal)
    assert left
    assert not any(left)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=2e-5)
