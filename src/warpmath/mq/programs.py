"""The kernels' sources, and the sizes that the host shares with them."""

from functools import lru_cache

from warpmath.devices import source
from warpmath.devices.base import CUDA

LANES = {CUDA: 1, "avx512ifma": 16, "avx512": 16, "avx2": 8, "portable": 4}
TILE_BITS = 8  # kTileBits in kernels/exhaustive.h
MOST_KEPT = 24  # kMostInner there: a cube is one run.
MOST_INNER_SYSTEMS = 13  # kMostInner in kernels/crossbred.h
MOST_BLOCK_VARIABLES = 62  # A point within a block is a 64-bit word.


@lru_cache(maxsize=64)
def kernel_source(isa: str, kept: int | None = None) -> str:
    """The exhaustive search, which serves every system; or Crossbred for `kept` variables."""
    shape = f"#define WM_ISA_{isa.upper()}\nconstexpr int kLanes = {LANES[isa]};\n"
    if kept is None:
        return source.assemble("mq/kernels/exhaustive.h", {"generated/shape.h": shape})
    shape += f"constexpr int kKept = {kept};\n"
    return source.assemble("mq/kernels/crossbred.h", {"generated/shape.h": shape})
