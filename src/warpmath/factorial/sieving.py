"""`warpmath factorial`."""

import logging
import time
from typing import Unpack

from warpmath.arith.expression import Integer
from warpmath.factorial import request
from warpmath.factorial.arguments import Primes
from warpmath.factorial.campaign import Campaign
from warpmath.factorial.family import Family
from warpmath.factorial.request import Request
from warpmath.factorial.results import Result
from warpmath.factorial.sources import Listed
from warpmath.files import FilePath
from warpmath.jobs.search import Search, SearchOptions

_log = logging.getLogger(__name__)


def sieve(
    expression: str | None = None,
    *,
    primes: Primes | None = None,
    primes_file: FilePath | None = None,
    n: range | Integer | None = None,
    first: bool = False,
    limit: Integer | None = None,
    candidates: FilePath | None = None,
    survivors: FilePath | None = None,
    factors: FilePath | None = None,
    factors_format: str = "plain",
    force: bool = False,
    **options: Unpack[SearchOptions],
) -> Result:
    """Find which primes divide a number, or each term of a family. Every factor is checked.

    Args:
        expression: a number such as "1 + 11! + (11!)!", or with `n` a family such as "n!+-1".
        primes: a range or "A..B", for the primes in it; a lone end B; or a sequence of primes.
        primes_file: a file of primes, one a line, in place of `primes`.
        n: a family's range, "A..B", or its only n.
        first: find the least prime alone.
        limit: stop once there are so many factors; five million by default.
        candidates: an ABC file, in place of `expression` and `n`. A lone B starts at its mark.
        survivors: an ABC file to replace with the terms that are left, however the search stops.
        factors: a file to append lines `p | term` to. Its true lines strike their terms.
        factors_format: plain, or mtsieve for the spelling 1008!1+1.
        force: replace `survivors` even if it holds another question's result, or a deeper sieve's.
        options: those of every search, such as device, time_limit and journal.

    Raises:
        InputError: an argument or a file cannot be used.
        DeviceError: a device cannot be used, or keeps giving wrong results.
        OutputError: the search has ended, but a file could not be written. It has the result.
    """
    asked = request.read(
        *(expression, primes, primes_file, n),
        first=first,
        limit=limit,
        candidates=candidates,
        survivors=survivors,
        factors=factors,
        factors_format=factors_format,
        force=force,
        journal=options.get("journal"),
        threads=options.get("threads"),
        shard=options.get("shard"),
    )
    return run(asked, **options)


def run(asked: Request, **options: Unpack[SearchOptions]) -> Result:
    started = time.monotonic()
    with Search(asked.question, **options) as search:
        campaign = Campaign(asked, search)
        campaign.run()
        target, findings = campaign.request.target, campaign.findings
        stopped = campaign.stopped()
        if asked.is_sieved:
            _log.warning("the candidates are already sieved to %d", asked.mark)
        if stopped == "time" and not campaign.has_advanced() and not campaign.has_saved():
            _log.warning("the time ran out before any unit of primes was finished; allow more time")
        result = Result(
            factors=findings.factors(),
            covered=tuple(map(campaign.request.source.numbers, campaign.covered())),
            listed=isinstance(asked.source, Listed),
            candidates_left=findings.left if isinstance(target, Family) else None,
            complete=stopped == "exhausted",
            stopped=stopped,
            devices=tuple(device.name for device in campaign.devices) or ("cpu",),
            seconds=time.monotonic() - started,
        )
        least = {"least_prime": result.factors[0].p} if asked.first and result.factors else {}
        return search.conclude(result, least=least)
