"""Kernels for other processors and systems than this one, and the way to the threads."""

import ctypes
import inspect
import os
import re
import sys
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from pcgraph.plan import runners
from pcgraph.plan.nodes import given, sample_weight, stored, sum_samples, tanh
from pcgraph.plan.products import outer, product
from pcgraph.plan.runners.native import compiler, dense, elementwise, sparse, tape
from pcgraph.plan.runners.native.assembler import Kernel
from pcgraph.plan.runners.native.compiler import Target
from pcgraph.plan.runners.native.openmp import _staying_awake, openmp
from pcgraph.plan.runners.processor import Processor
from tests.plan.watching import needs_native, runner_for, running_on, threads

pytestmark = needs_native
NEON_FMA = r"fmla(\.4s\tv|\tv\d+\.4s)"


def assembly(target, kernel_function, lanes, *args, **options):
    kernel, machine = Kernel("kernel", lanes, on_arm=target.is_arm), target.machine()
    inspect.unwrap(kernel_function)(kernel, *args, **options)
    machine.emit_object = lambda module: machine.emit_assembly(module).encode()
    return compiler._compile(kernel, machine).decode()


@pytest.mark.parametrize(
    ("target", "lanes", "fma", "sums"),
    [
        (Target("aarch64-unknown-linux-gnu"), 4, NEON_FMA, 24),
        (Target("arm64-apple-darwin23"), 4, NEON_FMA, 24),
        (Target("x86_64-pc-windows-msvc-elf", "haswell"), 8, r"vfmadd\d+ps.*ymm", 12),
        (Target("x86_64-pc-windows-msvc-elf", "znver4"), 16, r"vfmadd\d+ps.*zmm", 24),
    ],
)
def test_a_product_keeps_its_sums_in_registers(target, lanes, fma, sums):
    width = Processor(lanes, has_bfloat16=False).widest_panel
    text = assembly(target, dense.multiply, lanes, width, paired=False, ragged=False)
    [loop] = [block for block in re.split(r"\n\.?LBB", text) if re.search(fma, block)]
    assert len(re.findall(fma, loop)) == sums
    assert not re.search(r"[yz]mm.*\(%r[sb]p\)|\(%r[sb]p\).*[yz]mm|q\d+, \[sp", loop)
    assert re.search("FPCR" if target.is_arm else "ldmxcsr", assembly(target, tape._player, lanes))


@pytest.fixture
def compile_for(monkeypatch, tmp_path):
    """Start as a new process would, with another target."""

    def forget():
        for module in (dense, elementwise, sparse, tape):
            for each in vars(module).values():
                if hasattr(each, "cache_clear") and each.__module__ == module.__name__:
                    each.cache_clear()

    def start(target):
        forget()
        monkeypatch.setenv("PCGRAPH_CACHE", str(tmp_path))
        monkeypatch.setattr(compiler, "this_target", lambda: target)
        for name in ("_llvm", "_toolchain"):
            monkeypatch.setattr(compiler, name, cache(inspect.unwrap(getattr(compiler, name))))

    yield start
    forget()


def assert_a_layer_is_right(batch, inputs, outputs):
    random = np.random.default_rng(0)
    x, w = random.normal(size=(batch, inputs)), random.normal(size=(outputs, inputs)) / inputs
    h = np.tanh(x @ w.T)
    expected = x @ (h.T @ x / batch).T + h.mean(0)

    rows, shape = given("x", inputs), (outputs, inputs)
    y = tanh(product(stored(torch.tensor(w).float()), shape, rows)) * sample_weight()
    y = product(outer(y, rows), shape, rows) + sum_samples(y, outputs)
    with running_on("native"), threads(2):
        found = runner_for(y, batch)(x=torch.tensor(x).float())
    np.testing.assert_allclose(found, expected, atol=2e-5)


@pytest.mark.parametrize("sizes", [(1, 3, 2), (7, 18, 13), (70, 301, 45)])
def test_the_tiles_of_neon_on_this_processor(sizes, monkeypatch):
    monkeypatch.setattr(runners, "this_processor", lambda: Processor(4, has_bfloat16=False))
    assert_a_layer_is_right(*sizes)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux makes calls as macOS does")
def test_the_object_format_of_macos_runs_and_is_cached_apart(compile_for, tmp_path):
    own = compiler.this_target()
    compile_for(own._replace(triple=own.triple.split("-")[0] + "-apple-darwin23"))
    assert_a_layer_is_right(7, 18, 13)
    compile_for(own)
    assert_a_layer_is_right(7, 18, 13)
    formats = {path.read_bytes()[32:36] for path in (tmp_path / "kernels").iterdir()}
    assert formats == {b"\x7fELF", b"\xcf\xfa\xed\xfe"}


def test_the_threads_run_together_and_wait_for_each_other():
    parallel, addresses = openmp()
    barrier, number, count = map(ctypes.CFUNCTYPE(ctypes.c_int), addresses)
    arrived, seen, before = [], [], torch.get_num_threads()

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    def work(argument):
        arrived.append(number())
        barrier()
        seen.append((argument, count(), sorted(arrived)))

    parallel(ctypes.cast(work, ctypes.c_void_p).value, 1 << 40, 3)
    assert seen == [(1 << 40, 3, [0, 1, 2])] * 3
    assert torch.get_num_threads() == before


@pytest.mark.parametrize(
    ("default", "chosen", "expected"),
    [(0, {}, [1, "run", 0]), (200, {}, ["run"]), (0, {"OMP_WAIT_POLICY": "passive"}, ["run"])],
)
def test_threads_that_would_sleep_at_once_stay_awake(default, chosen, expected, monkeypatch):
    events = []
    library = SimpleNamespace(kmp_get_blocktime=lambda: default, kmp_set_blocktime=events.append)
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", chosen)
        _staying_awake(lambda *_: events.append("run"), library)(0, 0, 2)
    assert events == expected


def test_denormal_numbers_are_zero_in_a_kernel_and_only_there():
    x = torch.tensor([[1e-20, 1e-10]])
    with running_on("native"):
        found = runner_for(given("x", 2) * 1e-20, 1)(x=x)
    assert found.tolist() == [[0, pytest.approx(1e-30, rel=1e-6, abs=0)]]
    assert (x * 1e-20).all()


def test_a_formula_whose_values_fill_pages_of_the_stack():
    """On Windows, such a kernel calls `__chkstk`."""
    x = torch.linspace(0, 1, 12).view(3, 4)

    def formula(x):
        terms = [x * (1 + i / 100) + 0.5 for i in range(100)]
        total = sum(terms[1:], terms[0])
        return sum((total / term for term in terms), total)

    with running_on("native"):
        torch.testing.assert_close(runner_for(formula(given("x", 4)), 3)(x=x), formula(x))
