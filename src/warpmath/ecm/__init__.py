"""Integer factoring with elliptic curves."""

from typing import TYPE_CHECKING

from warpmath import lazy

__all__ = ["Find", "Result", "run"]

if TYPE_CHECKING:
    from warpmath.ecm.fixed import Find, Result, run
else:
    __getattr__ = lazy.exports(__name__, dict.fromkeys(__all__, "fixed"))
