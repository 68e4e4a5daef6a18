"""Crossbred's algebra: 32 consequences of the equations that are linear in the k lowest variables.

Each is the sum of w_le x_l f_e over the equations f_e and the multipliers x_l: at degree 2 just 1,
and at degree 3 every variable too. A term with two kept variables must vanish, which is one linear
condition on the weights w. The 32 are random solutions of those, since sparse ones filter poorly.
"""

import itertools
import math
import random
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from warpmath.errors import CheckError
from warpmath.mq.tables import Bytes, Words

ROWS = 32
_SAMPLES = 256


def useful_equations(keep: int) -> int:
    """With so many, degree 2 already fills every row."""
    return math.comb(keep, 2) + ROWS + 8


def conditions(variables: int, degree: int, keep: int) -> int:
    pairs = math.comb(keep, 2)
    return pairs if degree == 2 else pairs * (variables - keep + 1) + math.comb(keep, 3)


def expected_rows(variables: int, equations: int, degree: int, keep: int) -> int:
    """How many of the 32 are independent at one point, if the system is generic."""
    rows = equations - conditions(variables, 2, keep)
    if degree == 3:
        # Where degree 2 has solutions, their multiples by the other variables tell nothing new.
        repeats = max(0, rows) * (variables - keep)
        rows = equations * (variables + 1) - conditions(variables, 3, keep) - repeats
    return max(0, min(ROWS, rows))


@dataclass(frozen=True, eq=False)
class LinearSystems:
    """As kernels/crossbred.h takes them. The tables are over the variables that are not kept."""

    weights: Words
    """For each multiplier and equation. The last multiplier is 1."""
    columns: Words
    constant: Words

    @staticmethod
    def derive(table: Bytes, degree: int, keep: int, rng: random.Random) -> "LinearSystems":
        weights = _weights(table, degree, keep, rng)
        cubic = _combined(table, weights)
        if cubic[:keep, :keep].any():
            raise CheckError("an equation derived for Crossbred is not linear")
        parts = (cubic[:keep, keep:, keep:], cubic[keep:, keep:, keep:])
        return LinearSystems(weights, *map(np.ascontiguousarray, parts))

    def at(self, point: int, values: list[int]) -> int:
        """The 32 at a point where the equations have these values, from the weights alone."""
        ones = [i for i in range(point.bit_length()) if point >> i & 1] + [-1]
        chosen = self.weights[ones][:, np.flatnonzero(values)]
        return int(np.bitwise_xor.reduce(chosen, axis=None))

    def steps(self, inner: int) -> Words:
        """For each step of the Gray code, the change in the terms of top degree."""
        keep, inner = len(self.columns), min(inner, len(self.constant) - 1)
        values = np.zeros((1 << inner, (keep + 4) // 4 * 4), np.uint32)
        for i, j in itertools.combinations(range(inner), 2):
            values[1 << i | 1 << j, :keep] = self.columns[:, i, j]
            values[1 << i | 1 << j | 1 << np.arange(j + 1, inner), keep] = self.constant[
                i, j, j + 1 : inner
            ]
        for bit in range(inner):  # Moebius's transform turns coefficients into values.
            halves = values.reshape(-1, 2, values.shape[1] << bit)
            halves[:, 1] ^= halves[:, 0]
        order = np.arange(1 << inner)
        values[:] = values[order ^ order >> 1]
        changes: Words = values ^ np.roll(values, 1, axis=0)
        return changes

    @cached_property
    def solvable_share(self) -> float:
        """Of a sample of its systems. Structure can make it far larger than theory says."""
        side = len(self.constant)
        masks = np.random.default_rng(side).integers(0, 2, (side, _SAMPLES), np.uint32)
        masks[-1] = 1

        def evaluated(table: Words, degree: int) -> Words:
            values = np.broadcast_to(table[..., None], (*table.shape, _SAMPLES))
            for _ in range(degree):
                total = np.zeros_like(values[..., 0, :])
                for i in range(side):
                    total ^= values[..., i, :] * masks[i]
                values = total
            return values

        rows = np.vstack([evaluated(self.columns, 2), evaluated(self.constant, 3)])
        for i in range(len(self.columns)):
            rows[i + 1 :] = np.minimum(rows[i + 1 :], rows[i + 1 :] ^ rows[i])
        return float(np.mean(rows[-1] == 0))


def _weights(table: Bytes, degree: int, keep: int, rng: random.Random) -> Words:
    """The matrix is eliminated from its last multipliers down, where it is block diagonal."""
    n, width = len(table) - 1, 8 * table.shape[2]
    terms = [[int.from_bytes(each, "little") for each in row] for row in table[:keep]]
    # Multiplier 1 has the lowest bits of a condition, and variable l those of place l + 1.
    pivots: dict[int, int] = {}
    for a, b in itertools.combinations(range(keep), 2):
        pair, place_a, place_b = terms[a][b], (a + 1) * width, (b + 1) * width
        rows = [pair]
        if degree == 3:
            rows[0] |= (pair ^ terms[b][n]) << place_a | (pair ^ terms[a][n]) << place_b
            rows += (
                terms[b][c] << place_a | terms[a][c] << place_b | pair << (c + 1) * width
                for c in range(b + 1, n)
            )
        for row in rows:
            while (lead := row.bit_length()) in pivots:
                row ^= pivots[lead]
            if row:
                pivots[lead] = row

    unknowns, ascending = (n + 1) * width, sorted(pivots.items())
    solutions = []
    for _ in range(ROWS):
        solution = rng.getrandbits(unknowns if degree == 3 else width)
        for lead, row in ascending:
            if (row & solution).bit_count() & 1:
                solution ^= 1 << lead - 1
        solutions.append(solution.to_bytes(unknowns // 8, "little"))
    data = np.frombuffer(b"".join(solutions), np.uint8).reshape(ROWS, -1)
    bits = np.unpackbits(data, axis=1, bitorder="little")
    words = np.ascontiguousarray(np.packbits(bits, axis=0, bitorder="little").T).view("<u4")
    return np.roll(words.reshape(n + 1, width), -1, axis=0)


def _combined(table: Bytes, weights: Words) -> Words:
    """The sums, in a cubic table. A monomial's variables ascend, and 1 fills the places left."""
    n = len(table) - 1
    i, j = np.triu_indices(n + 1)
    bits = np.unpackbits(table[i, j], axis=1, bitorder="little").T.astype(np.uint32)
    multipliers = np.flatnonzero(weights.any(axis=1))
    sums = np.zeros((len(multipliers), len(i)), np.uint32)
    for weight, terms in zip(weights[multipliers].T, bits, strict=True):
        sums ^= weight[:, None] * terms
    factor: NDArray[np.intp] = multipliers[:, None]
    factor = np.where((factor == i) | (factor == j), n, factor)  # x x = x
    places = np.sort(np.stack(np.broadcast_arrays(factor, i, j)), axis=0)
    cubic = np.zeros((n + 1,) * 3, np.uint32)
    np.bitwise_xor.at(cubic, (places[0], places[1], places[2]), sums)
    return cubic
