"""impute: clamp the known cells of each row, its label too, and read the missing ones.

For the score, known cells of the test rows are hidden. The baseline is the training mean.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from pcgraph.data import Dataset, Encoding
from pcgraph.data.codecs import Codec, NumberCodec
from pcgraph.data.dataset import is_empty, is_numeric
from pcgraph.data.filling import Guesses, TypedTable
from pcgraph.modes.chunks import Chunk
from pcgraph.modes.items import Items
from pcgraph.modes.mode import Mode
from pcgraph.modes.outcome import PICTURED_ITEMS, Outcome, with_baseline
from pcgraph.modes.query import Query
from pcgraph.modes.scoring import comparable, scaled
from pcgraph.system.numbers import MISSING

_ROUNDS = 5  # each hides another fifth of the cells


class Impute(Mode):
    defaults: ClassVar = {"steps": 50, "tolerance": 1e-4}
    infers_input = uses_trained_items = only_if_asked = True

    def is_redundant(self, encoding: Encoding) -> bool:
        return encoding.column_sizes(encoding.input or "") is None  # `complete` does as well

    def answer(self, query: Query, encoding: Encoding, items: Items) -> Outcome:
        test, group = items.need_test(), query.input
        truth, guesses = query.truth(group, test), _guesses_if_hidden(query, encoding, test)
        mean = items.training_mean(encoding, group).reshape(1, *truth.shape[1:])
        own, trivial = (
            _scores(query, x[items.scored], truth[items.scored])
            for x in (guesses, np.broadcast_to(mean, truth.shape))
        )
        shown = [comparable(query, group, x[:PICTURED_ITEMS]) for x in (guesses, truth)]
        names = query.column_names(group)
        outcome = Outcome(
            {},
            with_baseline(own, trivial) | items.test_counts(),
            lambda pictures, title: pictures.comparison(title, *shown, columns=names),
        )
        whole, table = items.origin or test, None
        if names and whole.table:
            table = TypedTable(whole, whole.fields) if items.origin else TypedTable.around(test)
            whole = table.items
        neurons = _filled(query, encoding, whole)
        positions = whole.source_positions
        outcome.arrays = {"filled": query.decode(group, neurons[group][0]), "positions": positions}
        if table:
            cells = _missing_cells(encoding, whole, neurons)
            outcome.metrics["filled"] = sum(len(rows) for rows, _ in cells.values())
            outcome.write_table = lambda path: table.write(path, cells)
        return outcome


def imputed(query: Query, encoding: Encoding, table: Dataset) -> Guesses:
    return _missing_cells(encoding, table, _filled(query, encoding, table))


def _cues(query: Query, encoding: Encoding, dataset: Dataset) -> Iterator[Chunk]:
    label = {query.label: dataset} if query.label and encoding.has_labels(dataset) else {}
    return query.chunks(query.inputs(dataset) | label)


def _guessed(query: Query, cue: Chunk, groups: list[str]) -> dict[str, np.ndarray]:
    """A guess stays within the group's range, and so within that of the training data."""
    return {
        name: guess.clip(*query.topology.group(name).range).reshape(cue.values[name].shape)
        for name, guess in query.read(cue, groups).items()
    }


def _filled(query: Query, encoding: Encoding, dataset: Dataset) -> dict[str, list[np.ndarray]]:
    """For each given group that is predicted: its values with the guesses, and which were known."""
    parts = defaultdict(list)
    for cue in _cues(query, encoding, dataset):
        groups = [name for name in cue.values if name in query.topology.predicted]
        guesses = _guessed(query, cue, groups) if cue.known else cue.values
        for name in groups:
            known = cue.known.get(name, np.ones(cue.values[name].shape, bool))
            parts[name].append((np.where(known, cue.values[name], guesses[name]), known))
    return {name: [*map(np.concatenate, zip(*own, strict=True))] for name, own in parts.items()}


def _missing_cells(
    encoding: Encoding, table: Dataset, neurons: dict[str, list[np.ndarray]]
) -> Guesses:
    """A word that has no neuron is unknown to the network, but its cell is not missing."""
    found, names = {}, {id(field): name for name, field in table.fields.items()}
    for group, (values, known) in neurons.items():
        sizes, codec = encoding.column_sizes(group), encoding.codecs[group]
        if sizes is None:
            continue
        guesses = encoding.decode_columns(group, values)
        unknown = ~known.reshape(len(known), -1)[:, np.cumsum(sizes) - 1]
        for place, (field, _) in enumerate(encoding.fields_of(table, group)):
            rows = np.flatnonzero(unknown[:, place])
            words = getattr(codec, "categories", codec.fields)
            if len(rows) == len(field) and _was_empty(codec, sum(sizes[:place])):
                continue
            if codec.fields[place] in words:
                cells = field[rows]
                rows = rows[is_empty(cells) if is_numeric(cells) else np.isin(cells, MISSING)]
            if len(rows):
                own = guesses[rows, place]
                numbers = codec.fields[place] not in words and isinstance(
                    own[0], float | np.floating
                )
                found[names[id(field)]] = rows, own.astype(float) if numbers else own
    return found


def _was_empty(codec: Codec, neuron: int) -> bool:
    """Whether training may have had no value for it. Its scaling is then that of all zeros."""
    if not isinstance(codec, NumberCodec) or len(codec.scaling.span) <= neuron:
        return False
    return not (codec.scaling.low[neuron] or codec.scaling.span[neuron])


def _guesses_if_hidden(query: Query, encoding: Encoding, test: Dataset) -> np.ndarray:
    """The guess for every cell of the input, from a round in which it is hidden."""
    group, random, parts = query.input, np.random.default_rng([query.seed, 3]), []
    sizes = query.column_sizes(group) or [1] * query.topology.group(group).size
    for cue in _cues(query, encoding, test):
        values = cue.values[group]
        rounds = (random.random((len(values), len(sizes))) * _ROUNDS).astype(int).repeat(sizes, 1)
        parts.append(guesses := np.empty_like(values))
        for number in range(_ROUNDS):
            part = Chunk(cue.rows, cue.values, dict(cue.known))
            part.show_only(group, rounds != number)
            hidden = (rounds == number).reshape(values.shape)
            guesses[hidden] = _guessed(query, part, [group])[group][hidden]
    return np.concatenate(parts)


def _scores(query: Query, guesses: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    """`mse` is over all cells: numbers are scaled to 0 to 1, and a wrong word counts as 1."""
    if np.isnan(guesses - truth).all():
        return {}
    group, sizes = query.input, query.column_sizes(query.input)
    words = np.array(sizes or [1] * truth[0].size) > 1
    measure = comparable if query.is_mixed(group) else scaled
    guesses, truth = (measure(query, group, x) for x in (guesses, truth))
    squares = np.ma.masked_invalid(np.square(guesses - truth).astype(np.float64))
    squares[:, words] = np.sign(squares[:, words])
    scores = {"mse": squares.mean()}
    if sizes and not words.all():
        variances = np.ma.masked_equal(np.ma.masked_invalid(truth[:, ~words]).var(axis=0), 0)
        scores["nrmse"] = (squares[:, ~words] / variances).mean() ** 0.5
    if words.any():
        scores["accuracy"] = 1 - squares[:, words].mean()
    return {name: float(x) for name, x in scores.items() if x is not np.ma.masked}
