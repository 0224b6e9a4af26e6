"""What all trials of a search share: the items, the modes and the options."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pcgraph.data import Dataset
from pcgraph.data.provenance import TrainedItems
from pcgraph.errors import UsageError
from pcgraph.experiment.options import RunOptions, flag
from pcgraph.experiment.splits import training_data
from pcgraph.topology import Topology, options

_OF_A_RUN_ALONE = ("test_data", "test_items", "validate", "eval_every", "trace")
_RENAMED = {"validation_data": "test_data", "validation_items": "test_items"}
_IN_THE_TOPOLOGY = ("params", "epochs")


def search_options(keywords: Mapping[str, Any]) -> RunOptions:
    """The options of `run`, with validation items in the place of test items."""
    for name in keywords.keys() & _OF_A_RUN_ALONE:
        raise UsageError(
            f"a search takes no {name}; "
            "it scores on validation_data, or on a part of the training items"
        )
    if keywords.get("validation_items") is not None:
        options.count(keywords["validation_items"], flag("validation_items"))
    asked = RunOptions.of({_RENAMED.get(name, name): value for name, value in keywords.items()})
    epochs = {} if asked.epochs is None else {"train.epochs": asked.epochs}
    return replace(
        asked,
        params={**asked.params, **epochs},
        epochs=None,
        seed=asked.seed or 0,
        validate=asked.test_data is None,
    )


@dataclass(frozen=True)
class Bench:
    asked: RunOptions
    """As the user gave them."""
    train: Dataset
    validation: Dataset | None
    """None if the modes look at trained items alone."""
    threads: int
    plugins: Mapping[str, Mapping[str, Any]]
    """Those of this process, for the workers."""

    @classmethod
    def of(cls, asked: RunOptions, labelled: bool, threads: int) -> "Bench":
        options.count(threads, "--threads")
        return cls(asked, *training_data(asked, labelled), threads, options.PLUGINS)

    @property
    def seed(self) -> int:
        return self.asked.seed or 0

    @property
    def options(self) -> RunOptions:
        """Those of a trial's run, which reads no file and never sees the test items."""
        items = {"data": self.train, "test_data": self.validation}
        return replace(self.asked, **items, validate=False, params={})  # type: ignore[arg-type]

    def answering(self, modes: list[str]) -> "Bench":
        return replace(self, asked=replace(self.asked, mode=",".join(modes)))

    def identity(self) -> dict[str, Any]:
        """All that a trial's result depends on, besides its topology and its seed."""
        items = [
            each and TrainedItems.of(each).fingerprint for each in (self.train, self.validation)
        ]
        apart = ("data", "test_data", "seed", "validate", *_IN_THE_TOPOLOGY)
        given = {flag(name): value for name, value in vars(self.asked).items() if name not in apart}
        return {"training or validation items": items, **given}

    def as_file(self, topology: Topology, name: str, seed: int, remarks: list[str]) -> str:
        """`topology` as the text of the file `name`, under the command that repeats its trial."""
        words = ["pcgraph", "run", name]
        for key, value in vars(replace(self.asked, seed=seed)).items():
            if key not in _IN_THE_TOPOLOGY and value != getattr(RunOptions, key):
                shown = value.name if isinstance(value, Dataset) else value
                words += [flag(key)] if value is True else [flag(key), str(shown)]
        lines = "\n".join([*remarks, shlex.join(words)]).splitlines()
        return "".join(f"# {line}\n" for line in lines) + f"\n{topology}"
