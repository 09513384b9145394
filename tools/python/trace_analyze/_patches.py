"""Every patch of Triton, PyTorch and other libraries, each with why no extension point serves.

All are undone when `stack` closes. What they put in place is defined elsewhere.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any
from unittest import mock

import triton
import triton.testing
from triton.runtime.autotuner import Autotuner

from . import _libraries
from ._driver import Driver, call_once
from ._imports import after_import
from ._runtime import Runtime
from ._tuning import checking_configs


def _put(stack: ExitStack, owner: object, **values: object) -> None:
    for name, value in values.items():
        stack.enter_context(mock.patch.object(owner, name, value, create=True))


def _wrap(stack: ExitStack, owner: object, name: str, wrapper: Callable[[Any], object]) -> None:
    """Replaces a function by what `wrapper` makes of it, if this release has that function."""
    if hasattr(owner, name):
        _put(stack, owner, **{name: wrapper(getattr(owner, name))})


def patch_triton(stack: ExitStack, driver: Driver) -> None:
    # The device reads the assembly that Triton keeps beside a binary.
    stack.enter_context(triton.knobs.compilation.scope())
    triton.knobs.compilation.store_binary_only = False
    # `set_active` could not be undone, and `reset_active` would look for a real GPU.
    _put(stack, triton.runtime.driver, _active=driver, _default=driver)
    # These do not ask the driver for its benchmarker.
    _put(stack, triton.testing, do_bench=call_once, do_bench_cudagraph=call_once)

    # A driver is told of each launch, but not of the tuner that makes it.
    def patch_tuner(tuner: type) -> None:
        if "run" in vars(tuner):
            _wrap(stack, tuner, "run", functools.partial(checking_configs, driver.runtime))

    for tuner in _family(Autotuner):
        patch_tuner(tuner)
    _put(stack, Autotuner, __init_subclass__=classmethod(patch_tuner))


def patch_libraries(stack: ExitStack, runtime: Runtime) -> None:
    for name in _libraries.variables(runtime.target):
        stack.callback(_restore_variable, name, os.environ.get(name))

    # A plugin of vLLM's would have to be installed, and would then act on real GPUs too.
    def patch_vllm() -> None:
        choose = functools.partial(_libraries.vllm_platform, runtime.target)
        _put(stack, sys.modules["vllm.platforms"], resolve_current_platform_cls_qualname=choose)

    stack.enter_context(after_import("vllm.platforms", patch_vllm))


def _family(root: Any) -> Iterator[Any]:
    yield root
    for child in root.__subclasses__():
        yield from _family(child)


def _restore_variable(name: str, value: str | None) -> None:
    os.environ.pop(name, None)
    os.environ.update({} if value is None else {name: value})


def patch_torch(stack: ExitStack, runtime: Runtime) -> None:
    import torch
    from torch.utils import checkpoint

    from ._torch import cuda, operators, placement

    modes = placement.Modes(runtime)
    # `aim` sets them.
    _put(stack, torch.version, cuda=None, hip=None, rocm=None)
    # Only a backend with a name of its own can be registered from Python.
    for owner, values in cuda.stand_ins(runtime):
        _put(stack, owner, **values)
    # No mode is told of these.
    for name in ("from_numpy", "frombuffer"):
        _wrap(stack, torch, name, modes.making_host_tensors)
    _wrap(stack, torch.serialization, "default_restore_location", modes.restoring)
    _wrap(stack, torch.library.Library, "impl", modes.operators.recording_kernels)
    # Autograd calls it from inside an operator, where a mode is off.
    checks = checkpoint._allowed_determinism_checks_to_fns
    stack.enter_context(mock.patch.dict(checks, default=modes.around(checks["default"])))
    # A thread starts with no modes.
    _wrap(stack, threading.Thread, "_bootstrap_inner", modes.around)
    # They would hand the host values that were not computed.
    for module in (torch.testing, triton.testing):
        _wrap(stack, module, "assert_close", functools.partial(operators.comparing, runtime))

    stack.enter_context(after_import("torch._dynamo", lambda: _patch_dynamo(stack, runtime)))
    stack.enter_context(
        after_import("torch._inductor.compile_fx", lambda: _patch_inductor(stack, modes))
    )
    stack.enter_context(modes.entered())


def _patch_dynamo(stack: ExitStack, runtime: Runtime) -> None:
    from torch._dynamo import device_interface
    from torch._dynamo.variables.tensor import TensorVariable

    from ._torch import dynamo

    real = device_interface.get_interface_for_device("cuda")
    stack.callback(dynamo.register_interface, real)
    dynamo.register_interface(dynamo.interface_like(real))
    # Dynamo reads these from its fake tensors, and asks no mode.
    for attribute in ("device", "is_cuda"):
        _wrap(stack, TensorVariable, f"method_attr_{attribute}", dynamo.as_on_device)


def _patch_inductor(stack: ExitStack, modes: Any) -> None:
    from torch._functorch import config as autograd_config
    from torch._inductor import codecache, compile_fx, config, select_algorithm
    from torch._inductor.codegen.triton import TritonScheduling
    from torch._inductor.graph import GraphLowering
    from torch._inductor.runtime.benchmarking import Benchmarker
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner
    from torch._subclasses.fake_tensor import FakeTensorMode

    from ._torch import inductor

    # `config.patch` would hold for one thread, and `options` of `torch.compile` would undo it.
    for settings, wanted in ((config, inductor.SETTINGS), (autograd_config, inductor.AOT_SETTINGS)):
        for name in wanted.keys() & settings._config.keys():
            _put(stack, settings._config[name], env_value_force=wanted[name])
    # It asks `torch.cuda` whether there is a real device to wake.
    _put(stack, FakeTensorMode, avoid_device_init=True)
    # A backend of our own would have to be named in each call of `torch.compile`.
    _wrap(
        stack,
        compile_fx,
        "_compile_fx_inner",
        functools.partial(inductor.compiling_for_device, modes.runtime),
    )
    _wrap(stack, TritonScheduling, "define_kernel", inductor.noting_origins)
    # It would copy a constant to the GPU. Any memory serves here.
    _wrap(stack, GraphLowering, "constant_name", lambda _: lambda graph, name, device: name)
    limit = functools.partial(inductor.limit_templates, modes.runtime)
    select_algorithm.add_preprocessing_fn(limit)
    stack.callback(select_algorithm.get_algorithm_selector_cache().preprocessing_fns.remove, limit)
    # Its tuners are not Triton's. They time with CUDA's events, and one has a cache with no switch.
    _wrap(
        stack,
        CachingAutotuner,
        "_precompile_worker",
        functools.partial(inductor.limiting, modes.runtime),
    )
    _wrap(stack, CachingAutotuner, "run", inductor.with_circumstances)
    try_once = inductor.timer(modes.runtime)
    for benchmarker in _family(Benchmarker):
        _put(stack, benchmarker, benchmark=try_once, benchmark_gpu=try_once)
    _put(
        stack, codecache.CacheBase, get_local_cache=lambda _: {}, update_local_cache=lambda *_: None
    )
    _wrap(
        stack,
        select_algorithm.AlgorithmSelectorCache,
        "make_benchmark_fn",
        lambda make: staticmethod(lambda *args, **kwargs: modes.around(make(*args, **kwargs))),
    )
