"""A model of the kernels' time, from their counts of instructions. It is fixed, so plans repeat."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from warpmath.devices.base import CUDA
from warpmath.mq import crossbred
from warpmath.mq.programs import LANES, TILE_BITS

# Instructions a second for each of a wave's items, and those that one word of a tile takes. They
# are fitted to an H100 and to server CPUs of 2023.
_RATES = {
    CUDA: (0.95e9, 1.8),
    "avx512ifma": (6.5e9, 2.6),
    "avx512": (6.5e9, 2.6),
    "avx2": (1e10, 2.9),
    "portable": (1e10, 3.9),
}
_CUBE_INSTRUCTIONS = 2500  # Working out a cube's coefficients from its prefix.
_STEP_INSTRUCTIONS = 25  # Of Crossbred's Gray code, beside the columns.
_SIFT_EQUATIONS = 16
_BLOCK_SECONDS = 0.003  # The host's tables, and the launches that test them.
_DERIVING_SECONDS, _ROW_SUM_SECONDS, _TERM_SECONDS = 0.004, 1.2e-7, 1.5e-9


class Machine(NamedTuple):
    """Some devices together."""

    lane_instructions: float
    """In a second."""
    points: float
    """That `locate` searches in a second. `sift` has two to a lane."""

    @staticmethod
    def of(devices: Iterable[tuple[str, int]]) -> "Machine":
        """Each is its instruction set, and the items of its wave."""
        rates = [(items * LANES[isa] * _RATES[isa][0], _RATES[isa][1]) for isa, items in devices]
        return Machine(sum(rate for rate, _ in rates), sum(rate / each for rate, each in rates))

    def cube_seconds(self, bits: int) -> float:
        points = 2.0 ** max(bits, TILE_BITS)
        return _CUBE_INSTRUCTIONS / self.lane_instructions + points / self.points

    def sifting_seconds(self, equations: int) -> float:
        """For each point."""
        flagged = min(1.0, 2.0 ** (TILE_BITS - min(equations, _SIFT_EQUATIONS)))
        return 0.5 / self.points + flagged * self.cube_seconds(TILE_BITS) / 2.0**TILE_BITS

    def crossbred_seconds(self, keep: int, solvable: float) -> float:
        """For each point, if this share of the linear systems is solvable."""
        system = (keep * (keep + 2) + _STEP_INSTRUCTIONS) / self.lane_instructions
        return (system + solvable * self.cube_seconds(keep)) / 2.0**keep


def block_seconds(variables: int, equations: int, degree: int | None, keep: int) -> float:
    """The host's time for each block."""
    if degree is None:
        return _BLOCK_SECONDS
    equations = min(equations, crossbred.useful_equations(keep))
    multipliers = 1 if degree == 2 else variables + 1
    rows = crossbred.conditions(variables, degree, keep)
    # Rows that the diagonal blocks do not absorb meet all the others that are like them.
    dense = max(0, rows - min(equations, math.comb(keep, 2)) * max(0, multipliers - keep - 1))
    sums = rows * (equations / 2 + 2 * crossbred.ROWS) + dense**2 / 4
    terms = multipliers * variables**2 / 2 * (equations + 40)
    return _BLOCK_SECONDS + _DERIVING_SECONDS + sums * _ROW_SUM_SECONDS + terms * _TERM_SECONDS
