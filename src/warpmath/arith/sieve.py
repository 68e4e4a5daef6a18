"""A segmented sieve of Eratosthenes over the odd numbers."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

# A prime below this strikes often enough to repay a slice of its own. The rest strike together.
_SLICE_BOUND = 1 << 13


def odd_prime_flags(start: int, stop: int) -> NDArray[np.bool_]:
    """For each odd number in [start, stop), in order, whether it is prime."""
    first = start | 1
    flags = np.ones(max(0, (stop - first + 1) // 2), np.bool_)
    if first == 1:
        flags[:1] = False
    root = math.isqrt(max(stop - 1, 0))
    sieving = _odd_primes_below(1 << root.bit_length()) if root >= 3 else np.empty(0, np.int64)
    sieving = sieving[: np.searchsorted(sieving, root, "right")]
    offsets = (np.maximum(sieving, -(-first // sieving) | 1) * sieving - first) // 2
    few = int(np.searchsorted(sieving, _SLICE_BOUND))
    for p, offset in zip(sieving[:few].tolist(), offsets[:few].tolist(), strict=True):
        flags[offset::p] = False
    sieving, offsets = sieving[few:], offsets[few:]
    while len(sieving):
        inside = offsets < len(flags)
        sieving, offsets = sieving[inside], offsets[inside]
        flags[offsets] = False
        offsets += sieving
    return flags


def primes(start: int, stop: int) -> NDArray[np.int64]:
    """The primes in [start, stop). Memory is half a byte a number, so cut up long ranges."""
    odd = 2 * np.flatnonzero(odd_prime_flags(start, stop)).astype(np.int64) + (start | 1)
    return np.concatenate(([2], odd)) if start <= 2 < stop else odd


@lru_cache(maxsize=8)
def _odd_primes_below(bound: int) -> NDArray[np.int64]:
    return primes(3, bound)
