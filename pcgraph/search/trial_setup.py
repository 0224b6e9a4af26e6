"""What all trials of a search share: the items, the modes and the options."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pcgraph.data import Dataset, Encoding
from pcgraph.data.provenance import TrainedItems
from pcgraph.errors import UsageError
from pcgraph.experiment.devices import pick_device
from pcgraph.experiment.options import COLUMN_OPTIONS, RunOptions, flag, mode_keywords
from pcgraph.modes import choose_modes
from pcgraph.topology import Topology, options, plugins

_FOR_SINGLE_RUNS = ("test_data", "test_items", "validate", "eval_every", "trace")
_RENAMED = {"validation_data": "test_data", "validation_items": "test_items"}


def search_options(keywords: Mapping[str, Any], modes: list[str]) -> RunOptions:
    """The options of `run`, with validation items in place of test items, and the `modes` first."""
    for name in keywords.keys() & _FOR_SINGLE_RUNS:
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
        mode=[*modes, *asked.asked_modes],
        params={**asked.params, **epochs},
        epochs=None,
        # A card takes one trial at a time and the CPU one a core, so a search must ask for it.
        device=pick_device(keywords.get("device", "cpu")),
        seed=asked.seed or 0,
        validate=asked.test_data is None,
    )


@dataclass
class TrialSetup:
    asked: RunOptions
    threads: int
    train: Dataset
    validation: Dataset | None
    """None if the modes use only the training items."""
    plugins: Mapping[str, Mapping[str, Any]] = field(default_factory=lambda: options.PLUGINS)
    """Those that this process has registered, for the workers."""

    def settle_modes(self, topology: Topology, encoding: Encoding) -> None:
        """Choose the modes once, so that every trial answers the same, and check their options."""
        modes = choose_modes(topology, self.asked.asked_modes, encoding)
        mode_keywords(topology, modes, self.asked)
        self.asked = replace(self.asked, mode=",".join(modes))

    def run_options(self, seed: int) -> RunOptions:
        """A trial reads no file and never sees the test items. Its topology includes the params."""
        data: dict[str, Any] = {"data": self.train, "test_data": self.validation}
        data |= dict.fromkeys(COLUMN_OPTIONS, ())
        return replace(self.asked, **data, validate=False, params={}, seed=seed)

    def identity(self) -> dict[str, Any]:
        """All that a trial's result depends on, besides its topology and its seed."""
        items = [own and TrainedItems.of(own).fingerprint for own in (self.train, self.validation)]
        apart = ("data", "test_data", "seed", "validate", "params", "pictures")
        given = {flag(name): value for name, value in vars(self.asked).items() if name not in apart}
        return {**given, "training or validation items": items}

    def as_file(self, topology: Topology, name: str, remarks: list[str]) -> str:
        """`topology` as the text of the file `name`, under the command that repeats its trial."""
        words = ["pcgraph", "run", name]
        for path in plugins.FILES:
            words += ["--plugins", path]
        for key, given in vars(self.asked).items():
            if key != "params" and given != getattr(RunOptions, key):
                for value in given if isinstance(given, tuple) else [given]:
                    text = value.name if isinstance(value, Dataset) else str(value)
                    words += [flag(key)] if value is True else [flag(key), text]
        lines = "\n".join([*remarks, shlex.join(words)]).splitlines()
        return "".join(f"# {line}\n" for line in lines) + f"\n{topology}"
