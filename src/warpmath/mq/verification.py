"""`warpmath mq verify`."""

from dataclasses import dataclass

from warpmath.mq import formats
from warpmath.mq.system import as_bits, failures


@dataclass(frozen=True)
class Verification:
    """It is true if it is `valid`."""

    solution: str
    equations: int
    failing: tuple[int, ...]
    """The equations that do not hold, counted from 1."""

    @property
    def valid(self) -> bool:
        """The solution is right."""
        return not self.failing

    def __bool__(self) -> bool:
        return self.valid


def verify(system: object, solution: object) -> Verification:
    """Evaluate each equation. `solution` is a text in any style, a path, bits or a mapping."""
    equations = formats.convert(system)
    point = formats.read_solution(solution, equations)
    failing = tuple(index + 1 for index in failures(equations, point))
    return Verification(as_bits(point, len(equations.variables)), equations.equations, failing)
