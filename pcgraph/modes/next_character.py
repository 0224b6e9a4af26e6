"""What a network predicts for the next characters, with proof that it did not look at them."""

from collections.abc import Mapping

import numpy as np

from pcgraph.data import Encoding
from pcgraph.data.text import BLANK, TextCodec
from pcgraph.errors import TopologyError
from pcgraph.modes.chunks import Chunk
from pcgraph.modes.query import Query
from pcgraph.topology import Edge, Topology

# A squared error may predict 0 or less for the true character, which would make any score infinite.
_LEAST_PROBABILITY = 1e-6
_ROUNDING = 1e-4  # of a probability, as a share of it
_MOST_NAMED = 3


class NextCharacter:
    """Takes windows of tokens `[n, position]`. Only the input is ever clamped."""

    def __init__(self, query: Query) -> None:
        assert isinstance(query.units, Encoding)
        assert query.units.text
        self._query = query
        self.source: TextCodec = query.units.text[0]
        self.label: TextCodec = query.units.text[1]

    def probabilities(self, windows: np.ndarray) -> np.ndarray:
        """`[n, the label's position, character]`. They add up to 1, whatever the loss."""
        query = self._query
        cue = Chunk(slice(0, len(windows)), {query.input: self.source.encode(windows)[0]}, {})
        rows = query.read(cue, [query.label])[query.label]
        rows = rows.reshape(len(windows), self.label.positions, -1)
        low, high = self.label.range
        shares = (rows[..., : len(self.label.vocabulary)] - low) / (high - low)
        shares = np.maximum(shares, _LEAST_PROBABILITY)
        return shares / shares.sum(axis=-1, keepdims=True)

    def checked(self, windows: np.ndarray, turns: range) -> np.ndarray:
        """The probabilities, if those before a cut stay as they are when all after it changes.

        Each turn cuts each window once, and consecutive turns go through all cuts. One of those
        changes the whole window, which shows whether the windows of a batch affect each other.
        """
        answer, positions = self.probabilities(windows), self.label.positions
        others = (windows + 1) % len(self.source.vocabulary)
        for turn in turns:
            kept = (turn * len(windows) + np.arange(len(windows)))[:, None] % (positions + 1)
            past = np.arange(self.source.positions) < (kept - self.source.first) * (kept > 0)
            again = self.probabilities(np.where(past, windows, others))
            before = np.arange(positions) < kept
            if not np.allclose(again[before], answer[before], rtol=_ROUNDING, atol=0):
                raise TopologyError(
                    "the network sees the character that it is to predict, so no score would be "
                    f"honest: {_cause(self._query.topology)}. Any network can predict just the "
                    "character after its window, with a label of one row"
                )
        return answer


class RunningScore:
    """The perplexity of some training batches, asked as queries.

    A training step knows the truth, so none of its own figures could be trusted in every network.
    """

    def __init__(self, query: Query) -> None:
        self._reader, self._groups = NextCharacter(query), (query.input, query.label)
        self._turn, self._sums = 0, np.zeros(2)

    def add(self, values: Mapping[str, np.ndarray]) -> float:
        reader, (source, label) = self._reader, self._groups
        truth = reader.label.tokens_in(values[label])
        turns = range(self._turn, self._turn + 1)
        answer = reader.checked(reader.source.tokens_in(values[source]), turns)
        nats = -np.nansum(np.log(of_the_truth(answer, truth)))
        self._sums += nats, np.sum(truth != BLANK)
        self._turn += 1
        return float(np.exp(self._sums[0] / max(self._sums[1], 1)))


def of_the_truth(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The probability of each token of `truth`; NaN at a blank."""
    own = np.take_along_axis(probabilities, truth[..., None], axis=-1)[..., 0]
    return np.where(truth == BLANK, np.nan, own)


def perplexity(probabilities: np.ndarray) -> float:
    return float(np.exp(-np.log(probabilities).mean(dtype=np.float64)))


def _cause(topology: Topology) -> str:
    suspects = [edge for edge in topology.edges if not _keeps_the_order(edge)]
    if attending := [edge for edge in suspects if edge.connect == "attention"]:
        return f"{_named(attending)} attends to later positions; write causal=true there"
    relaxation = "a relaxation carries errors back from later positions, unless solver=sweep"
    if not suspects:
        return f"{relaxation}; write `mode predict (solver=sweep)`"
    mixing = f"{_named(suspects)} may read later positions, or other windows of its batch"
    return f"{mixing}. Use connect=pointwise or causal attention; {relaxation}"


def _keeps_the_order(edge: Edge) -> bool:
    if edge.connect == "attention":
        return bool(dict(edge.options).get("causal"))
    return edge.connect in ("embedding", "pointwise", "one_to_one")


def _named(edges: list[Edge]) -> str:
    names = " or ".join(edge.ends for edge in edges[:_MOST_NAMED])
    return names + " or another such edge" * (len(edges) > _MOST_NAMED)
