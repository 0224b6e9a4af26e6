"""Make a Topology from Python."""

from pcgraph.topology.statements import Statements
from pcgraph.topology.topology import Topology


class Builder(Statements):
    """Has a method for each statement of the language, and each method returns the builder.

    >>> Builder().sensory("x", 4).sensory("y", 2).connect("x", "y", density=0.5).build()
    """

    def build(self) -> Topology:
        """Checks it all, just as a file is checked. A TopologyError lists every mistake."""
        return Topology.of(self.checked())
