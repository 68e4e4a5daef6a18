"""Records across shards. No shard can tell alone whether its contenders are records."""

from collections.abc import Iterable
from typing import Any

from warpmath.digits.findings import Record, rising
from warpmath.digits.question import Reading
from warpmath.digits.results import Result
from warpmath.jobs.events import Found

ITEMS_A_SHARD = 16  # At least, so that shards get about the same work.


def as_found(record: Record) -> Found:
    return Found(record.exponent, f"record: n = {record.exponent}, with {record.digits} digits")


def figures(result: Result) -> dict[str, Any]:
    """For the run's `Outcome`."""
    contenders = [[each.exponent, each.digits] for each in result.contenders]
    return {
        "contenders": contenders,
        "sums": {} if result.count is None else {"count": result.count},
    }


def last_records(contenders: Iterable[list[int]]) -> list[Found]:
    """Those of the last tree, from the contenders of all the shards."""
    readings = sorted(Reading(n, run, False) for n, run in contenders)
    return [as_found(Record(each.exponent, each.run)) for each in rising(readings)]
