"""Every option of the language in one table, and the checks on a value."""

import math
import os
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from pcgraph.errors import TopologyError, UsageError, unknown
from pcgraph.topology import limits
from pcgraph.topology.deferred import Deferred
from pcgraph.topology.masks import Mask
from pcgraph.topology.names import name_text
from pcgraph.topology.packing import unpack

Kind = Literal["group", "edge", "error", "train", "mode"]
Check = Callable[[Any, str], Any]  # (value, what to call it) -> the value in canonical form

KEYWORDS = (
    *("param", "sensory", "neurons", "layers", "bidirectional", "recurrent", "residual"),
    *("assembly", "prune", "tune", "error", "train", "mode"),
)
ACTIVATIONS = ("identity", "relu", "tanh", "sigmoid", "gelu", "leaky_relu", "hardtanh")
LOSSES = ("squared", "cross_entropy", "flat_cross_entropy", "bernoulli")
CONNECTS = ("dense", "one_to_one", "local", "conv")
# What users have registered, by option and then by name.
PLUGINS: dict[str, dict[str, Any]] = {"activation": {}, "loss": {}, "connect": {}, "module": {}}
RESERVED_MODES = ("classify", "generate", "recall", "complete", "denoise", "predict")
MODES = (*RESERVED_MODES, "encode", "surprise", "impute", "forecast")


def is_own_mode(name: str, line: Collection[str]) -> bool:
    """With `clamp` and `read`, a file's own mode may take any name that is not reserved."""
    return name not in RESERVED_MODES and "clamp" in line and "read" in line


def shown(value: object) -> str:
    """A value as a message quotes it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) and abs(value) > limits.MAGNITUDE:
        return "a larger number"
    text = repr(str(value) if isinstance(value, str) else value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _refusal(what: str, wanted: str, value: object) -> TopologyError:
    return TopologyError(f"{what} must be {wanted}, not {shown(value)}")


def _is_number(value: Any) -> bool:
    real = isinstance(value, Real) and not isinstance(value, bool)
    return real and abs(value) <= limits.MAGNITUDE  # false of NaN too


def number(
    least: float = -math.inf,
    most: float = math.inf,
    *,
    above: float = -math.inf,
    below: float = math.inf,
    whole: bool = False,
    words: tuple[str, ...] = (),
) -> Check:
    bounds = {"at least": least, "above": above, "at most": most, "below": below}
    span = " and ".join(f"{k} {v:,}" for k, v in bounds.items() if math.isfinite(v))
    wanted = f"a {'whole ' * whole}number{f' that is {span}' if span else ''}"
    wanted += f", or {' or '.join(words)}" if words else ""

    def check(value: Any, what: str) -> Any:
        if isinstance(value, Deferred):
            return value
        if isinstance(value, str) and value.lower() in words:
            return value.lower()
        fits = _is_number(value) and least <= value <= most and above < value < below
        if not fits or (whole and value != int(value)):
            raise _refusal(what, wanted, value)
        return int(value) if whole else float(value)

    return check


def word(*choices: str, **aliases: str) -> Check:
    def check(value: Any, what: str) -> str:
        if not isinstance(value, str):
            raise _refusal(what, f"one of {', '.join(choices)}", value)
        chosen = aliases.get(value.lower(), value.lower())
        if chosen not in choices:
            raise TopologyError(unknown(what, value, choices))
        return chosen

    return check


def _word_or_plugin(option: str, choices: tuple[str, ...]) -> Check:
    def check(value: Any, what: str) -> str:
        try:
            return word(*choices, *PLUGINS[option])(value, what)
        except TopologyError as problem:
            hint = "" if str(problem).endswith("?") else ", or register a plug-in of that name"
            raise TopologyError(f"{problem}{hint}") from None

    return check


def _connect(value: Any, what: str) -> str:
    try:
        return word(*CONNECTS, *MODULES, *PLUGINS["connect"], *PLUGINS["module"])(value, what)
    except TopologyError as problem:
        if not isinstance(value, str):
            raise
        raise TopologyError(
            f"{problem}{'' if str(problem).endswith('?') else '.'} If it is a plug-in, register it "
            f'first, as in pcgraph.register_module("{value}", YourModule), or name the file '
            "that does so with --plugins"
        ) from None


def _norm(value: Any, what: str) -> str | None:
    chosen = word("batch", "layer", "none")(value, what)
    return None if chosen == "none" else chosen


def plain_value(value: Any, what: str) -> Any:
    """Whatever a file can hold, for a module that checks its options itself."""

    def plain(item: Any) -> Any:
        item = item.item() if isinstance(item, np.generic) else item
        if isinstance(item, str) and not {*item} & {*"\r\n"}:
            return str(item)
        if isinstance(item, int | float) and abs(item) <= limits.MAGNITUDE:
            return item
        raise _refusal(what, "a number, true or false, a line of text, or a list of those", value)

    return tuple(map(plain, value)) if isinstance(value, list | tuple) else plain(value)


whole_number = number(whole=True)
count = number(1, whole=True)
_natural = number(0, whole=True)
_real = number()
_positive = number(above=0)
_start = word("sweep", "zeros", "random")
_step_size = number(above=0, words=("auto",))
_activation = _word_or_plugin("activation", ACTIVATIONS)
_init_word = word("xavier", "he", "lecun", "zeros", "mask")


def flag(value: Any, what: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise _refusal(what, "true or false", value)
    return bool(value)


def name(value: Any, what: str) -> str:
    if not isinstance(value, str) or not value.isidentifier():
        raise _refusal(what, "letters, digits and '_', and start with a letter", value)
    if value in KEYWORDS or value.lower() in ("true", "false"):
        raise TopologyError(f"'{value}' is a reserved word, so it cannot be {what}")
    return unicodedata.normalize("NFC", str(value))


def _names(value: Any, what: str) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str) and not {*item} & {*"\r\n"} for item in items):
        raise _refusal(what, "a name or a list of names", value)
    return tuple(dict.fromkeys(map(str, items)))


def _field(value: Any, what: str) -> str | tuple[str, ...]:
    columns = _names(value, what)
    if not columns:
        raise _refusal(what, "a name or a list of names", value)
    return columns[0] if isinstance(value, str) else columns


def _neuron_names(value: Any, what: str) -> tuple[str, ...]:
    if isinstance(value, str) and value.startswith("data:"):
        try:
            value = unpack(value.removeprefix("data:"), limits.NAME_BYTES).decode().split("\n")
        except ValueError:
            raise TopologyError("these packed names are damaged") from None
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    plain = all(isinstance(i, str | Integral) and not isinstance(i, bool | Deferred) for i in items)
    if not (plain and (names := tuple(map(name_text, items))) and all(names)):
        raise _refusal(what, "a name or a list of names", value)
    if sum(map(len, map(str.encode, names))) + len(names) > limits.NAME_BYTES:
        raise TopologyError(f"a group's names take at most {limits.NAME_BYTES // 2**20} MB")
    return names


def _pair(item: Check, example: str, ordered: bool = False) -> Check:
    def check(value: Any, what: str) -> tuple[Any, Any]:
        if not isinstance(value, list | tuple) or len(value) != 2:
            raise _refusal(what, f"two numbers, as in {example}", value)
        first, second = (item(part, f"each half of {what}") for part in value)
        if ordered and first >= second and Deferred not in (type(first), type(second)):
            raise _refusal(what, f"a low and then a high number, as in {example}", value)
        return first, second

    return check


def _for_each_axis(item: Check) -> Check:
    def check(value: Any, what: str) -> Any:
        if not isinstance(value, list | tuple):
            return item(value, what)
        down, across = _pair(item, "[3, 1]")(value, what)
        return down if down == across else (down, across)

    return check


def _nudge(value: Any, what: str) -> float:
    if not _is_number(value) or not 0 < abs(value) <= 1:
        raise _refusal(what, "a number from -1 to 1, other than 0", value)
    return float(value)


def _init(value: Any, what: str) -> str | float:
    return (_init_word if isinstance(value, str) else number(0))(value, what)


def _delay(value: Any, what: str) -> int | tuple[int, ...]:
    """A list stands for an edge with each of its delays."""
    delays = value if isinstance(value, list | tuple | range) and len(value) else [value]
    if any(isinstance(each, Deferred) for each in delays):
        raise TopologyError("a delay cannot depend on the data's shape")
    first, *others = dict.fromkeys(number(0, limits.DELAY, whole=True)(n, what) for n in delays)
    return (first, *others) if others else first


def _mask(value: Any, what: str) -> Mask:
    if isinstance(value, Mask):
        return value
    if isinstance(value, str | os.PathLike):
        return Mask(str(value))
    if not hasattr(value, "shape"):
        raise _refusal(what, "a file's name in quotes", value)
    return Mask.of(value)


def _precisions(value: Any, what: str) -> dict[str, float]:
    if not isinstance(value, Mapping):
        raise TopologyError("precision needs the name of an error, as in precision.backward=1")
    return {str(error): _positive(each, f"{what}.{error}") for error, each in value.items()}


OPTIONS: dict[Kind, dict[str, Check]] = {
    "group": {
        "activation": _activation,
        "top_k": number(above=0, most=1),
        "bias": flag,
        "prior": word("normal", "learned", "laplace", "cauchy"),
        "nonnegative": flag,
        "excitatory": number(0, 1),
        "field": _field,
        "before": word("zero", "first"),
        "range": _pair(_real, "[-1, 1]", ordered=True),
        "names": _neuron_names,
    },
    "edge": {
        "error": name,
        "delay": _delay,
        "density": number(above=0, most=1),
        "keep_sensory": flag,
        "connect": _connect,
        "radius": _natural,
        "kernel": _for_each_axis(count),
        "stride": _for_each_axis(count),
        "padding": _for_each_axis(_natural),
        "pool": word("max", "average", avg="average"),
        "pool_size": _for_each_axis(count),
        "tied": flag,
        "mask": _mask,
        "transpose": flag,
        "offset": _pair(_natural, "[0, 784]"),
        "self_loops": flag,
        "init": _init,
        "scale": _real,
        "lr_scale": number(0),
        "norm": _norm,
        "constraint": word("nonnegative", "unit_norm"),
        "dropout": number(0, below=1),
    },
    "error": {
        "precision": number(above=0, words=("auto", "learned")),
        "learned": flag,
        "query_precision": _positive,
        "loss": _word_or_plugin("loss", LOSSES),
        "activation": _activation,
    },
    "train": {
        "rule": word("il", "cpc", "zil", "backprop", "contrastive", ipc="cpc"),
        "solver": word("gd", "cg", "epc", "langevin"),
        "temperature": _positive,
        "nudge": _nudge,
        "centred": flag,
        "steps": _natural,
        "step_size": _step_size,
        "least_step_size": _positive,
        "state_momentum": number(0, below=1),
        "start": _start,
        "cue": _names,
        "settle": _natural,
        "least_settle": _natural,
        "order": _names,
        "guess_weight": number(0, 1),
        "settle_tolerance": _positive,
        "hide": number(0, 1),
        "flip": flag,
        "shift": _natural,
        "optimizer": word("sgd", "adam", "adamw", "muon"),
        "lr": number(0),
        "shortcut_lr_scale": number(0),
        "weight_decay": number(0),
        "eps": _positive,
        "momentum": number(0, below=1),
        "schedule": word("constant", "cosine", "one_cycle", "linear"),
        "batch": number(1, whole=True, words=("full",)),
        "epochs": _natural,
        "least_epochs": _natural,
    },
    "mode": {
        "clamp": _names,
        "read": _names,
        "start": _start,
        "solver": word("gd", "cg", "epc", "langevin", "sweep"),
        "temperature": _positive,
        "seed": _natural,
        "steps": _natural,
        "step_size": _step_size,
        "tolerance": number(0),
        "precision": _precisions,
        "keep": number(0, 1),
        "part": word("top", "bottom", "random"),
        "noise": number(0),
        "rounds": count,
        "try_classes": flag,
        "samples": count,
        "horizon": number(1, limits.DELAY, whole=True),
    },
}
# The built-in modules, and the options that each takes beside those of any edge.
MODULES: dict[str, dict[str, Check]] = {
    "embedding": {},
    "pointwise": {},
    "attention": {"heads": count, "causal": flag},
    "average": {},
}
_OWNERS: dict[Kind, str] = {
    "group": "a group",
    "edge": "an edge",
    "error": "an `error` line",
    "train": "`train`",
    "mode": "a `mode`",
}


def is_module(connect: str) -> bool:
    return is_built_in_module(connect) or connect in PLUGINS["module"]


def is_built_in_module(connect: object) -> bool:
    """An edge from `register_edge` may have such a name, and then hides the module."""
    return connect in MODULES and connect not in PLUGINS["connect"]


def check_into(result: dict[str, Any], kind: Kind, key: str, value: Any) -> None:
    """Check one option and add it to `result`, where each `precision.E` joins the others."""
    key = str(key)
    if kind == "mode" and key.startswith("precision."):
        key, value = "precision", {key.removeprefix("precision."): value}
    if key not in OPTIONS[kind]:
        if owners := [owner for other, owner in _OWNERS.items() if key in OPTIONS[other]]:
            places = " or ".join(owners)
            raise TopologyError(f"'{key}' is an option of {places}, not of {_OWNERS[kind]}")
        if modules := [name for name, own in MODULES.items() if key in own and kind == "edge"]:
            raise TopologyError(f"'{key}' has no effect here: it needs connect={modules[0]}")
        raise TopologyError(unknown(f"{kind} option", key, OPTIONS[kind]))
    value = OPTIONS[kind][key](value, key)
    result[key] = result.get(key, {}) | value if isinstance(value, dict) else value


def checked(kind: Kind, values: Mapping[str, Any]) -> dict[str, Any]:
    """Check Python keywords as a file's options are checked. A None counts as not given."""
    result: dict[str, Any] = {}
    problems = []
    for key, value in values.items():
        if key == "start" and key in OPTIONS[kind] and isinstance(value, Mapping):
            result[key] = value
        elif value is not None or key not in OPTIONS[kind]:
            try:
                check_into(result, kind, key, value)
            except UsageError as problem:
                problems.append(str(problem))
    if problems:
        raise TopologyError("\n".join(problems))
    return result
