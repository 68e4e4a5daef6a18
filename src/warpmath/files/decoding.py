"""Turn a file's bytes into plain text as they come, whichever system or editor saved them.

In each stream of pieces, None stands for one that has yet to be written.
"""

import codecs
import io
import json
import os
from collections.abc import Generator, Iterator
from itertools import chain

from warpmath.errors import InputError
from warpmath.files import FilePath, archives, pasted

_TELLING_BYTES = 5  # They give the compression, or the encoding.


def texts(chunks: Iterator[bytes | None], name: str) -> Iterator[str | None]:
    """With \\n for every line break, and typed signs for pasted ones."""
    head = yield from _head(chunks)
    if kind := archives.kind_of(head):
        chunks = archives.unpacked(chain([head], chunks), kind, name)
        head = yield from _head(chunks)
    # A comment in a legacy encoding does no harm. Elsewhere, its line is refused.
    characters = codecs.getincrementaldecoder(json.detect_encoding(head))("replace")
    decoder = io.IncrementalNewlineDecoder(characters, translate=True)
    for data in chain([head], chunks):
        yield None if data is None else pasted.plain(decoder.decode(data))
    yield decoder.decode(b"", final=True)


def check_rewritable(path: FilePath) -> None:
    """Only plain UTF-8 is written, which would spoil a file of any other kind."""
    if not os.path.isfile(path):
        return
    try:
        with open(path, "rb") as file:
            head = file.read(_TELLING_BYTES)
    except OSError:  # If that matters, writing will say so.
        return
    refusal = f"cannot write to {os.fspath(path)}"
    if kind := archives.kind_of(head):
        raise InputError(f"{refusal}: it is compressed with {kind}; unpack it first")
    if not (encoding := json.detect_encoding(head)).startswith("utf-8"):
        raise InputError(f"{refusal}: it is in {encoding[:6].upper()}; save it as UTF-8 first")


def _head(chunks: Iterator[bytes | None]) -> Generator[None, None, bytes]:
    """A whole line will do, since a pipe's writer may wait for the answer to it."""
    head = b""
    for data in chunks:
        if data is None:
            yield None
        elif len(head := head + data) >= _TELLING_BYTES or b"\n" in head:
            break
    return head
