"""Crossbred's algebra: sums of the equations that are nearly linear in the k lowest variables.

Each is the sum of w_le x_l f_e over the equations f_e and the multipliers x_l: at degree 2 just 1,
and at degree 3 a cell's variables too. A term with two kept variables must vanish, which is one
linear condition on the weights w. Those on x_a x_b x_c are the same in every cell of a block, and
are solved here. The device meets the C(k, 2) on x_a x_b for each cell, so it is given 32 solutions
more than that. They are random ones, since sparse ones filter poorly.
"""

import itertools
import math
import random
from dataclasses import dataclass

import numpy as np

from warpmath.errors import CheckError
from warpmath.mq import tables
from warpmath.mq.programs import combination_words
from warpmath.mq.tables import Bytes, Words

ROWS = 32


def useful_equations(keep: int) -> int:
    """With so many, degree 2 already fills every row."""
    return math.comb(keep, 2) + ROWS + 8


def conditions(variables: int, degree: int, keep: int) -> int:
    pairs = math.comb(keep, 2)
    return pairs if degree == 2 else pairs * (variables - keep + 1) + math.comb(keep, 3)


def expected_rows(variables: int, equations: int, degree: int, keep: int) -> int:
    """How many of the 32 are independent at one point of a generic system, in such a cell."""
    rows = equations - conditions(variables, 2, keep)
    if degree == 3:
        # Where degree 2 has solutions, their multiples by the other variables tell nothing new.
        repeats = max(0, rows) * (variables - keep)
        rows = equations * (variables + 1) - conditions(variables, 3, keep) - repeats
    return max(0, min(ROWS, rows))


@dataclass(frozen=True, eq=False)
class Combinations:
    """A block's equations, as kernels/cutting.h takes them. Each last axis has one bit for each."""

    keep: int
    in_cell: int
    """The variables of a cell."""
    weights: Words
    """For each multiplier and equation. The last multiplier is 1."""
    cubic: Words
    """A monomial's variables ascend, and 1 fills the places left."""

    @staticmethod
    def derive(
        table: Bytes, degree: int, keep: int, in_cell: int, rng: random.Random
    ) -> "Combinations":
        multiplied, width = in_cell if degree == 3 else 0, 8 * table.shape[2]
        pivots = _echelon(table, keep, multiplied)
        solutions = _solutions(pivots, (multiplied + 1) * width, combination_words(keep), rng)
        weights = solutions.reshape(multiplied + 1, width, -1)
        cubic = _combined(table, weights)
        if cubic[:keep, :keep, :in_cell].any():
            raise CheckError("an equation derived for Crossbred is not linear")
        return Combinations(keep, in_cell, weights, cubic)

    def at(self, point: int, values: list[int]) -> int:
        """At a point where the system's equations have these values, from the weights alone."""
        ones = [i for i in range(len(self.weights) - 1) if point >> i & 1] + [-1]
        chosen = self.weights[ones][:, np.flatnonzero(values)]
        return int.from_bytes(np.bitwise_xor.reduce(chosen, axis=(0, 1)).tobytes(), "little")

    def sums(self) -> Words:
        """With all of a cell's variables at 1: a square table in the others."""
        cubic, in_cell, total = self.cubic, self.in_cell, np.bitwise_xor.reduce
        by_first = total(cubic[:in_cell], axis=0)
        sums: Words = by_first[in_cell:, in_cell:] ^ cubic[in_cell:, in_cell:, -1]
        sums[:, -1] ^= total(by_first[:in_cell, in_cell:], axis=0)
        sums[-1, -1] ^= total(by_first[:in_cell, :in_cell], axis=(0, 1))
        return sums


def _echelon(table: Bytes, keep: int, multiplied: int) -> dict[int, int]:
    """The conditions on x_a x_b x_c, by their lengths. Weight w_le is bit l * width + e.

    The matrix is eliminated from its last multipliers down, where it is block diagonal.
    """
    width = 8 * table.shape[2]
    terms = [[int.from_bytes(each, "little") for each in row] for row in table[:keep]]
    pivots: dict[int, int] = {}
    for a, b in itertools.combinations(range(keep), 2):
        for c in range(b + 1, multiplied):
            row = terms[b][c] << a * width | terms[a][c] << b * width | terms[a][b] << c * width
            while (lead := row.bit_length()) in pivots:
                row ^= pivots[lead]
            if row:
                pivots[lead] = row
    return pivots


def _solutions(pivots: dict[int, int], unknowns: int, words: int, rng: random.Random) -> Words:
    """Random ones, with a bit for each. Back-substitution takes eight unknowns at a time."""
    size = unknowns // 8
    matrix = np.zeros((unknowns, size), np.uint8)
    for lead, row in pivots.items():
        matrix[lead - 1] = np.frombuffer((row ^ 1 << lead - 1).to_bytes(size, "little"), np.uint8)
    data = bytearray(rng.randbytes(4 * words * unknowns))
    values = np.frombuffer(data, np.uint32).reshape(unknowns, words)
    values[[lead - 1 for lead in pivots]] = 0
    sums = np.zeros((256, words), np.uint32)  # Of each subset of the eight.
    for byte in range(-(-max(pivots, default=0) // 8)):
        later, subsets = values[8 * byte :], matrix[8 * byte :, byte]
        for bit in range(8):
            sums[1 << bit : 2 << bit] = sums[: 1 << bit] ^ (later[bit] ^ sums[subsets[bit]])
        later ^= sums.take(subsets, axis=0)
    return values


def _combined(table: Bytes, weights: Words) -> Words:
    n, (first, second) = len(table) - 1, np.triu_indices(len(table))
    cubic = np.zeros((n + 1, n + 1, n + 1, weights.shape[2]), np.uint32)
    sums = tables.product(table[first, second], weights.swapaxes(0, 1))
    cubic[first, second, n] = sums[:, -1]
    square = np.zeros_like(cubic[0])
    for i in range(len(weights) - 1):  # x_i goes first, between or last; and x_i x_i = x_i.
        square[first, second], before, after = sums[:, i], slice(i), slice(i + 1, None)
        cubic[i, after, after] ^= square[after, after]
        cubic[before, i, after] ^= square[before, after]
        cubic[before, before, i] ^= square[before, before]
        cubic[before, i, n] ^= square[before, i]
        cubic[i, after, n] ^= square[i, after]
    return cubic
