"""Tell a file's title from its first entry. A title has no digit, so no number is lost with it."""

import logging
import re

from warpmath.text import excerpt

_LETTER = r"[^\W\d_]"
_WORDS = re.compile(rf"(?:A\s+)?{_LETTER}{{2,}}+\s+{_LETTER}{{2}}")
_NOT_PROSE = re.compile(r"[\d+*^=!#$|;<>\[\]{}]")
_WORD = re.compile(rf"\b{_LETTER}{{3,}}+(?![(\w])")
_LONGEST = 200

_log = logging.getLogger(__name__)


def is_title(line: str) -> bool:
    """It begins with two words, and has neither a digit nor an operator."""
    return len(line) <= _LONGEST and bool(_WORDS.match(line)) and not _NOT_PROSE.search(line)


def pass_over(name: str, number: int, line: str) -> None:
    _log.warning("%s, line %d: '%s' is taken for a title", name, number, excerpt(line))


def advice(line: str) -> str:
    """The end of a message about a first line that cannot be read."""
    may_be_one = len(line) <= _LONGEST and _WORD.search(line) and not {*line} & {*"$;"}
    return "; if the line is a title, begin it with #" if may_be_one else ""
