"""Try some of Crossbred's linear systems on the host, since structure can defeat theory."""

import random

import numpy as np

from warpmath.mq import tables
from warpmath.mq.crossbred import Combinations
from warpmath.mq.tables import Bytes, Words

_SAMPLES = 256


def solvable_share(block: Combinations) -> float:
    """Each sample is in a cell of its own.

    Taking each x_a x_b as one more unknown does what mixing the equations for that cell would.
    """
    cubic, keep, in_cell = block.cubic, block.keep, block.in_cell
    side = len(cubic) - keep
    data = np.frombuffer(random.Random(side).randbytes(_SAMPLES * side), np.uint8)
    points = data.reshape(_SAMPLES, side) & np.uint8(1)
    points[:, -1] = 1
    first, second = np.triu_indices(keep, 1)
    parts = (
        _evaluated(cubic[first, second, in_cell:], points[:, in_cell - keep :]),
        _evaluated(cubic[:keep, keep:, keep:], points),
        _evaluated(cubic[None, keep:, keep:, keep:], points),
    )
    columns = np.ascontiguousarray(np.concatenate(parts))
    for i, pivot in enumerate(columns[:-1]):
        lead, later = pivot & -pivot, columns[i + 1 :]
        lead[1:] *= ~np.logical_or.accumulate(pivot[:-1])  # Only the lowest word has it.
        later ^= pivot * (np.bitwise_or.reduce(later & lead, axis=1, keepdims=True) != 0)
    return float(np.mean(~columns[-1].any(axis=0)))


def _evaluated(forms: Words, points: Bytes) -> Words:
    """`forms` has an axis for the form, one for each factor, and one for the words.

    The result's axes are the form, the word and the point.
    """
    places = np.indices(forms.shape[1:-1])
    factors = np.nonzero((places[:-1] <= places[1:]).all(axis=0))
    monomials = np.bitwise_and.reduce([points[:, each] for each in factors])
    chosen = np.packbits(monomials, axis=1, bitorder="little")
    return np.moveaxis(tables.product(chosen, np.moveaxis(forms, 0, -2)[factors]), 0, -1)
