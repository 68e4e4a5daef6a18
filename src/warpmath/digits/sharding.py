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


def outcome(result: Result) -> dict[str, Any]:
    """For the journal."""
    return {"contenders": [[each.exponent, each.digits] for each in result.contenders]}


def last_records(outcomes: Iterable[dict[str, Any]]) -> list[Found]:
    """Those of the last tree, from the outcomes of all the shards."""
    contenders = (Reading(n, run, False) for each in outcomes for n, run in each["contenders"])
    return [as_found(Record(each.exponent, each.run)) for each in rising(sorted(contenders))]
