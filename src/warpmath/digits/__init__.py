"""Powers with restricted digits."""

from typing import TYPE_CHECKING

from warpmath import lazy

__all__ = ["Record", "Result", "Verification", "search", "verify"]

if TYPE_CHECKING:
    from warpmath.digits.findings import Record
    from warpmath.digits.results import Result
    from warpmath.digits.searching import search
    from warpmath.digits.verification import Verification, verify
else:
    __getattr__, __dir__ = lazy.exports(
        __name__,
        {
            "Record": "findings",
            "Result": "results",
            "Verification": "verification",
            "search": "searching",
            "verify": "verification",
        },
    )
