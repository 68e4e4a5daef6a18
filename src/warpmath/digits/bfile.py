"""The records as an OEIS b-file."""

from collections.abc import Sequence

from warpmath.digits.findings import Record
from warpmath.files import FilePath, outfile


def write(path: FilePath, records: Sequence[Record]) -> None:
    """Line k has the least n >= 1 whose power has k allowed low digits."""
    with outfile.replacing(path) as file:
        done = 0
        for record in records:
            for digits in range(done + 1, record.digits + 1):
                file.write(f"{digits} {record.exponent}\n".encode())
            done = record.digits
