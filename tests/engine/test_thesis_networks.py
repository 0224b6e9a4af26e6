"""A carved graph equals the network built by hand, in states, energies and weight updates."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pcgraph import Network, Trainer, parse
from tests.engine import by_hand

GAMMA, ALPHA = 0.1, 0.05
activations = st.sampled_from(sorted(by_hand.ACTIVATIONS))
sizes = st.lists(st.integers(2, 7), min_size=3, max_size=6)
steps = st.integers(1, 9)
seeds = st.integers(0, 99)


def close(found, expected):
    np.testing.assert_allclose(found.numpy(), expected, rtol=1e-9, atol=1e-9)


def declare(sizes, activation):
    kinds = ["sensory", *["neurons"] * (len(sizes) - 2), "sensory"]
    return "".join(
        f"{kind} g{i}[{size}] (activation={activation}, bias=false)\n"
        for i, (kind, size) in enumerate(zip(kinds, sizes, strict=True))
    )


def chain(count):
    return " -> ".join(f"g{i}" for i in range(count))


def train(text, weights, x, y, rule, steps, start, seed=0):
    topology = parse(text + "\nerror forward (precision=1)")
    net = Network(topology, dtype=torch.float64, seed=seed)
    for (source, target), weight in weights.items():
        net.set_weight(f"g{source}", f"g{target}", weight)
    relaxing = {} if rule == "zil" else {"steps": steps, "step_size": GAMMA, "start": start}
    learner = Trainer(net, rule=rule, optimizer="sgd", lr=ALPHA, **relaxing)
    return net, learner.step({"g0": x, topology.label: y})


def carved_to_chain(count):
    pairs = [(i, j) for i in range(count) for j in range(count) if j != i + 1]
    members = ", ".join(f"g{i}" for i in range(count))
    return "\n".join([f"assembly {members}", *(f"prune g{i} -> g{j}" for i, j in pairs)])


@pytest.mark.parametrize("kind", ["chain", "carved", "bidirectional", "residual", "recurrent"])
@given(sizes, activations, st.sampled_from(["il", "cpc", "zil"]), steps, st.booleans(), seeds)
def test_layered_networks(kind, sizes, activation, rule, steps, sweep, seed):
    if kind in ("bidirectional", "recurrent") and rule == "zil":
        rule = "il"
    top = len(sizes) - 1
    pairs, lines = [(i, i + 1) for i in range(top)], [chain(top + 1)]
    if kind == "carved":
        lines = [carved_to_chain(top + 1)]
    elif kind == "bidirectional":
        pairs += [(j, i) for i, j in pairs]
        lines = [f"bidirectional {lines[0]}", "error backward (precision=1)"]
    elif kind == "residual":
        sizes = [sizes[0], *[sizes[1]] * (top - 1), sizes[-1]]
        lines += [f"residual g{i} -> g{i + 1}" for i in range(1, top - 1)]
    elif kind == "recurrent":
        pairs += [(i, i) for i in range(1, top)]
        lines += [f"recurrent g{i}" for i in range(1, top)]
    random = np.random.default_rng(seed)
    w = {(i, j): random.normal(0, 0.4, (sizes[j], sizes[i])) for i, j in pairs}
    for i in range(1, top) if kind == "recurrent" else ():
        np.fill_diagonal(w[i, i], 0)
    x = {i: random.normal(size=(3, size)) * (i in (0, top)) for i, size in enumerate(sizes)}

    text = declare(sizes, activation) + "\n".join(lines)
    net, result = train(text, w, x[0], x[top], rule, steps, "sweep" if sweep else "zeros")

    model = by_hand.Bidirectional if kind == "bidirectional" else by_hand.Layered
    expected = model(w, activation, residual=kind == "residual", recurrent=kind == "recurrent")
    if rule == "zil":
        by_hand.backpropagate(expected, x, ALPHA)
    else:
        if sweep:
            expected.sweep(x)
        close(result.energy, by_hand.learn(expected, x, rule, steps, GAMMA, ALPHA))
    for i, values in x.items():
        close(result.values[f"g{i}"], values)
    for (source, target), weight in expected.w.items():
        close(net.get_weight(f"g{source}", f"g{target}"), weight)


@given(sizes, activations, st.sampled_from(["il", "cpc"]), steps, st.sampled_from([1, 0.6]), seeds)
def test_masked_assembly(sizes, activation, rule, steps, density, seed):
    names = [f"g{i}" for i in range(len(sizes))]
    options = f" (density={density})" if density < 1 else ""
    text = declare(sizes, activation) + f"assembly {', '.join(names)}{options}"
    topology = parse(text)
    ends = np.cumsum([0, *sizes])
    spans = [slice(*ends[i : i + 2]) for i in range(len(sizes))]
    random = np.random.default_rng(seed)
    theta = random.normal(0, 0.2, (ends[-1], ends[-1]))
    free = np.repeat([0, *[1] * (len(sizes) - 2), 0], sizes)
    x = {0: random.normal(size=(4, ends[-1])) * (1 - free)}
    pairs = [(i, j) for i in range(len(sizes)) for j in range(len(sizes))]

    blocks = {(i, j): theta[spans[j], spans[i]] for i, j in pairs}
    net, result = train(
        text, blocks, x[0][:, spans[0]], x[0][:, spans[-1]], rule, steps, "zeros", seed
    )

    expected = by_hand.Assembly(theta, topology.mask(seed=seed).toarray().T, free, activation)
    close(result.energy, by_hand.learn(expected, x, rule, steps, GAMMA, ALPHA))
    close(torch.cat([result.values[name] for name in names], 1), x[0])
    for i, j in pairs:
        close(net.get_weight(names[i], names[j]), expected.w[0, 0][spans[j], spans[i]])
