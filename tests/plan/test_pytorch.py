"""PyTorch's runner joins calls and writes over memory. Neither may change a result."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pcgraph import Network, Trainer, parse
from pcgraph.plan import nodes
from pcgraph.plan.products import call
from pcgraph.plan.program import Loop, assemble
from pcgraph.plan.runners.pytorch import cpu
from pcgraph.plan.runners.pytorch.calls import Target
from pcgraph.plan.runners.pytorch.runner import TorchRunner
from tests.plan.watching import runner_for, running_on

SIZE = 1 << 16  # large enough for scratch memory


class Numpy:
    tanh, sqrt, absolute = np.tanh, np.sqrt, np.abs

    def if_less(left, right, then, otherwise):
        return np.where(left < right, then, otherwise)


def view(x):
    if isinstance(x, nodes.Node):
        return call(lambda x: x.view(x.shape), x, size=x.size, batched=x.batched)
    return x


FORMULAS = [
    lambda _, a, b, c: a + b,
    lambda _, a, b, c: a - b * c,
    lambda _, a, b, c: a * -0.5,
    lambda _, a, b, c: (a * -1.0) * -1.0,
    lambda _, a, b, c: a * 0.25 + b * 0.75,
    lambda m, a, b, c: a + b / (m.sqrt(c * c + 1.0)),
    lambda m, a, b, c: m.tanh(a),
    lambda m, a, b, c: m.if_less(a, 0.123, 1.0, 0.3) * b,
    lambda m, a, b, c: m.if_less(a, 0.123, b + c, b),
    lambda m, a, b, c: m.if_less(m.absolute(a), 2.123, a, b),
    lambda _, a, b, c: view(a),
]
places = st.integers(1, 6)
programs = st.lists(st.tuples(st.sampled_from(FORMULAS), places, places, places), max_size=8)


@pytest.mark.parametrize("on_host", [True, False])
@settings(max_examples=30)
@given(programs, places, places, st.integers(1, 4))
def test_any_loop_that_updates_stored_tensors(on_host, program, first, second, steps):
    random = np.random.default_rng(0)
    arrays = {"flag": random.normal(size=1), "u": random.normal(size=SIZE)}
    arrays |= {"v": random.normal(size=SIZE), "x": random.normal(size=(2, SIZE))}
    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    leaves = {name: nodes.stored(tensors[name]) for name in ("flag", "u", "v")}

    def step(maths, carry):
        values = [carry["u"], carry["v"]] * 2 + [carry["v"], carry["flag"]]
        for formula, *operands in program:
            values.append(formula(maths, *(values[-place] for place in operands)))
        following = {"flag": carry["flag"] * -1.0, "x": carry["x"] + values[-1] * carry["u"]}
        for name, value in (("u", values[-first]), ("v", values[-second])):
            following[name] = maths.if_less(0.0, carry["flag"], value - carry[name], carry[name])
            if maths is nodes and following[name] is not carry[name]:
                following[name].destination = leaves[name]
        return following

    loop = Loop(lambda carry: step(nodes, carry), leaves | {"x": nodes.given("x", SIZE)}, steps)
    stages = assemble({"x": loop.carry["x"]}, {leaves[n]: loop.carry[n] for n in "uv"}, loop)
    runner = TorchRunner(stages, Target(tensors["x"][:0], 2, False, on_host))
    found, expected, x = [], [], arrays["x"]
    for _ in range(2):
        for index, stage in enumerate(stages):
            reports = runner.run(index, loop.remaining if stage.repeats else 1, tensors)
        carry = arrays
        for _ in range(steps):
            carry = step(Numpy, carry)
        arrays = arrays | {name: carry[name] for name in "uv"}
        found.append(reports["x"])
        expected.append(carry["x"])
    for one, other in zip([*found, *tensors.values()], [*expected, *arrays.values()], strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-6, atol=1e-9)
    assert np.array_equal(tensors["x"], x)


def test_a_choice_on_the_bits_keeps_out_what_it_does_not_choose(monkeypatch):
    odd = torch.tensor([np.nan, np.inf, -np.inf, -0.0, 1e-40, 3.0]).repeat(2, 400)
    flags = torch.arange(odd.numel()).view_as(odd) % 7 < 3
    calls, where = [], cpu.where
    monkeypatch.setattr(cpu, "where", lambda *a, **k: calls.append(1) or where(*a, **k))
    with running_on("torch"):
        run = runner_for(nodes.where(*(nodes.given(key, 2400) for key in "fab")), 2)
        found = run(f=flags.float(), a=odd, b=odd.roll(1))
    assert calls
    assert found.numpy().tobytes() == np.where(flags, odd, odd.roll(1)).tobytes()


@pytest.mark.parametrize("optimizer", ["adam", "adamw"])
@pytest.mark.parametrize(("rule", "updates"), [("il", 1), ("cpc", 5)])
def test_adam_takes_one_call_a_weight(optimizer, rule, updates, monkeypatch):
    def weights():
        net = Network(parse("sensory x[4], y[3]\nx -> y"), dtype=torch.float64)
        trainer = Trainer(net, rule=rule, steps=5, optimizer=optimizer, weight_decay=0.1)
        for _ in range(3):
            trainer.step({"x": torch.eye(4)[:3], "y": torch.eye(3)})
        return net.tensors(), trainer.state()

    calls, fused = [], torch._fused_adam_
    monkeypatch.setattr(torch, "_fused_adam_", lambda *a, **k: calls.append(fused(*a, **k)))
    found = weights()
    assert len(calls) == 3 * 2 * updates
    monkeypatch.delattr(torch, "_fused_adam_")
    torch.testing.assert_close(found, weights(), rtol=1e-12, atol=1e-12)
