"""The solvers by name, for queries and for training alike."""

from collections.abc import Callable

from pcgraph.solvers.cg import cg
from pcgraph.solvers.epc import epc
from pcgraph.solvers.gd import gd
from pcgraph.solvers.langevin import Langevin
from pcgraph.solvers.solver import Solver, SolverSettings
from pcgraph.solvers.starts import Start
from pcgraph.solvers.sweep import sweep

SOLVERS: dict[str, Callable[[Start, SolverSettings], Solver]] = {
    "gd": gd,
    "cg": cg,
    "epc": epc,
    "langevin": Langevin,
    "sweep": sweep,
}


def make_solver(name: str, start: Start, settings: SolverSettings) -> Solver:
    # Without steps the answer is the start itself, or one sweep. The other solvers would alter it.
    return SOLVERS["gd" if settings.steps == 0 and name != "sweep" else name](start, settings)
