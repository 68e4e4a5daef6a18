"""Tell a file's title, or a column's header, from its first entry, so that no number is lost."""

import logging
import re

from warpmath.files import cells
from warpmath.text import excerpt

_LETTER = r"[^\W\d_]"
_WORDS = re.compile(rf"(?:A\s+)?{_LETTER}{{2,}}+\s+{_LETTER}{{2}}")
_NOT_PROSE = re.compile(r"[\d+*^=!#$|;<>\[\]{}]")
_WORD = re.compile(rf"\b{_LETTER}{{3,}}+(?!\()")
_HEADER = re.compile(
    rf"{_LETTER}(?:{_LETTER}|[_.\ufffd-])*+(?: \(?{_LETTER}++\)?){{0,2}}[:?]?"
    r"|(?:column|col|field|var|v)[ _]?[0-9]",
    re.IGNORECASE,
)
# These are a cell's value, or may be a hexadecimal number or a row of variables.
_NO_HEADER = re.compile(r"undefined|error|true|false|[a-f]{2,}|\w(?: \w)+", re.IGNORECASE)
_LONGEST = 200

_log = logging.getLogger(__name__)


def is_title(line: str) -> bool:
    """It begins with two words, and has neither a digit nor an operator."""
    return len(line) <= _LONGEST and bool(_WORDS.match(line)) and not _NOT_PROSE.search(line)


def is_header(cell: str) -> bool:
    """Whether it names a column: in up to three words, or as programs do, such as Column1."""
    is_value = _NO_HEADER.fullmatch(cell) or cells.is_missing(cell)
    return len(cell) <= _LONGEST and bool(_HEADER.fullmatch(cell)) and not is_value


def pass_over(name: str, number: int, line: str, kind: str = "a title") -> None:
    _log.warning("%s, line %d: '%s' is taken for %s", name, number, excerpt(line), kind)


def advice(line: str) -> str:
    """The end of a message about a first line that cannot be read."""
    may_be_one = len(line) <= _LONGEST and _WORD.search(line) and not {*line} & {*"$;"}
    return "; if the line is a title, begin it with #" if may_be_one else ""
