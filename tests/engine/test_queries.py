import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pcgraph import DivergenceError, Network, UsageError, parse
from pcgraph.solvers.inference import infer
from pcgraph.strategies import topologies
from tests.engine.by_autograd import Reference, random_values, with_random_biases

BIDIRECTIONAL = "sensory x[6], y[3]\nlayers h[5] * 2 (activation={})\nbidirectional x -> h -> y"


def circuit_of(text, dtype=torch.float64):
    return with_random_biases(Network(parse(text), dtype=dtype))


def linear_equilibrium(reference, x, free):
    """The minimum of a quadratic energy, by one Newton step for each sample."""
    sizes = [value.shape[1] for value in x.values()]

    def energy(row):
        return reference.energy(dict(zip(x, row[None].split(sizes, 1), strict=True))).sum()

    rows = torch.cat(list(x.values()), 1)
    for row, movable in zip(rows, torch.cat(free, 1), strict=True):
        hessian = torch.autograd.functional.hessian(energy, row)[movable][:, movable]
        row[movable] -= torch.linalg.solve(
            hessian, torch.autograd.functional.jacobian(energy, row)[movable]
        )
    return dict(zip(x, rows.split(sizes, 1), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        BIDIRECTIONAL.format("identity") + "\nerror backward (precision=0.5)",
        BIDIRECTIONAL.format("identity") + "\nerror backward (precision=0.01)",
        "sensory x[6], y[3]\nneurons h[4] (activation=identity, prior=learned)\nh -> x\nh -> y",
    ],
)
@pytest.mark.parametrize("start", ["sweep", "zeros", "random"])
def test_default_solver_reaches_the_closed_form(text, start):
    net = circuit_of(text)
    x = random_values(net.topology, 4)
    known = torch.arange(6) < torch.tensor([[6], [5], [4], [4]])

    result = infer(
        net, {"x": x["x"]}, known={"x": known}, start=start, tolerance=1e-14, steps=20000
    )

    free = [
        ~known if name == "x" else torch.ones_like(v, dtype=torch.bool) for name, v in x.items()
    ]
    expected = linear_equilibrium(Reference(net), x, free)
    torch.testing.assert_close(result.values, expected, rtol=1e-3, atol=1e-3)
    assert result.converged.all()
    assert result.steps < 20000


@settings(max_examples=25)
@given(topologies(), st.sampled_from(["sweep", "random"]), st.sampled_from(["cg", "gd"]))
def test_a_sample_is_the_same_alone_and_in_a_batch(topology, start, solver):
    net = with_random_biases(Network(topology, dtype=torch.float64))
    x = random_values(topology, 4, names=["x"])["x"]
    known = x > -0.5

    def ask(rows):
        options = {"start": start, "solver": solver, "tolerance": 1e-3}
        return infer(net, {"x": x[rows]}, known={"x": known[rows]}, **options)

    together, alone = ask(slice(None)), ask(slice(2, 3))
    torch.testing.assert_close(alone.prediction("y")[0], together.prediction("y")[2])
    assert alone.converged[0] == together.converged[2]


def test_default_solver_never_raises_the_energy_even_from_a_huge_step():
    net = circuit_of(BIDIRECTIONAL.format("relu") + "\nerror backward (precision=1)", torch.float32)
    x = random_values(net.topology, 8, names=["x"])
    result = infer(net, x, step_size=1e4, trace=True)
    energies = sum(result.trace.values())
    assert len(energies) == result.steps + 1
    assert (energies.diff() <= 1e-6).all()
    assert energies[-1] < 0.9 * energies[0]


def test_a_sweep_is_the_forward_pass_and_needs_no_step():
    net = circuit_of("sensory x[4], y[2]\nlayers h[5] * 2\nx -> h -> y\nx -> y\nresidual h")
    x, reference = random_values(net.topology, 3, names=["x"]), Reference(net)
    result = infer(net, x)
    for name in ("h.1", "h.2", "y"):
        x[name] = reference.mu(x, name, "forward").detach()
    torch.testing.assert_close(result.prediction("y"), x["y"])
    assert result.steps == 0
    assert result.converged.all()


def test_a_sweep_in_an_assembly_sets_free_groups_first_and_unknown_entries_last():
    net = circuit_of("sensory x[4], y[2]\nneurons p[3] (activation=tanh)\nassembly x, y, p")
    x, known = random_values(net.topology, 3)["x"], torch.tensor([True, True, False, False])
    values = infer(net, {"x": x}, known={"x": known}, steps=0).values

    def mu(target, **sources):
        parts = (f @ net.get_weight(source, target).T for source, f in sources.items())
        return sum(parts) + net.get_bias(target)

    cue = x * known
    p = mu("p", x=cue)
    y = mu("y", x=cue, p=p.tanh())
    torch.testing.assert_close(
        values, {"x": x.where(known, mu("x", x=cue, p=p.tanh(), y=y)), "y": y, "p": p}
    )


def test_the_read_out_weighs_errors_by_precision_and_a_query_changes_nothing():
    net = circuit_of(BIDIRECTIONAL.format("tanh"))
    before, x = net.tensors(), random_values(net.topology, 2)
    result = infer(net, x, precision={"backward": 3.0})
    up, down = (Reference(net).mu(x, "h.1", error).detach() for error in ("forward", "backward"))
    torch.testing.assert_close(result.prediction("h.1"), (up + 3 * down) / 4)
    torch.testing.assert_close(result.energy, Reference(net, {"backward": 3.0}).energy(x).detach())
    torch.testing.assert_close(net.tensors(), before, rtol=0, atol=0)


def test_results_outlive_the_next_query_and_copies_have_their_own_weights():
    net = circuit_of("sensory x[2], y[1]\nx -> y (scale=2)", torch.float32)
    net.set_bias("y", [0.0])
    net.set_weight("x", "y", [[1.0, 2.0]])
    x = {"x": np.ones((1, 2))}
    first, twin = infer(net, x), copy.deepcopy(net)
    twin.set_weight("x", "y", [[0.0, 1.0]])
    answers = [infer(twin, x), infer(net, {"x": [[0, 0]]}), first, infer(net.double(), x)]
    assert [answer.prediction("y").item() for answer in answers] == [2, 0, 6, 6]


def test_divergence_names_the_group_the_step_and_the_setting():
    net = circuit_of(BIDIRECTIONAL.format("relu"), torch.float32)
    x = random_values(net.topology, 2, names=["x", "y"])
    with pytest.raises(
        DivergenceError, match=r"group 'h\.\d' .* at step \d+; lower step_size \(now 100\)"
    ):
        infer(net, x, solver="gd", steps=200, step_size=100)


ONES = np.ones((2, 6))


@pytest.mark.parametrize(
    ("given_values", "options", "message"),
    [
        ({"z": ONES}, {}, "unknown group 'z'"),
        ({"x": ONES[0]}, {}, r"'x' must have shape \[batch, 6\], not \[6\]"),
        ({"x": ONES, "y": np.ones((3, 3))}, {}, "2 for 'x', 3 for 'y'"),
        ({"x": "six"}, {}, "'x' must be an array of numbers"),
        ({"x": ONES * np.nan}, {}, "'x' is given nan at sample 0, neuron 0"),
        ({"x": ONES}, {"known": {"x": ONES}}, "must be boolean"),
        ({"x": ONES}, {"known": {"x": ONES[:, :3] > 0}}, r"must have shape \[6\] or \[2, 6\]"),
        ({"x": ONES}, {"known": {"y": ONES > 0}}, "'y', which is given no values"),
        ({"x": ONES}, {"stepz": 3}, "did you mean 'steps'"),
        ({"x": ONES}, {"keep": 0.5}, "'keep' belongs to a task"),
        ({"x": ONES}, {"precision": {"backwards": 1}}, "did you mean 'backward'"),
        ({}, {}, "there are no samples"),
    ],
)
def test_mistakes_are_named(given_values, options, message):
    with pytest.raises(UsageError, match=message):
        infer(circuit_of(BIDIRECTIONAL.format("relu"), torch.float32), given_values, **options)
