"""What every mode declares and does."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pcgraph.data import Dataset, Encoding
from pcgraph.modes.items import Items
from pcgraph.modes.outcome import Outcome
from pcgraph.modes.query import Query
from pcgraph.topology import Topology


class Mode:
    defaults: ClassVar[Mapping[str, Any]] = {}
    """The settings that hold where neither the file nor the caller gives one."""
    options: tuple[str, ...] = ()
    """The settings that it takes besides the solver's."""
    needs_label = False
    needs_classes = False
    infers_input = False
    """Whether its answer is the input. Otherwise it is the label."""
    infers_missing_values = False
    """Whether an item with missing values is relaxed with the settings for inferring an input."""
    uses_trained_items = False
    uses_test_items = True
    only_if_asked = False
    """Whether a run that names no mode passes over it."""
    on_text = False
    """Whether a network that was trained on a text can answer it."""
    in_time = False
    """Whether it is for networks with a delay. The other modes take each item by itself."""

    def answer(self, query: Query, encoding: Encoding, items: Items) -> Outcome:
        """Make the cues, relax, and score the answers and a trivial baseline."""
        raise NotImplementedError

    def main_metric(self, has_classes: bool) -> str:
        """The metric by which networks are usually compared."""
        return "mse"

    def read_groups(self, query: Query) -> tuple[str, ...]:
        return (query.input if self.infers_input else query.label,)

    def source_items(self, items: Items) -> Dataset | None:
        """The items that it answers. Raises DataError if it needs some that are not there."""
        return items.need_test() if self.uses_test_items else items.need_trained()

    def is_redundant(self, encoding: Encoding) -> bool:
        """Whether another mode gives the same answers, so that `all` leaves this one out."""
        return False

    def adjust(self, settings: dict[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
        """Add the settings that the user's `chosen` ones imply, or refuse those."""
        return settings

    def obstacle(self, topology: Topology, encoding: Encoding | None) -> str | None:
        """Why it cannot be answered, or None if it can."""
        roles = encoding or topology
        input, label = roles.input, roles.label
        if input is None:
            return "the network has no sensory group for the inputs"
        if self.needs_label and label is None:
            return "the network has no second sensory group for the labels"
        if self.needs_label and label not in _joined_to(topology, input):
            return f"no edges join '{input}' and '{label}'"
        if self.needs_classes and encoding and encoding.classes is None:
            return (
                "the labels are quantities, not classes; "
                "use the mode predict, or train with --target classes"
            )
        if self.infers_input and all(edge.target != input for edge in topology.edges):
            return (
                f"no edge enters '{input}', so nothing predicts it; `bidirectional` adds such edges"
            )
        return None


def _joined_to(topology: Topology, group: str) -> set[str]:
    """The groups that edges lead to from `group`, in either direction."""
    joined, count = {group}, 0
    while len(joined) > count:
        count = len(joined)
        for edge in topology.edges:
            if edge.source in joined or edge.target in joined:
                joined |= {edge.source, edge.target}
    return joined
