"""Run one small ttnn operation, chosen by name, for `trace-analyze record`."""

import math
import sys
from collections.abc import Callable
from typing import Any

import ttnn

Device = Any


def ones(*shape: int) -> Any:
    return ttnn.Tensor([1.0] * math.prod(shape), list(shape), ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT)


def tiles(device: Device, *shape: int, memory: Any = ttnn.DRAM_MEMORY_CONFIG) -> Any:
    tiled = ttnn.to_layout(ones(*shape), ttnn.TILE_LAYOUT)
    return ttnn.to_device(tiled, device, memory_config=memory)


def cores(columns: int, rows: int) -> Any:
    corner = ttnn.CoreCoord(columns - 1, rows - 1)
    return ttnn.CoreRangeSet({ttnn.CoreRange(ttnn.CoreCoord(0, 0), corner)})


def topk(device: Device) -> None:
    """Two rows of tiles, just wide enough for the program that uses several cores."""
    ttnn.topk(tiles(device, 1, 1, 64, 8192), 32, sub_core_grids=cores(3, 3))


def layer_norm(device: Device) -> None:
    shards = ttnn.ShardSpec(cores(2, 2), [32, 32], ttnn.ShardOrientation.ROW_MAJOR)
    memory = ttnn.MemoryConfig(ttnn.TensorMemoryLayout.BLOCK_SHARDED, ttnn.BufferType.L1, shards)
    program = ttnn.LayerNormShardedMultiCoreProgramConfig(
        compute_with_storage_grid_size=(2, 2), subblock_w=1, block_h=1, block_w=1, inplace=False
    )
    values = tiles(device, 1, 1, 64, 64, memory=memory)
    ttnn.layer_norm(values, memory_config=memory, program_config=program)


def group_norm(device: Device) -> None:
    values = tiles(device, 1, 1, 128, 64)
    grid = ttnn.CoreGrid(y=2, x=2)
    ttnn.group_norm(values, num_groups=2, core_grid=grid, inplace=False, num_out_blocks=2)


def conv2d(device: Device) -> None:
    ttnn.conv2d(
        input_tensor=ttnn.to_device(ones(1, 8, 8, 64), device),
        weight_tensor=ones(64, 64, 3, 3),
        device=device,
        in_channels=64,
        out_channels=64,
        batch_size=1,
        input_height=8,
        input_width=8,
        kernel_size=(3, 3),
        stride=(1, 1),
        padding=(1, 1),
        conv_config=ttnn.Conv2dConfig(shard_layout=ttnn.TensorMemoryLayout.BLOCK_SHARDED),
    )


def main() -> None:
    operations: list[Callable[[Device], None]] = [topk, layer_norm, group_norm, conv2d]
    chosen = {operation.__name__: operation for operation in operations}[sys.argv[1]]
    device = ttnn.open_device(device_id=0, l1_small_size=16384)
    chosen(device)
    ttnn.synchronize_device(device)
    ttnn.close_device(device)


if __name__ == "__main__":
    main()
