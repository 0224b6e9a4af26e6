"""A torch optimizer's or scheduler's `state_dict` as named tensors, so that it needs no pickle."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pcgraph.errors import UsageError

# JSON alone would turn tuples into lists and whole keys into text.
_CONTAINERS: dict[str, Any] = {"Counter": Counter, "dict": dict, "tuple": tuple, "list": list}


def packed(state: Any, name: str) -> dict[str, Tensor]:
    """Copies of its tensors, and under `name` the rest, as bytes of JSON."""
    tensors: dict[str, Tensor] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, Tensor):
            tensors[key := f"{name}/{len(tensors)}"] = value.detach().to("cpu", copy=True)
            return ["tensor", key]
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, int | float | str):
            return value
        for word, kind in _CONTAINERS.items():
            if isinstance(value, kind):
                if isinstance(value, dict):  # a function is made anew by the program that resumes
                    value = [pair for pair in value.items() if not callable(pair[1])]
                return [word, [plain(item) for item in value]]
        raise UsageError(
            f"a checkpoint cannot hold the {type(value).__name__} in the state_dict of the "
            "optimizer or scheduler, only tensors, numbers, text, and lists or dicts of them"
        )

    text = json.dumps(plain(state))
    return tensors | {name: torch.frombuffer(bytearray(text, "ascii"), dtype=torch.uint8)}


def unpacked(tensors: Mapping[str, Tensor], name: str) -> Any:
    def own(value: Any) -> Any:
        if not isinstance(value, list):
            return value
        word, content = value
        if word == "tensor":
            return tensors[content].clone()
        kind, items = _CONTAINERS[word], map(own, content)
        return kind(dict(items) if issubclass(kind, dict) else items)

    return own(json.loads(tensors[name].numpy().tobytes()))
