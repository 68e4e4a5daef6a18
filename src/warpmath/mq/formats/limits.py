"""Checks of an input's size, against what its header promises and what memory allows."""

from warpmath.errors import InputError
from warpmath.mq.system import MAX_VARIABLES
from warpmath.text import excerpt

MAX_TEXT_BYTES = 1 << 28
MAX_LINES = 1 << 21
MAX_EQUATIONS = 1 << 20
MAX_EQUATION_CHARACTERS = 1 << 24  # A dense one in 1,024 variables has under half of that.
MAX_DEPTH = 1000  # Of brackets.
MAX_SYSTEM_BITS = 1 << 32


def check_variables(count: int) -> None:
    if count > MAX_VARIABLES:
        raise InputError(f"there are more than {MAX_VARIABLES:,} variables, which is the limit")
    if count < 1:
        raise InputError("there are no variables")


def check_equations(count: int) -> None:
    if count > MAX_EQUATIONS:
        raise InputError(f"there are more than {MAX_EQUATIONS:,} equations, which is the limit")
    if count < 1:
        raise InputError("there are no equations")


def promised(text: str, what: str) -> int:
    """A header's number of "variables" or of "equations"."""
    if not (text.isascii() and text.isdigit()):
        raise InputError(f"'{excerpt(text, 20)}' is not a number of {what}")
    count = int(text.lstrip("0")[:12] or 0)  # More digits are no less out of range.
    (check_variables if what == "variables" else check_equations)(count)
    return count


def check_promise(equations: int, found: int) -> None:
    if equations != found:
        raise InputError(
            f"the header promises {equations:,} equations, and the file has {found:,}"
            + "; it may be cut short" * (found < equations)
        )
