"""Compiles kernels, and keeps their machine code on disk for the next process.

The code takes the same way into memory whether it was just compiled or read back, so the cache
changes no result. It may be deleted at any time.
"""

import os
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from hashlib import sha256
from pathlib import Path
from typing import Any, Concatenate, NamedTuple

import llvmlite
from llvmlite import binding

from pcgraph.data.downloads import cache_folder
from pcgraph.plan.runners.native.assembler import Kernel

_lock = threading.Lock()


class Target(NamedTuple):
    """The triple names the system too, which decides the object format and how calls are made."""

    triple: str
    cpu: str = "generic"
    features: str = ""

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    def machine(self) -> Any:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
        llvm_target = binding.Target.from_triple(self.triple)
        return llvm_target.create_target_machine(self.cpu, self.features, 2, jit=True)


@cache
def this_target() -> Target:
    target = Target(binding.get_process_triple())
    if target.is_arm:  # every one has NEON, so they all run the very code that was tested
        return target
    features = binding.get_host_cpu_features().flatten()
    return Target(target.triple, binding.get_host_cpu_name(), features)


def compiled[**Options](
    write: Callable[Concatenate[Kernel, Options], None],
) -> Callable[Concatenate[int, Options], int]:
    """Turn `write(kernel, ...)` into a function from `(lanes, ...)` to the code's address."""

    @wraps(write)
    def address(lanes: int, /, *args: Options.args, **keywords: Options.kwargs) -> int:
        recipe = _toolchain(), write.__module__, write.__name__, lanes, args, keywords
        name = "kernel_" + sha256(repr(recipe).encode()).hexdigest()
        with _lock:
            machine, engine = _llvm()
            if not engine.get_function_address(name):
                if not (code := _read(name)):
                    kernel = Kernel(name, lanes, on_arm=this_target().is_arm)
                    write(kernel, *args, **keywords)
                    _save(name, code := _compile(kernel, machine))
                engine.add_object_file(binding.ObjectFileRef.from_data(code))
                engine.finalize_object()
            if not (found := int(engine.get_function_address(name))):
                raise OSError(f"LLVM could not load the kernel '{write.__name__}'")
            return found

    return cache(address)  # type: ignore[return-value]


@cache
def _toolchain() -> tuple[str, ...]:
    """All that machine code depends on, besides a kernel's own options."""
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py*")))
    return *this_target(), llvmlite.__version__, sha256(source).hexdigest()


@cache
def _llvm() -> tuple[Any, Any]:
    binding.check_jit_execution()  # raises if the system forbids running generated code
    machine = this_target().machine()
    return machine, binding.create_mcjit_compiler(binding.parse_assembly(""), machine)


def _compile(kernel: Kernel, machine: Any) -> bytes:
    kernel.builder.ret_void()
    # The layout says how symbols are spelled. Without it, macOS would not find the kernel.
    kernel.module.triple, kernel.module.data_layout = machine.triple, str(machine.target_data)
    module = binding.parse_assembly(str(kernel.module))
    # The loops are written as they should run; only the cells need to become registers.
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    tuning = binding.create_pipeline_tuning_options()
    passes.run(module, binding.create_pass_builder(machine, tuning))
    return bytes(machine.emit_object(module))


def _checksum(name: str, code: bytes) -> bytes:
    return sha256(name.encode() + code).digest()


def _read(name: str) -> bytes | None:
    """The code is about to be run, so it must be whole, and no other user's to write."""
    with suppress(OSError), (cache_folder() / "kernels" / name).open("rb") as file:
        status = os.fstat(file.fileno())
        # Windows has no such bits: there the user's own folder keeps others out.
        if sys.platform == "win32" or (status.st_uid == os.getuid() and not status.st_mode & 0o022):
            checksum, code = file.read(32), file.read()
            return code if checksum == _checksum(name, code) else None
    return None


def _save(name: str, code: bytes) -> None:
    with suppress(OSError):  # without a cache, the next process only starts more slowly
        (folder := cache_folder() / "kernels").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            (path := Path(scratch, name)).touch(0o600)
            path.write_bytes(_checksum(name, code) + code)
            path.replace(folder / name)
