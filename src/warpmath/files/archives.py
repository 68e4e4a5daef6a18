"""Unpack gzip, bzip2 and xz as the data comes, in pieces of a bounded size.

It goes stream by stream, since `bz2.open` and `lzma.open` drop a damaged second one in silence.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from warpmath.errors import InputError

_MAGIC = re.compile(rb"(?P<bzip2>BZh[1-9])|(?P<gzip>\x1f\x8b)|(?P<xz>\xfd7zXZ)")
_PIECE_BYTES = 1 << 16


def kind_of(head: bytes) -> str | None:
    """From a file's first bytes. None if it is not compressed."""
    magic = _MAGIC.match(head)
    return magic.lastgroup if magic else None


def unpacked(chunks: Iterable[bytes | None], kind: str, name: str) -> Iterator[bytes | None]:
    """None, which stands for data yet to be written, is handed on."""
    stream, fault = _decompressor(kind)
    for data in chunks:
        if data is None:
            yield None
            continue
        is_full = False
        while data or is_full:
            if stream.eof:  # Zeros may pad it, and another may follow.
                if not (data := data.lstrip(b"\0")):
                    break
                stream, fault = _decompressor(kind)
            try:
                piece = stream.decompress(data, _PIECE_BYTES)
            except fault as error:
                raise InputError(f"{name} is damaged: its {kind} data is not valid") from error
            # What did not fit, zlib hands back and the others keep.
            data = stream.unused_data if stream.eof else getattr(stream, "unconsumed_tail", b"")
            is_full = len(piece) == _PIECE_BYTES
            yield piece
    if not stream.eof:
        raise InputError(f"{name} is cut short: its {kind} data ends too soon")


def _decompressor(kind: str) -> tuple[Any, type[Exception]]:
    """And what it raises for bad data."""
    if kind == "gzip":
        import zlib

        return zlib.decompressobj(16 + zlib.MAX_WBITS), zlib.error
    if kind == "bzip2":
        import bz2

        return bz2.BZ2Decompressor(), OSError
    import lzma

    return lzma.LZMADecompressor(), lzma.LZMAError
