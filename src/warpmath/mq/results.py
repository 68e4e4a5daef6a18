"""What `warpmath mq solve` reports."""

from collections.abc import Mapping
from dataclasses import dataclass

from warpmath.jobs.events import duration
from warpmath.jobs.search import SearchResult
from warpmath.mq.wishes import Method


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(SearchResult):
    variables: tuple[str, ...]
    solutions: tuple[str, ...]
    """Ascending. Each has a 0 or a 1 for each of `variables`. None exists only if `complete`."""
    method: Method
    parameters: Mapping[str, int]
    """`variables` and `equations` that elimination left; for Crossbred also `degree`, `keep`, and
    the `block_variables` that its matrix is built on."""
    expected_seconds: float
    """By the cost model, for the whole search."""
    covered: int
    """Of the `space` points that elimination left."""
    space: int
    candidates: int
    """The points that passed a device's filters, and were checked by the host."""
    phases: Mapping[str, float]
    """Seconds, summed over the devices."""


def describe(method: Method, parameters: Mapping[str, int], seconds: float) -> str:
    """The plan, in a sentence."""
    if not parameters["variables"]:
        return "linear algebra alone settles this system"
    how = "exhaustive search"
    if method == "crossbred":
        how = "Crossbred with D={degree}, k={keep}".format_map(parameters)
        if parameters["block_variables"] < parameters["variables"]:
            how += ", in blocks of {block_variables} variables".format_map(parameters)
    left = "{variables} variables and {equations} equations".format_map(parameters)
    return f"{how}, on {left}; expected time {duration(seconds) if seconds >= 1 else 'under 1 s'}"
