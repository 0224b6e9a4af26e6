"""On graphs of any shape, the hand-written gradients equal autograd of the energy."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pcgraph import Network, Trainer, parse
from pcgraph.solvers.inference import infer
from pcgraph.strategies import topologies
from tests.engine.by_autograd import Reference, random_values, with_random_biases

EXACT = {"rtol": 1e-9, "atol": 1e-9}


def circuit_of(topology):
    return with_random_biases(Network(topology, dtype=torch.float64))


def assert_values(result, expected):
    for name, value in expected.items():
        torch.testing.assert_close(result.values[name].flatten(1), value, **EXACT)


@given(topologies(), st.integers(0, 7), st.integers(0, 99))
def test_descent_with_any_neuron_clamped(topology, steps, seed):
    net = circuit_of(topology)
    x = random_values(topology, 3, seed)
    known = {name: mask > 0.3 for name, mask in random_values(topology, 3, seed + 100).items()}
    hidden = {name: x[name].where(known[name], torch.nan) for name in x}

    result = infer(net, hidden, known=known, start=x, solver="gd", steps=steps, step_size=0.1)

    reference = Reference(net)
    for _ in range(steps):
        x = reference.moved(x, {name: ~mask for name, mask in known.items()}, 0.1)
    assert_values(result, x)
    torch.testing.assert_close(result.energy, reference.energy(x).detach(), **EXACT)


@given(
    topologies(),
    st.sampled_from(["il", "cpc"]),
    st.integers(1, 6),
    st.sampled_from(["sgd", "adam", "adamw"]),
    st.sampled_from([0.0, 0.5]),
)
def test_updates_equal_autograd_and_torch_optimizers(topology, rule, steps, optimizer, momentum):
    net = circuit_of(topology)
    reference = Reference(net)
    settings = {"lr": 0.01, "weight_decay": 0.1, "momentum": 0.8, "optimizer": optimizer}
    adaptive = {} if optimizer == "sgd" else {"eps": 1e-4}
    relaxing = {"steps": steps, "step_size": 0.1, "start": "zeros", "state_momentum": momentum}
    learner = Trainer(net, rule=rule, **settings, **adaptive, **relaxing)

    def share(edge):
        return 1 if edge.lr_scale is None else edge.lr_scale

    groups = [
        {"params": [weight], "lr": 0.01 * share(edge), "weight_decay": 0.1}
        for edge, weight in reference.weights.items()
    ] + [{"params": list(reference.biases.values()), "lr": 0.01, "weight_decay": 0.0}]
    if optimizer == "sgd":
        theirs = torch.optim.SGD(groups, momentum=0.8)
    else:
        kind = torch.optim.Adam if optimizer == "adam" else torch.optim.AdamW
        theirs = kind(groups, betas=(0.8, 0.999), eps=1e-4)

    def update(x):
        theirs.zero_grad()
        (reference.energy(x).mean() + sum(0 * p.sum() for p in reference.parameters())).backward()
        theirs.step()

    for seed in range(2):
        batch = random_values(topology, 3, seed, ["x", "y"])
        learner.step(batch)
        x = {name: 0 * value for name, value in random_values(topology, 3).items()} | batch
        free, last = {name: name not in batch for name in x}, x
        for _ in range(steps):
            moved = reference.moved(x, free, 0.1)
            if rule == "cpc":
                update(x)
            x, last = {name: moved[name] + momentum * (x[name] - last[name]) for name in x}, x
        if rule == "il":
            update(x)
    reference.assert_weights_of(net, **EXACT)


@st.composite
def acyclic_graphs(draw):
    """A chain with skips, some of them residual, and a precision for each group."""
    count = draw(st.integers(3, 7))
    activations = st.sampled_from(["relu", "tanh", "gelu", "sigmoid"])
    lines = ["sensory g0[3]"]
    lines += [f"neurons g{i}[4] (activation={draw(activations)})" for i in range(1, count - 1)]
    lines += [f"sensory g{count - 1}[4]"]
    for target in range(1, count):
        lines += [f"g{target - 1} -> g{target}"]
        lines += [f"g{source} -> g{target}" for source in range(target - 1) if draw(st.booleans())]
        lines += [f"residual g{i} -> g{target}" for i in range(1, target) if draw(st.booleans())]
        lines += [f"error forward of g{target} (precision={draw(st.sampled_from([0.5, 1, 3]))})"]
    return parse("\n".join(lines))


@given(acyclic_graphs())
def test_zil_equals_backpropagation(topology):
    net = circuit_of(topology)
    reference = Reference(net)
    batch = random_values(topology, 5, names=["g0", topology.label])

    Trainer(net, rule="zil", optimizer="sgd", lr=0.1).step(batch)

    x = {"g0": batch["g0"]}
    for name in list(topology.groups)[1:]:
        x[name] = reference.mu(x, name, "forward")
    precision = reference.precisions[topology.label, "forward"]
    loss = precision / 2 * ((x[topology.label] - batch[topology.label]) ** 2).sum(1).mean()
    loss.backward()
    torch.optim.SGD(reference.parameters(), lr=0.1).step()
    reference.assert_weights_of(net, **EXACT)


@pytest.mark.parametrize("mask", ["none", "whole", "shared", "each"])
@given(st.integers(30, 60), st.integers(2, 5), st.integers(12, 30), st.booleans())
def test_a_large_target_folded_into_its_source(mask, targets, sources, steps, beside_a_clamp):
    topology = parse(f"""
        sensory x[3], y[{targets}]
        neurons h[{sources}] (activation=tanh, prior=normal)
        h -> y (scale=0.7)
        {"x -> y" if beside_a_clamp else "x -> h"}
        error forward of y (precision=1.5)
    """)
    net, x = circuit_of(topology), random_values(topology, 4)
    known = {
        "none": torch.zeros(targets, dtype=torch.bool),
        "whole": torch.ones(targets, dtype=torch.bool),
        "shared": x["y"][0] > 0,
        "each": x["y"] > 0,
    }[mask]
    clamped = {"x": x["x"]} if mask == "none" else {"x": x["x"], "y": x["y"]}
    masks = {"y": known} if mask in ("shared", "each") else None

    result = infer(net, clamped, known=masks, start=x, solver="gd", steps=steps, step_size=0.1)

    reference = Reference(net)
    for _ in range(steps):
        x = reference.moved(x, {"x": 0, "h": 1, "y": ~known}, 0.1)
    assert_values(result, x)
