"""Has Inductor generate Triton kernels for the target, from graphs that were traced on the CPU."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._inductor.runtime.hints import DeviceProperties
from torch._inductor.select_algorithm import TritonTemplateCaller
from torch._inductor.utils import BoxedBool, clear_caches
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._pytree import tree_leaves

from .._runtime import Purpose, Runtime, launching
from .._targets import Target
from .._tuning import left_out
from .graphs import DEVICE
from .operators import CPU

SETTINGS = {
    # Its workers would have no simulated GPU, and its own launcher needs a real one.
    "compile_threads": 1,
    "use_static_cuda_launcher": False,
    # A template is fused with what follows it, and not timed against the two apart.
    "benchmark_epilogue_fusion": False,
    "benchmark_fusion": False,
    # These hold the choices of tuners, which here rest on no time. Triton's own cache stays on.
    "autotune_local_cache": False,
    "autotune_remote_cache": False,
    "fx_graph_cache": False,
    "fx_graph_remote_cache": False,
}
AOT_SETTINGS = {"enable_autograd_cache": False, "enable_remote_autograd_cache": False}
FRAME = re.compile(r'File "([^"]+)", line (\d+)')
MOST_LINES = 8
# For the name of each generated kernel, the lines of the program that it comes from.
ORIGINS: dict[str, list[str]] = {}
# What has been left out of the candidates of templates, until a kernel is made from one.
UNTRIED: list[str] = []
# That, by the name of the kernel.
UNCHECKED: dict[str, tuple[str, ...]] = {}
COMPILED_FOR: set[Target] = set()

Function = Callable[..., Any]


def forget_other_targets(target: Target) -> None:
    """PyTorch keeps compiled code by the number of the device, which all targets share."""
    if COMPILED_FOR - {target}:
        COMPILED_FOR.clear()
        torch.compiler.reset()
        clear_caches()
        DeviceProperties.create.cache_clear()


def compiling_for_device(runtime: Runtime, compile_graph: Function) -> Function:
    """Wraps what turns one graph of ATen operators into code."""

    def compile_moved(module: Any, inputs: Any, **options: Any) -> Any:
        COMPILED_FOR.add(runtime.target)
        with torch._C.DisableTorchFunction(), _device_guard(), _moved_to_device(module, inputs):
            return compile_graph(module, inputs, **options | {"cudagraphs": BoxedBool(False)})

    return compile_moved


@contextmanager
def _moved_to_device(module: Any, inputs: Any) -> Iterator[None]:
    """The fake tensors are moved back afterwards, since other graphs share them."""
    graphs = [it for it in module.modules() if isinstance(it, torch.fx.GraphModule)]
    values = [node.meta.get("val") for it in graphs for node in it.graph.nodes]
    fakes = [it for it in tree_leaves([inputs, values]) if isinstance(it, FakeTensor)]
    moved = [it for it in fakes if it.fake_device == CPU]
    for fake in moved:
        fake.fake_device = DEVICE
    for graph_module in graphs:
        _move_nodes(graph_module)
    try:
        yield
    finally:
        for fake in moved:
            fake.fake_device = CPU


def _move_nodes(module: Any) -> None:
    def move(value: object) -> object:
        return DEVICE if isinstance(value, torch.device) and value == CPU else value

    for node in list(module.graph.nodes):
        node.args = tuple(map(move, node.args))
        node.kwargs = {key: move(value) for key, value in node.kwargs.items()}
        if node.op == "get_attr" and isinstance(getattr(module, node.target, None), torch.Tensor):
            _copy_to_device(node)
    module.recompile()


def _copy_to_device(constant: Any) -> None:
    """It is a real tensor, so it stays where it is."""
    graph, users = constant.graph, list(constant.users)
    with graph.inserting_before(constant.next):
        fresh = graph.call_function(torch.ops.aten.lift_fresh_copy.default, (constant,))
        copy = graph.call_function(torch.ops.prims.device_put.default, (fresh, DEVICE))
    for user in users:
        user.replace_input_with(constant, copy)
    copy.meta.update(constant.meta)
    if isinstance(fake := constant.meta.get("val"), FakeTensor):
        with fake.fake_mode:
            constant.meta["val"] = fresh.meta["val"] = torch.empty_like(fake, device=CPU)


@contextmanager
def _device_guard() -> Iterator[None]:
    """Lends CUDA the CPU's guard, which does nothing, where PyTorch was built with none for it.

    Indexing a fake tensor of the GPU needs one, and Python has no other way to register it.
    """
    library = ctypes.CDLL(torch._C.__file__)
    # `c10::impl::device_guard_impl_registry` starts with the guards of the CPU and of CUDA.
    guards = (ctypes.c_void_p * 2).in_dll(library, "_ZN3c104impl26device_guard_impl_registryE")
    real = guards[1]
    guards[1] = real or guards[0]
    try:
        yield
    finally:
        guards[1] = real


def noting_origins(define_kernel: Function) -> Function:
    """Wraps what names a generated kernel."""

    def define(scheduling: Any, source: str, schedule: Any, *rest: Any, **options: Any) -> Any:
        name = define_kernel(scheduling, source, schedule, *rest, **options)
        buffers = [it.node for it in schedule if getattr(it, "node", None) is not None]
        traces = [it.meta.get("stack_trace") or "" for buffer in buffers for it in buffer.origins]
        lines = {line for trace in traces if (line := _own_line(trace))}
        ORIGINS[name] = [f"{file}:{number}" for file, number in sorted(lines)]
        is_template = any(it.is_template() for it in schedule if hasattr(it, "is_template"))
        UNCHECKED[name] = (UNTRIED.pop(0),) if is_template and UNTRIED else ()
        return name

    return define


def _own_line(trace: str) -> tuple[str, int] | None:
    """The innermost frame that is the program's."""
    libraries = (torch.__path__[0], __file__.rpartition("_torch")[0])
    frames = [(file, int(number)) for file, number in FRAME.findall(trace)]
    return next((it for it in reversed(frames) if not it[0].startswith(libraries)), None)


def limiting(runtime: Runtime, precompile: Function) -> Function:
    """Wraps what compiles the configs of one kernel."""

    def compile_some(tuner: Any) -> None:
        configs, most = tuner.configs or [], runtime.limits.max_configs
        if most and len(configs) > most:
            tuner.configs = configs[:most]
            tuner.trace_analyze_unchecked = left_out(len(configs) - most, len(configs))
        precompile(tuner)

    return compile_some


def limit_templates(runtime: Runtime, choices: list[Any]) -> list[Any]:
    """Those of one operator's candidates that are tried."""
    templates = [it for it in choices if isinstance(it, TritonTemplateCaller)]
    dropped = templates[runtime.limits.max_configs or len(templates) :]
    UNTRIED.extend(left_out(len(dropped), len(templates)))
    return [it for it in choices if it not in dropped]


def with_circumstances(run: Function) -> Function:
    """Wraps what tunes and launches one kernel."""

    def run_noted(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        name = tuner.inductor_meta.get("kernel_name")
        lines = ORIGINS.get(name, [])
        origin = f"Inductor generated this kernel from {', '.join(lines[:MOST_LINES])}"
        unchecked = getattr(tuner, "trace_analyze_unchecked", UNCHECKED.get(name, ()))
        with launching(origin=origin if lines else None, unchecked=unchecked):
            return run(tuner, *args, **kwargs)

    return run_noted


def timer(runtime: Runtime) -> Function:
    """What stands in for Inductor's benchmarks. The first candidate in Triton wins."""

    def try_once(
        _: object, fn: Function, fn_args: Any = None, fn_kwargs: Any = None, **__: object
    ) -> float:
        launches = runtime.session.launches
        with launching(purpose=Purpose.TRIAL):
            fn(*fn_args or (), **fn_kwargs or {})
        return 1.0 if runtime.session.launches > launches else 2.0

    return try_once
