"""`warpmath mq verify`."""

from dataclasses import dataclass

from warpmath.mq import formats
from warpmath.mq.system import as_bits, failures


@dataclass(frozen=True)
class Verification:
    """It is true if the solution is right."""

    solution: str
    equations: int
    failing: tuple[int, ...]
    """The equations that do not hold, counted from 1."""

    def __bool__(self) -> bool:
        return not self.failing


def verify(system: object, solution: object) -> Verification:
    """Evaluate each equation. `solution` is a text in any style, a path, bits or a mapping."""
    equations = formats.convert(system)
    point = formats.read_solution(solution, equations)
    failing = tuple(index + 1 for index in failures(equations, point))
    return Verification(as_bits(point, len(equations.variables)), equations.equations, failing)
