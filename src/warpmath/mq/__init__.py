"""Quadratic equations over GF(2)."""

from typing import TYPE_CHECKING

from warpmath import lazy

__all__ = [
    "Generated",
    "Result",
    "System",
    "Verification",
    "convert",
    "generate",
    "read",
    "solve",
    "verify",
]

if TYPE_CHECKING:
    from warpmath.mq.formats import convert, read
    from warpmath.mq.generation import Generated, generate
    from warpmath.mq.results import Result
    from warpmath.mq.solving import solve
    from warpmath.mq.system import System
    from warpmath.mq.verification import Verification, verify
else:
    __getattr__, __dir__ = lazy.exports(
        __name__,
        {
            "Generated": "generation",
            "Result": "results",
            "System": "system",
            "Verification": "verification",
            "convert": "formats",
            "generate": "generation",
            "read": "formats",
            "solve": "solving",
            "verify": "verification",
        },
    )
