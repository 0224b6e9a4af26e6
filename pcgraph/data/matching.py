"""Which fields of a data set go to which sensory group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pcgraph.data.choices import how_to_say
from pcgraph.data.dataset import (
    INPUT,
    LABEL,
    Dataset,
    find_name,
    folded,
    is_empty,
    is_numeric,
    listed,
)
from pcgraph.errors import DataError, unknown

if TYPE_CHECKING:
    from pcgraph.topology import Group


@dataclass
class Layout:
    """The columns of the training table, in order, and why some of them were no inputs."""

    columns: list[str]
    header: bool
    left_out: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, dataset: Dataset) -> Layout:
        reasons = {name: each.left_out for name, each in dataset.columns.items() if each.left_out}
        return cls(list(dataset.fields) if dataset.table else [], dataset.header, reasons)


def assign_fields(
    train: Dataset, groups: Sequence[Group]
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
        unused = [name for name in Layout.of(train).left_out if name in train.fields]
        if not assigned[first] and unused:
            raise DataError(
                f"{train.name} has no column to learn from: '{unused[0]}' is left out "
                f"({train.columns[unused[0]].left_out}); {how_to_say('words', unused[0])} or "
                "--numbers keeps a column"
            )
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


def find_fields(
    dataset: Dataset,
    group: str,
    trained: Mapping[str, tuple[str, ...]],
    label: str | None,
    layout: Layout,
) -> list[str] | None:
    """Any data set's fields for a group; None for labels that it does not have.

    `trained` has each group's fields in the training data, and `label` is the label group.
    """
    wanted = trained[group]
    by_column = dataset.table and bool(layout.columns)
    fields = dict(zip(dataset.fields, dataset.fields, strict=True))
    if by_column and not (dataset.header and layout.header):
        fields = _by_place(dataset, trained, label, layout)
    by_folded = {folded(name): own for name, own in fields.items()}
    names = [fields.get(name, by_folded.get(folded(name))) for name in wanted]
    if not dataset.table and group in fields:
        return [group]
    if group == label and dataset.paired and dataset.label and (len(wanted) == 1 or None in names):
        return [dataset.label]
    if None not in names:
        found = [name for name in names if name is not None]
        blank = (is_empty(dataset.fields[name]).all() for name in found)
        return None if group == label and by_column and all(blank) else found
    if group == label:
        return None if by_column or dataset.label is None else [dataset.label]
    if group == next(name for name in trained if name != label) and not by_column:
        # Arrays had no column left out, so a table that stands in for them keeps all its numbers.
        measured = [name for name, each in dataset.columns.items() if each.warning]
        inputs = {*dataset.inputs, *(name for name in measured if is_numeric(dataset.fields[name]))}
        if inputs:
            return [name for name in dataset.fields if name in inputs]
    missing = [name for name, found_as in zip(wanted, names, strict=True) if found_as is None]
    raise DataError(
        f"{dataset.name} lacks {listed(missing)}, which group '{group}' was trained on; "
        f"it has {listed(fields)}"
    )


def _named_fields(train: Dataset, group: Group) -> tuple[str, ...]:
    """The fields that a group asks for with field=, or the one that has its name."""
    if group.field is None:
        return (group.name,) if group.name in train.fields and not train.table else ()
    roles = {INPUT: train.inputs, LABEL: (train.label,) if train.label else ()}
    roles["columns"] = roles[INPUT] + (roles[LABEL] if train.table else ())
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
    if len(train.fields) == 2 and any(each.kind == "dates" for each in train.columns.values()):
        raise DataError(
            f"{train.name} is a time series, which needs a topology with a delay: "
            "`pcgraph run temporal --data FILE --mode forecast`. "
            "To learn one column from the other, name it with --label (in Python, label=)"
        )
    if len(train.fields) == 1:
        raise DataError(f"{train.name} has no labels, which group '{group}' needs")
    raise DataError(
        f"{train.name}: it is not evident which {'column' if train.table else 'field'} is the "
        f"label; name it with --label (in Python, label=). There are {listed(train.fields)}"
    )


def _by_place(
    dataset: Dataset, trained: Mapping[str, tuple[str, ...]], label: str | None, layout: Layout
) -> dict[str, str]:
    """For the training table's columns, those of `dataset` in the same order."""
    used = {name for fields in trained.values() for name in fields}
    labels, everything = set(trained.get(label or "", ())), set(layout.columns)
    # With as many columns as there are inputs, they are the inputs and nothing else.
    for kept in (used - labels, everything, used, everything - labels):
        if len(kept) == len(dataset.fields):
            names = [name for name in layout.columns if name in kept]
            return dict(zip(names, dataset.fields, strict=True))
    raise DataError(
        f"{dataset.name} has {len(dataset.fields)} columns and the training data had "
        f"{len(everything)}; without a header in both they can only be matched by their order"
    )
