"""A user's text file as numbered lines, whichever system or editor saved it."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from warpmath.errors import InputError


@dataclass(frozen=True)
class TextFile:
    name: str
    lines: list[tuple[int, str]]
    """Each line's number and stripped text. Blank lines and those that start with # are gone."""
    open_line: int
    """The number of the line that no line break ends. A full disk or a kill may have cut it."""

    def error(self, line: int, cause: object) -> InputError:
        return InputError(f"{self.name}, line {line}: {cause}")


def read(path: str | os.PathLike[str]) -> TextFile:
    """The file at `path`, or standard input for "-"."""
    name = "standard input" if path == "-" else os.fspath(path)
    if path == "-" and sys.stdin is None:
        raise InputError("cannot read standard input: it is closed")
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from error
    # A comment in a legacy encoding does no harm. Anywhere else, its reader refuses the line.
    text = data.decode(json.detect_encoding(data), "replace")
    if "\0" in text:
        raise InputError(f"{name} holds binary data, not text in UTF-8 or UTF-16")
    # Files that were joined have a byte-order mark in the middle.
    rows = text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    numbered = enumerate(map(str.strip, rows), 1)
    return TextFile(name, [row for row in numbered if row[1] and row[1][0] != "#"], len(rows))
