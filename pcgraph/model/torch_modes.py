"""Shields the engine from the global modes of PyTorch that a caller may have switched on."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps

import torch


def in_plain_torch[**Arguments, Returned](
    function: Callable[Arguments, Returned],
) -> Callable[Arguments, Returned]:
    """Run `function` without inference mode, autocast or another default device.

    Weights and plans outlive a call, so they must not be inference tensors. The generated kernels
    also rely on the type and device of every tensor that they are given.
    """

    @wraps(function)
    def shielded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        autocast = [device for device in ("cpu", "cuda") if torch.is_autocast_enabled(device)]
        # A default device is a torch function mode, which makes this true of any object.
        redirected = torch.overrides.has_torch_function((function,))
        if not (autocast or redirected or torch.is_inference_mode_enabled()):
            return function(*arguments, **keywords)  # entering the modes would slow a small query
        with torch.inference_mode(False), ExitStack() as modes:
            if redirected:
                modes.enter_context(torch.device("cpu"))
            for device in autocast:
                modes.enter_context(torch.autocast(device, enabled=False))
            return function(*arguments, **keywords)

    return shielded
