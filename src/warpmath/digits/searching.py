"""`warpmath digits`."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Unpack

from warpmath.arith.expression import Integer
from warpmath.digits import bfile as bfiles
from warpmath.digits import sharding
from warpmath.digits.certificate import Certificate
from warpmath.digits.results import Result
from warpmath.digits.searcher import Searcher
from warpmath.digits.wishes import Wishes
from warpmath.errors import InputError
from warpmath.files import FilePath, outfile
from warpmath.jobs.search import Search, SearchOptions
from warpmath.jobs.shards import Shard


def search(
    below: Integer,
    *,
    start: Integer = 0,
    power: Integer = 2,
    base: Integer = 3,
    allow: str | Iterable[Integer] = (0, 1),
    trailing: Integer | None = None,
    count: bool = False,
    method: str = "auto",
    bfile: FilePath | None = None,
    certificate: FilePath | None = None,
    **options: Unpack[SearchOptions],
) -> Result:
    """Find each n from `start` to below `below` for which power^n has only allowed digits.

    Args:
        allow: the digits, as a list or as text such as "0,1" or "1..9".
        trailing: also list each n whose power has so many allowed low digits.
        count: only count those.
        method: auto, lift or scan.
        bfile: where to write the records, as an OEIS b-file.
        certificate: where to write the evidence, for `verify`. Both files are written only when
            the search is complete.
        options: those of every search, such as device, time_limit and journal.

    Raises:
        InputError: an argument cannot be used, or the question is trivial.
        DeviceError: a device cannot be used, or keeps giving wrong results.
    """
    started = time.monotonic()
    wishes = Wishes.read(below, start, power, base, allow, trailing, count, method)
    if bfile is not None and wishes.start:
        raise InputError("a b-file holds records, so its search must start at 0")
    files = {"the b-file": bfile, "the certificate": certificate}
    if Shard.read(options.get("shard")).is_partial and (bfile, certificate) != (None, None):
        raise InputError("a b-file or a certificate needs the whole search, which no shard has")
    outfile.check_distinct(files | {"the journal": options.get("journal")})
    for role, path in files.items():
        if path is not None:
            outfile.check_writable(path, role)
    searcher = Searcher(wishes)
    with Search(wishes.identity, **options) as session:
        with suppress(InterruptedError):
            searcher.run(session)
        result = searcher.result(session, time.monotonic() - started)
        result = session.conclude(result, **sharding.figures(result))
    if result.complete and certificate is not None:
        Certificate.of(wishes, result, searcher.ledger).write(certificate)
    if result.complete and bfile is not None:
        bfiles.write(bfile, result.records)
    return result
