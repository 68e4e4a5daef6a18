"""What `warpmath mq solve` reports."""

from collections.abc import Mapping
from dataclasses import dataclass

from warpmath.jobs.search import SearchResult
from warpmath.mq.wishes import Method
from warpmath.text import duration


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(SearchResult):
    variables: tuple[str, ...]
    solutions: tuple[str, ...]
    """Ascending. Each has a 0 or a 1 for each of `variables`. None exists only if `complete`."""
    method: Method
    parameters: Mapping[str, int]
    """`variables` and `equations` that elimination left; for Crossbred also `degree`, `keep`, the
    `block_variables` that the host leaves free, and the `cell_variables` of its matrix."""
    expected_seconds: float
    """By the cost model, if solutions are as common as in a random system."""
    whole_seconds: float
    """For the whole space."""
    covered: int
    """Of the `space` points that elimination left."""
    space: int
    candidates: int
    """The points that passed a device's filters, and were checked by the host."""
    phases: Mapping[str, float]
    """Seconds, summed over the devices."""


def describe(method: Method, parameters: Mapping[str, int], seconds: float, whole: float) -> str:
    """The plan, in a sentence."""
    if not parameters["variables"]:
        return "linear algebra alone settles this system"
    how = "exhaustive search"
    if method == "crossbred":
        how = "Crossbred with D={degree}, k={keep}".format_map(parameters)
        if parameters["cell_variables"] < parameters["variables"]:
            how += ", in cells of {cell_variables} variables".format_map(parameters)
    n, m = parameters["variables"], parameters["equations"]
    sentence = f"{how}, on {n} variable{'s' * (n != 1)} and {m} equation{'s' * (m != 1)}"
    sentence += f"; expected time {_roughly(seconds)}"
    if _roughly(whole) == _roughly(seconds):
        return sentence
    return f"{sentence} if solutions are common, and {_roughly(whole)} for the whole space"


def _roughly(seconds: float) -> str:
    return duration(seconds) if seconds >= 1 else "under 1 s"
