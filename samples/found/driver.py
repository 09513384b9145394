"""What the drivers in this folder share: their tensors and their command line."""

import argparse
from collections.abc import Callable

import torch


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=dtype)


def zeros(*shape: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
    return torch.zeros(shape, device="cuda", dtype=dtype)


def integers(*values: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
    return torch.tensor(values, device="cuda", dtype=dtype)


def run_one_of(*cases: Callable[[], None]) -> None:
    """Calls the function that the command line names, on the same random numbers each time."""
    by_name = {case.__name__: case for case in cases}
    parser = argparse.ArgumentParser()
    parser.add_argument("bug", choices=by_name)
    torch.manual_seed(0)
    by_name[parser.parse_args().bug]()
