import math

import pytest
import torch

from pcgraph import DivergenceError, ModelFileError, Network, Trainer, UsageError, parse
from tests.engine.by_autograd import random_values

CHAIN = "sensory x[6], y[3]\nlayers h[8] * 2\nx -> h -> y\n"
ASSEMBLY = "sensory x[6], y[3]\nneurons p[30]\nassembly x, y, p (density=0.2)\n"


def setting(text, backend="auto", **keywords):
    net = Network(parse(text), backend=backend)
    return net, Trainer(net, **keywords), random_values(net.topology, 8, names=["x", "y"])


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_a_divergence_stops_before_the_weights():
    net, learner, batch = setting(CHAIN, steps=60, step_size=500)
    before = net.tensors()
    with pytest.raises(
        DivergenceError, match=r"group 'h\.\d' .* step \d+.* lower step_size \(now 500\)"
    ):
        learner.step(batch)
    assert_same(net.tensors(), before)
    assert Trainer(net).step(batch).energy.isfinite().all()


@pytest.mark.parametrize("rule", ["il", "cpc", "zil"])
def test_weights_stay_finite_under_a_huge_rate(rule):
    net, learner, batch = setting(CHAIN, rule=rule, optimizer="sgd", lr=1e9)
    with pytest.raises(DivergenceError, match=r"lr \(now 1e\+09\)"):
        [learner.step(batch) for _ in range(50)]
    assert all(tensor.isfinite().all() for tensor in net.tensors().values())


@pytest.mark.parametrize("rule", ["il", "cpc"])
def test_a_rising_energy_lowers_the_step_and_says_so(rule, caplog):
    _, learner, batch = setting(CHAIN, rule=rule, steps=12, step_size=3, least_step_size=0.01)
    energies = sum(learner.step(batch, trace=True).trace.values())
    assert learner.step_size < 2
    assert energies[-1] < 4 * energies[0]
    assert f"step_size is lowered from 3 to {learner.step_size:.3g}" in caplog.text


@pytest.mark.parametrize("backend", ["dense", "sparse"])
def test_pruned_weights_stay_zero_and_frozen_ones_stay_put(backend):
    net, learner, batch = setting(ASSEMBLY + "tune x -> p (lr_scale=0)", backend, lr=0.1)
    pool, frozen = net.get_weight("p", "p"), net.get_weight("x", "p")
    for _ in range(3):
        learner.step(batch)
    assert_same(net.get_weight("p", "p") != 0, pool != 0)
    assert not net.get_weight("p", "p").equal(pool)
    assert_same(net.get_weight("x", "p"), frozen)


def test_the_sweep_does_not_see_the_label():
    _, learner, batch = setting(ASSEMBLY, steps=0, lr=0)
    first, second = learner.step(batch), learner.step({**batch, "y": -batch["y"]})
    assert_same(first.values["p"], second.values["p"])
    assert_same(first.first_guess("y"), second.first_guess("y"))


def test_the_schedule_ticks_once_a_batch():
    _, learner, batch = setting(CHAIN, rule="cpc", steps=5, schedule="cosine", lr=0.01)
    learner.begin(4)
    for done in range(4):
        assert learner.lr == pytest.approx(0.01 * math.cos(math.pi * done / 8) ** 2)
        learner.step(batch)


def test_a_trace_changes_no_update_and_measures_it():
    (net, learner, batch), (twin, other, _) = setting(CHAIN), setting(CHAIN)
    before = net.get_weight("h.2", "y")
    result = learner.step(batch, trace=True)
    other.step(batch)
    torch.testing.assert_close(net.tensors(), twin.tensors())
    assert result.update_sizes["h.2 -> y:forward"] == pytest.approx(
        net.get_weight("h.2", "y").dist(before).item()
    )
    assert sum(result.trace.values())[-1] == pytest.approx(result.energy.mean().item())


def test_tensors_and_state_carry_a_run_on_bit_for_bit():
    net, learner, batch = setting(ASSEMBLY)
    learner.begin(6)
    learner.step(batch)
    twin = Network(net.topology, stored=net.tensors())
    other = Trainer(twin)
    other.load_state(learner.state())
    for each in (learner, other, learner, other):
        each.step(batch)
    assert_same(twin.tensors(), net.tensors())


def test_adding_an_edge_changes_no_other():
    small, large = (Network(parse(CHAIN + more), seed=3) for more in ("", "x -> h.2"))
    assert_same(small.get_weight("h.1", "h.2"), large.get_weight("h.1", "h.2"))


@pytest.mark.parametrize("keys", [[5, 3], [0, 900], [-1]])
def test_a_stored_mask_must_fit(keys):
    net = Network(parse(ASSEMBLY))
    with pytest.raises(ModelFileError, match="bad mask for 'p -> p:forward'"):
        Network(net.topology, stored={**net.tensors(), "mask/p -> p:forward": torch.tensor(keys)})


@pytest.mark.parametrize(
    ("more", "message"),
    [("h.2 -> h.1", r"h\.1 -> h\.2 -> h\.1"), ("x -> y (error=side)", "'y' has forward and side")],
)
def test_zil_refuses_by_name(more, message):
    with pytest.raises(UsageError, match=message):
        setting(CHAIN + more, rule="zil")


def test_a_network_too_large_for_memory_is_refused_with_its_estimate():
    with pytest.raises(UsageError, match=r"needs about [\d,.]+ GB"):
        Network(parse("sensory x[2000000], y[2000000]\nx -> y"))


def test_jitter_near_zero_energy_is_no_rise():
    _, learner, batch = setting(
        "sensory x[30], y[3]\nx -> y", rule="cpc", steps=300, lr=0.002, optimizer="adam"
    )
    energies = [learner.step(batch).energy.mean() for _ in range(12)]
    assert min(energies) < 1e-4
    assert learner.step_size == learner.settings.step_size


def test_a_traced_step_still_learns_after_a_failure_was_diagnosed():
    net, learner, batch = setting(CHAIN, step_size=0.1)
    before = net.get_weight("h.2", "y")
    with pytest.raises(DivergenceError):
        learner.step({**batch, "x": batch["x"] * 1e20})
    assert_same(net.get_weight("h.2", "y"), before)
    learner.step(batch, trace=True)
    assert not net.get_weight("h.2", "y").equal(before)
