"""`warpmath digits`."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Unpack

from warpmath.arith.expression import Integer
from warpmath.digits import sharding
from warpmath.digits.certificate import Certificate
from warpmath.digits.outputs import BFile, CertificateFile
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
    force: bool = False,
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
        force: replace them even if they hold another question's result, or a longer search's.
        options: those of every search, such as device, time_limit and journal.

    Raises:
        InputError: an argument cannot be used, or the question is trivial.
        DeviceError: a device cannot be used, or keeps giving wrong results.
        OutputError: the search has ended, but a file could not be written. It has the result.
    """
    started = time.monotonic()
    wishes = Wishes.read(below, start, power, base, allow, trailing, count, method)
    if bfile is not None and wishes.start:
        raise InputError("a b-file holds records, so its search must start at 0")
    files = {"the b-file": bfile, "the certificate": certificate}
    if Shard.read(options.get("shard")).is_partial and (bfile, certificate) != (None, None):
        raise InputError("a b-file or a certificate needs the whole search, which no shard has")
    outfile.check_distinct(files | {"the journal": options.get("journal")})
    outputs = [
        kind(path, wishes, force)
        for kind, path in ((CertificateFile, certificate), (BFile, bfile))
        if path is not None
    ]
    searcher = Searcher(wishes)
    with Search(wishes.identity, **options) as session:
        with suppress(InterruptedError):
            searcher.run(session)
        result = searcher.result(session, time.monotonic() - started)
        result = session.conclude(result, **sharding.figures(result))
        for output in outputs if result.complete else ():
            with session.last_write():
                output.write(Certificate.of(wishes, result, searcher.ledger))
    return result
