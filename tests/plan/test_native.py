"""When kernels are generated, where they are kept, and what happens if they cannot run."""

import ctypes
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from time import thread_time

import pytest
import torch
from numpy.random import _generator

from pcgraph.plan import ops, runners
from pcgraph.plan.nodes import given, sample_weight, stored, sum_samples, tanh
from pcgraph.plan.products import outer, product
from pcgraph.plan.runners.native import (
    calls,
    compiler,
    convolution,
    crowding,
    elementwise,
    openmp,
    sequences,
    tape,
)
from tests.plan.watching import needs_native, runner_for, running_on, threads

pytestmark = needs_native
needs_posix = pytest.mark.skipif(os.name != "posix", reason="this is not Linux or macOS")
ROOT = Path(__file__).parents[2]
X = torch.linspace(-2, 2, 12).view(3, 4)

FIRST_QUERY = """
import os, sys, pcgraph, torch

def energy(net):
    return net.infer({"x": [[1, 2, 3]], "y": [[1, 0]]}).energy.item()

topology = pcgraph.parse("sensory x[3], y[2]\\nneurons h[4]\\nx -> h -> y")
pcgraph.Network(topology, products="bfloat16").save("model.safetensors")
energy(pcgraph.Network(topology, dtype=torch.float64))
os.environ["PCGRAPH_KERNELS"] = "torch"
energy(pcgraph.Network.load("model.safetensors"))
assert "llvmlite" not in sys.modules

os.environ["PCGRAPH_KERNELS"] = "auto"
from pcgraph.plan.runners.native import compiler
made, compile = [], compiler._compile
compiler._compile = lambda *args: made.append(1) or compile(*args)
print(energy(pcgraph.Network(topology)).hex(), len(made))
"""


def test_llvmlite_waits_for_a_kernel_and_the_next_process_compiles_none(tmp_path):
    environment = os.environ | {"PCGRAPH_CACHE": str(tmp_path), "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", FIRST_QUERY]
    first, second = (
        subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()
        for _ in range(2)
    )
    assert int(first[1]) == len(list((tmp_path / "kernels").iterdir())) > 0
    assert second == [first[0], "0"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path, _: path.write_bytes(path.read_bytes()[:-1]),
        lambda path, _: path.write_bytes(b""),
        lambda path, _: path.with_name("other").replace(path),
        pytest.param(lambda path, _: path.chmod(0o660), marks=needs_posix),
        pytest.param(lambda _, patch: patch.setattr(os, "getuid", lambda: -1), marks=needs_posix),
    ],
)
def test_code_that_is_damaged_or_not_our_own_is_not_loaded(spoil, tmp_path, monkeypatch):
    monkeypatch.setenv("PCGRAPH_CACHE", str(tmp_path))
    for name in ("kernel", "other"):
        compiler._save(name, b"code")
    assert compiler._read("kernel") == b"code"
    spoil(tmp_path / "kernels" / "kernel", monkeypatch)
    assert compiler._read("kernel") is None


def test_a_cache_that_cannot_be_written_does_no_harm(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PCGRAPH_CACHE", str(tmp_path / "file"))
    node, expected = given("x", 4), X
    for _ in range(7):  # a formula that no other test has compiled
        node, expected = tanh(node), expected.tanh()
    with running_on("native"):
        torch.testing.assert_close(runner_for(node, 3)(x=X), expected)


@pytest.mark.parametrize("fault", ["no llvmlite", "no OpenMP", "wrong numbers"])
def test_pytorch_takes_over_with_one_notice(fault, monkeypatch, caplog):
    monkeypatch.setattr(runners, "_native_runner", cache(runners._native_runner.__wrapped__))
    if fault == "no llvmlite":
        monkeypatch.setitem(sys.modules, "pcgraph.plan.runners.native.runner", None)
    elif fault == "no OpenMP":
        library = ctypes.CDLL(_generator.__file__)  # any library without it
        monkeypatch.setattr(tape, "openmp", lambda: openmp.interface(library))
    else:
        monkeypatch.setattr(tape.Tape, "play", lambda *_: None)
        monkeypatch.setattr("pcgraph.plan.runners.native.runner.aligned", torch.ones)
    with running_on("torch"), monkeypatch.context() as patch:
        patch.setenv("PCGRAPH_KERNELS", "auto")
        for _ in range(2):
            torch.testing.assert_close(runner_for(tanh(given("x", 4)), 3)(x=X), X.tanh())
    [notice] = caplog.messages
    assert "PyTorch's slower kernels" in notice
    assert "\n" not in notice


def test_every_operation_has_a_native_form():
    table = [op for op in vars(ops).values() if isinstance(op, ops.Op)]
    assert {op for op in table if op.kind is not ops.Kind.LEAF} == {
        *calls.FORMS,
        *convolution.FORMS,
        *elementwise.FORMS,
        *sequences.FORMS,
        *sequences.FORMS,
    }


def test_fewer_threads_give_the_same_bits(monkeypatch):
    random = torch.Generator().manual_seed(0)
    x, weight = torch.randn(200, 300, generator=random), torch.randn(90, 300, generator=random)
    y = tanh(product(stored(weight), (90, 300), rows := given("x", 300)))
    y = product(outer(y * sample_weight(), rows), (90, 300), rows) + sum_samples(y, 90)
    found, asked = [], []
    with running_on("native"), threads(3):
        run = runner_for(y, 200)
        for count in (1, 2, 3):
            monkeypatch.setattr(tape.crowding, "threads", lambda n, k=count: asked.append(n) or k)
            found.append(run(x=x))
    assert asked == [3, 3, 3]
    assert all(torch.equal(found[0], other) for other in found[1:])


def test_threads_give_way_while_the_cores_are_taken_and_come_back(monkeypatch):
    clock = {"run": 0.0, "waited": 0.0}
    monkeypatch.setattr(crowding, "monotonic", lambda: sum(clock.values()))
    monkeypatch.setattr(crowding, "_seconds_run_and_waited", lambda: tuple(clock.values()))
    policy = crowding.Crowding()

    def four_seconds(waiting):
        for _ in range(400):
            clock["run"] += 0.01 * (1 - waiting)
            clock["waited"] += 0.01 * waiting
            yield policy.threads(4)

    assert set(four_seconds(0.05)) == {4}
    assert set(list(four_seconds(0.5))[20:]) == {1}
    assert set(list(four_seconds(0.0))[20:]) == {4}


@needs_posix
@pytest.mark.skipif(not Path("/proc/thread-self/schedstat").exists(), reason="no schedstat here")
def test_the_system_tells_how_long_a_thread_ran():
    assert crowding._seconds_run_and_waited()[0] == pytest.approx(thread_time(), abs=0.05)
