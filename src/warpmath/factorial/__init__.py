"""Prime factors of numbers that are made of factorials, multifactorials and primorials."""

from typing import TYPE_CHECKING

from warpmath import lazy

__all__ = ["Factor", "Result", "residues", "sieve"]

if TYPE_CHECKING:
    from warpmath.factorial.arrays import residues
    from warpmath.factorial.results import Factor, Result
    from warpmath.factorial.sieving import sieve
else:
    __getattr__, __dir__ = lazy.exports(
        __name__,
        {"Factor": "results", "Result": "results", "residues": "arrays", "sieve": "sieving"},
    )
