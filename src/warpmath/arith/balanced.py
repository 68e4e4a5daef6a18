"""Products of many numbers. Those of like size are multiplied, where GMP's fast methods pay."""

import math
from collections.abc import Sequence

import numpy as np
from gmpy2 import mpz
from numpy.typing import NDArray

_LEAF_WORDS = 8


def product_of(factors: NDArray[np.int64]) -> mpz:
    """Of positive numbers; 1 if there are none."""
    words, half = factors.astype(np.uint64), len(factors) // 2
    if half and words.max() < 1 << 32:  # Each pair fits a word.
        words[half : 2 * half] *= words[:half]
        words = words[half:]
    listed, starts = words.tolist(), range(0, len(words), _LEAF_WORDS)
    level = [mpz(math.prod(listed[i : i + _LEAF_WORDS])) for i in starts] or [mpz(1)]
    while len(level) > 1:
        level = paired(level)
    return level[0]


def product_tree(leaves: Sequence[mpz]) -> list[list[mpz]]:
    """Its levels, from the leaves to the root. Node i stands above nodes 2 i and 2 i + 1."""
    levels = [list(leaves)]
    while len(levels[-1]) > 1:
        levels.append(paired(levels[-1]))
    return levels


def paired(level: list[mpz]) -> list[mpz]:
    odd_one = level[len(level) // 2 * 2 :]
    return [a * b for a, b in zip(level[::2], level[1::2], strict=False)] + odd_one
