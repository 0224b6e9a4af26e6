"""The size of the first weights, and the precisions of the errors."""

from collections import Counter
from math import sqrt

from pcgraph.data.statistics import Statistics
from pcgraph.defaults.paths import Paths
from pcgraph.defaults.resolution import Resolution
from pcgraph.defaults.training import DEEP

# How much the input's errors weigh in all, beside the label's.
_IF_HIDDEN, _IF_SHOWN = 2.0, 0.01


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def decide_initial_weights(r: Resolution, paths: Paths) -> None:
    topology = r.topology
    entering = Counter(edge.target for edge in topology.edges)
    delays = Counter((edge.sources, edge.target) for edge in topology.edges if edge.delay)
    spared = {*paths.sensory, *(edge.target for edge in topology.edges if edge.residual)}
    for edge in topology.edges:
        if edge.init is not None or edge.residual or edge.is_module:
            continue
        owner = topology.lenders.get(edge, edge)
        fan_in, fan_out = topology.fans(owner)
        if paths.depth >= DEEP and owner.target not in spared:
            deviation = sqrt(2 / (fan_in * entering[owner.target]))
            reason = "sqrt(2 / fan in) into a latent group, so that a signal survives this depth"
        else:
            deviation = sqrt(1 / (3 * max(fan_in, fan_out)))
            reason = "sqrt(1 / (3 max(fan in, fan out))), so that the first relaxations are stable"
        if edge.delay:
            deviation /= sqrt(delays[edge.sources, edge.target])
        r.decide_init(edge, _rounded(deviation), reason)


def decide_precisions(r: Resolution, paths: Paths, data: Statistics | None) -> None:
    """All are 1, unless the many errors of a predicted input would drown the label's few."""
    topology, settles = r.topology, r.train["settle"]
    for error in (
        topology.errors.values() if paths.two_way and r.train["rule"] != "contrastive" else ()
    ):
        known = None if error.learned else data  # a learned one starts before there is data
        if error.group in paths.inputs:
            share, basis = _label_over(error.group, paths, known)
            weight = _IF_HIDDEN if settles else _IF_SHOWN
            reason = f"{weight:g} times the label's {basis} over the input's"
            if settles > 1 and paths.sweeps_from_inputs > 1:
                share *= r.train["step_size"] ** paths.detours
                reason += ", faded as the label's error is on its way"
            r.decide_error(error, "precision", _rounded(min(weight * share, 1)), reason)
        elif error.name == "backward" and not settles:
            share, _ = _label_over(topology.input or "", paths, known)
            reason = "a quarter of the input's, as it competes with the label's error"
            r.decide_error(error, "precision", _rounded(min(_IF_SHOWN * share / 4, 1)), reason)
        else:
            continue
        if not settles and not error.learned:
            raised = max(r.errors[error.group, error.name].precision or 1.0, 1.0)
            r.decide_error(error, "query_precision", raised, "inferring an input depends on them")
    for error in topology.errors.values():
        r.decide_error(error, "precision", 1.0, "the default")


def _label_over(group: str, paths: Paths, data: Statistics | None) -> tuple[float, str]:
    label, groups = paths.topology.label or "", paths.topology.groups
    if data and data.variances.get(label) and data.variances.get(group):
        return data.variances[label] / data.variances[group], "variance"
    return groups[label].size / groups[group].size, "size"
