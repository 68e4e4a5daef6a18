"""Turn files and Python objects into systems, and systems and solutions into text."""

from typing import TYPE_CHECKING

from warpmath import lazy

FORMATS = ("fukuoka", "libfes", "bosphorus", "wdsat", "sage", "magma", "msolve")
"""The last three name one reader."""
STYLES = ("names", "bits", "fukuoka", "hex")
"""Of a solution's text."""

__all__ = [
    "FORMATS",
    "STYLES",
    "convert",
    "fukuoka_lines",
    "read",
    "read_solution",
    "solution_writer",
    "write_fukuoka",
]

if TYPE_CHECKING:
    from warpmath.mq.formats.fukuoka import fukuoka_lines, write_fukuoka
    from warpmath.mq.formats.reading import convert, read
    from warpmath.mq.formats.solutions import read_solution, solution_writer
else:
    __getattr__, __dir__ = lazy.exports(
        __name__,
        {
            "convert": "reading",
            "fukuoka_lines": "fukuoka",
            "read": "reading",
            "read_solution": "solutions",
            "solution_writer": "solutions",
            "write_fukuoka": "fukuoka",
        },
    )
