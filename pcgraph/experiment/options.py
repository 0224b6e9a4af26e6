"""What can be chosen about a run."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from pcgraph.data import Dataset, as_dataset
from pcgraph.errors import UsageError, unknown
from pcgraph.experiment.devices import pick_device
from pcgraph.modes import mode_of
from pcgraph.system.formats import picture_formats
from pcgraph.topology import Topology, options

Source = str | os.PathLike[str] | Dataset | None
COLUMN_OPTIONS = ("ignore", "words", "numbers")
_OF_MODES = ("keep", "part", "noise", "samples", "horizon", "prompt", "length")
_HALF = 0.5


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The options of `pcgraph run`; `params` is `--set`. Data may be what `as_dataset` takes."""

    mode: str | Sequence[str] | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    data: Source = None
    test_data: Source = None
    validate: bool = False
    label: str | None = None
    ignore: Sequence[str] = ()
    words: Sequence[str] = ()
    numbers: Sequence[str] = ()
    time: Sequence[str] = ()
    sequence: Sequence[str] = ()
    dates: str | None = None
    target: Literal["classes", "numbers"] | None = None
    items: int | None = None
    test_items: int | None = None
    first: bool = False
    test_batch: int | None = None
    epochs: int | None = None
    eval_every: int | None = None
    keep: float | None = None
    part: str | None = None
    noise: float | None = None
    samples: int | None = None
    horizon: int | None = None
    prompt: str | None = None
    length: int | None = None
    lesion: Sequence[str] = ()
    trace: bool = False
    pictures: str | Sequence[str] = ("png",)
    seed: int | None = None
    device: str = "auto"
    backend: str = "auto"
    products: str = "float32"

    def __post_init__(self) -> None:
        for name in ("data", "test_data"):
            if not isinstance(source := getattr(self, name), str | os.PathLike | None):
                object.__setattr__(self, name, as_dataset(source))
        for name in (*COLUMN_OPTIONS, "time", "sequence", "lesion"):
            given = getattr(self, name) or ()
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(given))
        object.__setattr__(self, "pictures", picture_formats(self.pictures))
        if self.first and self.items is None and self.test_items is None:
            raise UsageError("--first has no effect without a number of items, as in --items 100")
        for name in ("items", "test_items", "test_batch", "samples", "horizon"):
            if getattr(self, name) is not None:
                options.count(getattr(self, name), flag(name))
        for name in ("eval_every", "seed"):
            if getattr(self, name) is not None:
                options.number(0, whole=True)(getattr(self, name), flag(name))
        if self.validate and self.test_data is not None:
            raise UsageError("--validate scores on a part of the training items, not --test-data")
        if self.target not in (None, "classes", "numbers"):
            raise UsageError(unknown("target", str(self.target), ("classes", "numbers")))
        options.checked("mode", {"keep": self.keep, "part": self.part, "noise": self.noise})

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> RunOptions:
        names = [each.name for each in fields(cls)]
        for name in keywords.keys() - names:
            raise UsageError(unknown("option of a run", name, names))
        return cls(**keywords)

    @property
    def asked_modes(self) -> list[str]:
        listed = self.mode.split(",") if isinstance(self.mode, str) else self.mode or []
        listed = listed or ["generate"] * (self.prompt is not None)
        built_in = {name: name for name in (*options.RESERVED_MODES, "all")}
        names = filter(None, map(str.strip, listed))
        return list(dict.fromkeys(built_in.get(name.lower(), name) for name in names))

    @property
    def columns(self) -> dict[str, Any]:
        """What the user said of a table's columns, as keywords of `data.load` and `data.read`."""
        lists = {name: list(own) for name in COLUMN_OPTIONS if (own := getattr(self, name))}
        return lists if self.label is None else {"label": self.label} | lists

    @property
    def timing(self) -> dict[str, Any]:
        """What the user said of a table's times, as keywords of `data.as_series`."""
        given = {"time": list(self.time), "sequence": list(self.sequence), "dates": self.dates}
        return {name: own for name, own in given.items() if own}

    @property
    def engine(self) -> dict[str, Any]:
        """The keywords of a Network."""
        seed = {} if self.seed is None else {"seed": self.seed}
        device = pick_device(self.device)
        return {"device": device, "backend": self.backend, "products": self.products} | seed


def mode_keywords(
    topology: Topology, names: list[str], asked: RunOptions
) -> dict[str, dict[str, Any]]:
    """The keywords of each mode. An option that would reach none is a mistake.

    An option reaches the modes that have a default for it, or else all that take it. So beside a
    mode that always hides a part, `--keep` does not lower the accuracy of one that sees it all.
    """
    for name in () if topology.delays else asked.timing:
        raise UsageError(f"{flag(name)} has no effect: no edge of the network has a delay")
    modes = {name: mode_of(topology, name) for name in names}
    keywords: dict[str, dict[str, Any]] = {name: {"batch": asked.test_batch} for name in names}
    for key in (key for key in _OF_MODES if getattr(asked, key) is not None):
        takers = [name for name, mode in modes.items() if key in mode.options]
        if not takers:
            raise UsageError(f"{flag(key)} has no effect on the mode {', '.join(names)}")
        for name in [name for name in takers if key in modes[name].defaults] or takers:
            keywords[name][key] = getattr(asked, key)
    for name, own in keywords.items():
        if "part" in own and "keep" not in {*modes[name].defaults, *topology.modes.get(name, {})}:
            own.setdefault("keep", _HALF)
    return keywords


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
