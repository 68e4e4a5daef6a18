"""A stretch of a user's text that knows where it came from, so that an error can name its line."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from warpmath.errors import InputError
from warpmath.files import FilePath, cells, pasted, titles
from warpmath.files.textfile import Limits, TextFile
from warpmath.mq.formats.limits import MAX_LINES, MAX_TEXT_BYTES
from warpmath.text import excerpt

_LINE = re.compile(r"\S.*")
_HASHED_LINE = re.compile(r"^[^\S\n]*+(#.*)", re.MULTILINE)
_COMMENT = re.compile(r"#.*|/(?<![\w)]/)/.*|/\*(?s:.*?)(\*/|\Z)")
# These read as prose, but belong to a script.
_STATEMENT = re.compile(r"(?:from|import|printf?|time|Base field)\b|.*Polynomial ?Ring in ")


class Passage(NamedTuple):
    text: str
    origin: str
    line: int | None = None
    """Of its first character. None where the origin says enough, as "equation 3" does."""

    def error(self, cause: object, offset: int = 0) -> InputError:
        line = self.part(offset, offset).line
        return InputError(f"{self.origin}{'' if line is None else f', line {line}'}: {cause}")

    def end(self) -> "Passage":
        return self.part(len(self.text.rstrip()))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Adds this place to an InputError that has none."""
        try:
            yield
        except InputError as error:
            raise self.stripped().error(error) from None

    @property
    def quoted(self) -> str:
        return f"'{excerpt(self.text.strip(), 40)}'"

    def part(self, start: int, end: int | None = None) -> "Passage":
        line = self.line and self.line + self.text.count("\n", 0, start)
        return Passage(self.text[start:end], self.origin, line)

    def stripped(self) -> "Passage":
        text = self.text.rstrip()
        return self.part(len(text) - len(text.lstrip()), len(text))

    def parts(self, spans: Iterable[tuple[int, int]]) -> Iterator["Passage"]:
        """For ascending spans. It counts each line break once, where `part` would start anew."""
        line, counted = self.line, 0
        for start, end in spans:
            line, counted = line and line + self.text.count("\n", counted, start), start
            yield Passage(self.text[start:end], self.origin, line)

    def lines(self) -> Iterator["Passage"]:
        """Stripped, and without the blank ones."""
        found = _LINE.finditer(self.text)
        return self.parts((each.start(), each.start() + len(each[0].rstrip())) for each in found)


def of_file(path: FilePath) -> Passage:
    """Without its comments and its title."""
    with TextFile(path, Limits(MAX_TEXT_BYTES, MAX_LINES)) as file:
        whole = _uncommented(file.read(), file.name, 1)
    first, *others = islice(whole.lines(), 2)
    if others and titles.is_title(first.text) and not _STATEMENT.match(first.text):
        titles.pass_over(file.name, first.line or 1, first.text)
        return whole._replace(text=whole.text.replace(first.text, "", 1))
    return whole


def of_text(text: str, origin: str, line: int | None = 1) -> Passage:
    text = pasted.plain(text).replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{origin} is too large: the limit is {MAX_LINES:,} lines")
    return _uncommented(text, origin, line)


def _uncommented(text: str, origin: str, line: int | None) -> Passage:
    """Any format may have comments, and write a sum with a circled plus."""
    text = text.replace("\N{CIRCLED PLUS}", "+")
    if "#" in text:
        _check_no_lost_cell(Passage(text, origin, line))
    if "#" in text or "/" in text:
        text = _COMMENT.sub(_line_breaks, text, MAX_LINES)
    if not text or text.isspace():
        raise InputError(f"{origin} is empty")
    return Passage(text, origin, line)


def _check_no_lost_cell(whole: Passage) -> None:
    """A spreadsheet takes `-x + y` for a formula and saves #NAME?, which looks like a comment."""
    for found in _HASHED_LINE.finditer(whole.text):
        if cells.is_error(found[1].rstrip()):
            with whole.part(*found.span(1)).blamed():
                cells.check_not_error(found[1].rstrip())


def _line_breaks(comment: re.Match[str]) -> str:
    """A block that is never closed stays, to be refused."""
    return comment[0] if comment[1] == "" else " " + "\n" * comment[0].count("\n")
