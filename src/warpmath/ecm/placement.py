"""Decide whether a number's curves belong on the GPU or the CPU, before starting either."""

import math

from gmpy2 import mpz

from warpmath.arith.layout import CUDA_MAX_BITS
from warpmath.devices.base import Device
from warpmath.devices.selection import Selection

# Rough figures for a product at 512 bits; both grow with the square of the length.
_GPU_START_SECONDS = 0.5
_GPU_PRODUCT_SECONDS = 1.2e-6  # For one curve or for a full wave.
_CPU_PRODUCT_SECONDS = 1.3e-7  # For one vector.
_CPU_LANES = 4


def devices_for(selection: Selection, n: mpz, curves: float, products: float) -> list[Device]:
    """The devices for `curves` curves that take `products` each."""
    scaled = products * (max(n.bit_length(), 128) / 512) ** 2
    cpu_rounds = math.ceil(curves / (_CPU_LANES * selection.threads))
    small = cpu_rounds * scaled * _CPU_PRODUCT_SECONDS < (
        _GPU_START_SECONDS + scaled * _GPU_PRODUCT_SECONDS
    )
    obstacle = f"the GPU takes numbers of up to {CUDA_MAX_BITS} bits, and this has {n.bit_length()}"
    too_long = n.bit_length() > CUDA_MAX_BITS
    return selection.choose(small=small, gpu_obstacle=obstacle if too_long else None)
