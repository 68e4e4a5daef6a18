"""Integer factoring with elliptic curves."""

from typing import TYPE_CHECKING

from warpmath import lazy

__all__ = ["Find", "Result", "resume", "run", "run_many"]

if TYPE_CHECKING:
    from warpmath.ecm.fixed import resume, run, run_many
    from warpmath.ecm.tasks import Find, Result
else:
    __getattr__, __dir__ = lazy.exports(
        __name__,
        {
            "Find": "tasks",
            "Result": "tasks",
            "resume": "fixed",
            "run": "fixed",
            "run_many": "fixed",
        },
    )
