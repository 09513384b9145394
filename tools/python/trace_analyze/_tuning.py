"""Checks the configs of an autotuner, in place of timing them.

Each config is tried on the caller's inputs with its results dropped. The tuner's own `run` then
sees only the first that can launch. With one config no tuner times anything, so no invented time
reaches its cache or its database, whatever subclass it is.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any
from unittest import mock

from ._driver import call_once
from ._runtime import CIRCUMSTANCES, Purpose, Runtime, launching

Run = Callable[..., object]


def left_out(count: int, total: int) -> tuple[str, ...]:
    """What the report says of the configs that `--max-configs` leaves out."""
    sentence = f"{count} of {total} autotune configs, which `--max-configs` leaves out"
    return (sentence,) if count else ()


def checking_configs(runtime: Runtime, run: Run) -> Run:
    """Wraps the `run` of `Autotuner` or of a subclass."""

    @functools.wraps(run)
    def run_all(tuner: Any, *args: Any, **kwargs: Any) -> object:
        if len(tuner.configs) < 2:
            return run(tuner, *args, **kwargs)
        # Which config wins on a GPU is not known, so each call with other sizes tries them all.
        call = (tuner, runtime.target, _shape(args), _shape(tuple(kwargs.items())))
        tuned: dict[Any, Any] = runtime.session.tuned
        if call not in tuned:
            tuned[call] = _try_configs(tuner, args, kwargs, runtime.limits.max_configs)
        kept, unchecked = tuned[call]
        with mock.patch.object(tuner, "configs", [kept]), launching(unchecked=unchecked):
            return run(tuner, *args, **kwargs)

    return run_all


def _try_configs(
    tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any], most: int | None
) -> tuple[Any, tuple[str, ...]]:
    """Checks all but the config to keep. Returns that, and what was left out."""
    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    configs = list(tuner.prune_configs(kwargs))
    if len(configs) == 1:
        return configs[0], ()
    launchable: list[Any] = []
    untried = list(reversed(configs))
    # A kernel that is only being compiled ahead, or probed by an outer tuner, needs one config.
    is_probe = kwargs.get("warmup") or CIRCUMSTANCES.get().purpose is Purpose.PROBE
    while untried and len(launchable) != (1 if is_probe else most):
        config = untried.pop()
        if _can_launch(tuner, config, args, kwargs, Purpose.TRIAL if launchable else Purpose.PROBE):
            launchable.append(config)
    # If none can launch, the real launch says why.
    kept = (launchable or configs)[0]
    tuner.pre_hook({**tuner.nargs, **kwargs, **kept.all_kwargs()}, reset_only=True)
    return kept, left_out(len(untried), len(configs))


def _can_launch(
    tuner: Any, config: Any, args: tuple[Any, ...], kwargs: dict[str, Any], purpose: Purpose
) -> bool:
    with mock.patch.dict(vars(tuner), do_bench=call_once), launching(purpose=purpose):
        times = tuner._bench(*args, config=config, **kwargs)
    return math.isfinite(times[0] if isinstance(times, list | tuple) else times)


def _shape(value: Any) -> Hashable:
    """What a kernel's code and addresses depend on, but for the contents of tensors."""
    if isinstance(value, tuple | list):
        return tuple(map(_shape, value))
    if hasattr(value, "untyped_storage"):
        return value.dtype, value.shape, value.stride(), value.data_ptr() % 16
    if hasattr(value, "base") and hasattr(value, "shape"):
        # A descriptor, or a tensor that `triton.reinterpret` has wrapped.
        parts = (
            value.base,
            value.shape,
            getattr(value, "strides", ()),
            getattr(value, "dtype", ""),
        )
        return _shape(parts)
    # A grid is often a fresh closure.
    code = getattr(value, "__code__", value)
    return code if isinstance(code, Hashable) else repr(value)
