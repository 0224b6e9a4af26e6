"""Defaults for a classifier whose edges lead down to the input, and none from it to the label."""

from pcgraph.data.statistics import Statistics
from pcgraph.defaults.paths import Paths
from pcgraph.defaults.resolution import Resolution
from pcgraph.topology.order import distances

_MOST_CLASSES = 100  # a query may relax once for each
_VARIANCE_PER_TEMPERATURE = 25
_TYPICAL_VARIANCE = 0.07  # of a neuron whose range is 0 to 1
# A latent group's precision, by its distance above the input.
_PRECISIONS = (3.0, 30.0, 300.0)
# A file that sets any of these has its own way to train by the energy.
_OWN_WAY = {"solver", "start", "cue", "steps", "step_size", "nudge", "centred", "settle", "hide"}


def decide_contrastive(r: Resolution, paths: Paths, fit: bool, data: Statistics | None) -> None:
    topology = r.topology
    if fit and _suits(r, paths, data):
        r.decide("rule", "contrastive", "no path leads from the input to the label")
    if r.train.get("rule") != "contrastive" or topology.input is None:
        return
    source = topology.groups[topology.input]
    typical = _TYPICAL_VARIANCE * source.size * (source.range[1] - source.range[0]) ** 2
    variance = (data and data.variances[source.name]) or typical
    temperature = float(f"{variance / _VARIANCE_PER_TEMPERATURE:.2g}")
    r.decide("temperature", temperature, "in proportion to the input's variance", follows="rule")
    usual = {"steps": 15, "step_size": 0.2, "state_momentum": 0.6, "lr": 3e-3, "batch": 64}
    for option, value in usual.items():
        r.decide(option, value, "the default of rule=contrastive", follows="rule")

    above = distances(topology, [source.name], back=True)
    for error in topology.errors.values():
        if error.group == topology.label:
            reason = "10 times the default temperature, so that a wrong class costs energy"
            r.decide_error(error, "precision", float(f"{10 * temperature:.3g}"), reason)
        elif error.group not in paths.sensory:
            precision = _PRECISIONS[min(above.get(error.group, 1), len(_PRECISIONS)) - 1]
            reason = "rising upward, so that the upper groups cannot explain every input away"
            r.decide_error(error, "precision", precision, reason)
        else:
            r.decide_error(error, "precision", 1.0, "the default")


def _suits(r: Resolution, paths: Paths, data: Statistics | None) -> bool:
    topology = r.topology
    if topology.label is None or topology.input not in topology.predicted or topology.delays:
        return False
    classes = topology.groups[topology.label].size
    own_energy = any(
        e.precision or e.learned or e.name == "prior" for e in topology.errors.values()
    )
    return (
        2 <= classes <= _MOST_CLASSES
        and (data is None or data.has_classes)
        and not (own_energy or r.given & _OWN_WAY)
        and not paths.leads(paths.inputs, [topology.label])
    )
