"""Run a search from the command line: signals, progress, the report and the exit status."""

from __future__ import annotations

import argparse
import json
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypeVar

from warpmath.cli import messages, options, process

if TYPE_CHECKING:
    from warpmath.jobs.events import Event
    from warpmath.jobs.search import SearchOptions, SearchResult

_Result = TypeVar("_Result", bound="SearchResult")

_TIME_LIMIT_STATUS = 3
_SIGNAL_STATUS_BASE = 128
# When numbers stop for different reasons, the report gives the first of these that occurs.
_STOP_PRECEDENCE = ("signal", "time", "limit", "found", "exhausted")


def run(
    arguments: argparse.Namespace,
    search: Callable[..., Iterable[_Result]],
    as_text: Callable[[_Result], str],
    as_json: Callable[[_Result], dict[str, Any]],
) -> int:
    """`search` takes the SearchOptions. `as_json` gives a result's own keys, with `covered`."""
    from warpmath.cli.progress import Display

    started, cancel, results = time.monotonic(), threading.Event(), []
    with process.catching_signals(cancel) as caught, closing(Display()) as display:

        def on_event(event: Event) -> None:
            sys.stdout.flush()  # Results come in bursts, and are flushed when work goes on.
            if not arguments.quiet:
                display.show(event)

        settings: SearchOptions = {
            "device": arguments.device,
            "threads": options.threads(arguments),
            "seed": arguments.seed,
            "time_limit": arguments.time_limit,
            "journal": arguments.journal,
            "progress": on_event,
            "cancel": cancel,
        }
        for result in search(**settings):
            results.append(result)
            display.close()
            if not arguments.json:
                print(as_text(result))
    sys.stdout.flush()
    stopped = min((result.stopped for result in results), key=_STOP_PRECEDENCE.index)
    if arguments.json:
        entries = [as_json(r) | {"complete": r.complete, "stopped": r.stopped} for r in results]
        report = {
            "results": entries,
            "complete": all(result.complete for result in results),
            "stopped": stopped,
            "covered": [entry["covered"] for entry in entries],
            "devices": list(dict.fromkeys(name for result in results for name in result.devices)),
            "seconds": round(time.monotonic() - started, 3),
        }
        print(json.dumps(report, check_circular=False))
    if stopped not in ("signal", "time"):
        return 0
    cause = "interrupted" if stopped == "signal" else "stopped at the time limit"
    advice = "run the same command to continue"
    if not arguments.journal:
        advice = "with --journal FILE, a search can be continued"
    if not arguments.quiet:
        messages.say(f"warpmath: {cause}; {advice}")
    return _SIGNAL_STATUS_BASE + caught[0] if stopped == "signal" else _TIME_LIMIT_STATUS


def decimal(value: int) -> str:
    """Python itself refuses to print more than 4,300 digits."""
    try:
        return str(value)
    except ValueError:
        from gmpy2 import mpz

        return str(mpz(value))
