"""A user's text file as numbered lines, whichever system or editor saved it."""

import codecs
import io
import json
import os
import select
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import NamedTuple, Self, cast

from warpmath.errors import InputError

_CHUNK_BYTES = 1 << 16
_TELLING_BYTES = 4  # They give the encoding.


class Line(NamedTuple):
    number: int
    text: str
    """Stripped. Blank lines and those that start with # are left out."""
    is_open: bool
    """No line break ends it. A full disk or a kill may have cut it."""


class TextFile:
    """The file at `path`, or standard input for "-". A pipe's lines come as they are written."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = "standard input" if path == "-" else os.fspath(path)
        self._resources = ExitStack()
        if path == "-" and sys.stdin is None:
            raise InputError("cannot read standard input: it is closed")
        try:
            self._file = (
                cast(io.BufferedReader, sys.stdin.buffer)
                if path == "-"
                else self._resources.enter_context(open(path, "rb"))  # noqa: SIM115
            )
        except OSError as error:
            raise self._unreadable(error) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def __iter__(self) -> Iterator[Line]:
        for line in self.arrivals():
            if line:
                yield line
            else:
                self.wait(None)

    def arrivals(self) -> Iterator[Line | None]:
        """The lines, and None whenever the next one has yet to be written. It never waits."""
        number, begun = 1, list[str]()
        for text in self._texts():
            if text is None:
                yield None
                continue
            if number == 1 and "\0" in text.partition("\n")[0]:  # Later, it is one bad line.
                raise InputError(f"{self.name} holds binary data, not text in UTF-8 or UTF-16")
            # Files that were joined have a byte-order mark in the middle.
            *ends, rest = text.replace("\ufeff", "").split("\n")
            for end in ends:
                yield from _line(number, "".join([*begun, end]), is_open=False)
                number, begun = number + 1, []
            begun.append(rest)
        yield from _line(number, "".join(begun), is_open=True)

    def wait(self, seconds: float | None) -> bool:
        """Until there is more to read, or the file has ended. False if the time ran out."""
        with suppress(OSError, ValueError):  # It has no descriptor.
            return bool(select.select([self._file], [], [], seconds)[0])
        return True

    def error(self, line: int, cause: object) -> InputError:
        return InputError(f"{self.name}, line {line}: {cause}")

    def _texts(self) -> Iterator[str | None]:
        decoder, data, has_ended = None, b"", False
        while not has_ended:
            if not self.wait(0):
                yield None
                continue
            try:
                chunk = self._file.read1(_CHUNK_BYTES)
            except OSError as error:
                raise self._unreadable(error) from error
            data, has_ended = data + chunk, not chunk
            if decoder is None and (has_ended or len(data) >= _TELLING_BYTES or b"\n" in data):
                # A comment in a legacy encoding does no harm. Elsewhere, its line is refused.
                characters = codecs.getincrementaldecoder(json.detect_encoding(data))("replace")
                decoder = io.IncrementalNewlineDecoder(characters, translate=True)
            if decoder:
                yield decoder.decode(data, has_ended)
                data = b""

    def _unreadable(self, error: OSError) -> InputError:
        return InputError(f"cannot read {self.name}: {error.strerror}")


def _line(number: int, text: str, is_open: bool) -> Iterator[Line]:
    if (text := text.strip()) and text[0] != "#":
        yield Line(number, text, is_open)
