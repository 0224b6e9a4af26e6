"""Which fields of a data set go to which sensory group."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pcgraph.data.dataset import INPUT, LABEL, Dataset, find_name, folded, is_empty, listed
from pcgraph.errors import DataError, unknown

if TYPE_CHECKING:
    from pcgraph.data.encoding import Encoding
    from pcgraph.topology import Group


@dataclass
class Layout:
    """The columns of the training table, for matching a table that does not name its own."""

    columns: list[str]
    header: bool

    @classmethod
    def of(cls, dataset: Dataset) -> "Layout":
        return cls(list(dataset.fields) if dataset.table else [], dataset.header)


def assign_fields(
    train: Dataset, groups: Sequence["Group"]
) -> tuple[dict[str, tuple[str, ...]], str | None]:
    """The training data's fields for each sensory group, and which group is the label."""
    if not groups:
        raise DataError("the topology has no sensory group, so it cannot take data")
    assigned = {group.name: named for group in groups if (named := _named_fields(train, group))}
    claimed = {field for fields in assigned.values() for field in fields}
    label = next((name for name, own in assigned.items() if own == (train.label,)), None)
    first, *others = [group.name for group in groups if group.name != label] or [label or ""]
    if first not in assigned:
        assigned[first] = tuple(field for field in train.inputs if field not in claimed)
        if not assigned[first]:
            raise DataError(
                f"{train.name}: it is not evident what group '{first}' takes; "
                f"name one of {listed(train.fields)} with its option field="
            )
    for name in others:
        if name in assigned:
            continue
        if label is not None:
            raise DataError(
                f"{train.name}: the inputs and the labels have their groups, and nothing is left "
                f"for '{name}'; name one of {listed(train.fields)} with its option field="
            )
        label, assigned[name] = name, (_label_field(train, name),)
    if label is None and others:
        label = others[0]
    return assigned, label if len(groups) > 1 else None


def find_fields(dataset: Dataset, group: str, encoding: "Encoding") -> list[np.ndarray] | None:
    """Any data set's arrays for a fitted group; None for labels that it does not have."""
    wanted = encoding.codecs[group].fields
    is_label = group == encoding.label
    by_column = dataset.table and bool(encoding.layout.columns)
    fields = _columns_by_name(dataset, encoding) if by_column else dataset.fields
    by_folded = {folded(name): name for name in fields}
    names = [name if name in fields else by_folded.get(folded(name)) for name in wanted]
    if not dataset.table and group in fields:
        return [fields[group]]
    if None not in names:
        found = [fields[name] for name in names if name is not None]
        left_blank = is_label and by_column and all(is_empty(column).all() for column in found)
        return None if left_blank else found
    if is_label:
        return None if by_column or dataset.labels is None else [dataset.labels]
    if group == encoding.input and dataset.inputs and not by_column:
        return [fields[name] for name in dataset.inputs]
    missing = [name for name, found_as in zip(wanted, names, strict=True) if found_as is None]
    raise DataError(
        f"{dataset.name} lacks {listed(missing)}, which group '{group}' was trained on; "
        f"it has {listed(fields)}"
    )


def _named_fields(train: Dataset, group: "Group") -> tuple[str, ...]:
    """The fields that a group asks for with field=, or the one that has its name."""
    if group.field is None:
        return (group.name,) if group.name in train.fields and not train.table else ()
    roles = {INPUT: train.inputs, LABEL: (train.label,) if train.label else ()}
    fields: list[str] = []
    for name in (group.field,) if isinstance(group.field, str) else group.field:
        found = find_name(name, train.fields)
        if found is None and not roles.get(name):
            hint = unknown("field", name, train.fields)
            raise DataError(f"{train.name}: group '{group.name}' asks for the {hint}")
        fields += roles[name] if found is None else [found]
    return tuple(fields)


def _label_field(train: Dataset, group: str) -> str:
    if train.label is not None:
        return train.label
    if len(train.fields) == 1:
        raise DataError(f"{train.name} has no labels, which group '{group}' needs")
    raise DataError(
        f"{train.name}: it is not evident which {'column' if train.table else 'field'} is the "
        f"label; name it with --label (in Python, label=). There are {listed(train.fields)}"
    )


def _columns_by_name(dataset: Dataset, encoding: "Encoding") -> dict[str, np.ndarray]:
    """A table's columns; by their place in the training table if either has no header."""
    if dataset.header and encoding.layout.header:
        return dict(dataset.fields)
    trained = encoding.layout.columns
    used = {name for codec in encoding.codecs.values() for name in codec.fields}
    labels = set(encoding.codecs[encoding.label].fields if encoding.label else ())
    # With as many columns as there are inputs, they are the inputs and nothing else.
    for kept in (used - labels, set(trained), used, set(trained) - labels):
        if len(kept) == len(dataset.fields):
            names = [name for name in trained if name in kept]
            return dict(zip(names, dataset.fields.values(), strict=True))
    raise DataError(
        f"{dataset.name} has {len(dataset.fields)} columns and the training data had "
        f"{len(trained)}; without a header in both they can only be matched by their order"
    )
