"""Tell the formats apart by their content. A text that two of them read differently is refused."""

import re
from itertools import islice

from warpmath.errors import InputError
from warpmath.mq.formats import fukuoka, linewise, names, rings
from warpmath.mq.formats.passage import Passage

_TITLE_LINES = 8
_ROW = re.compile(r"(?:[0-9][0-9a-f]?\s+){2}[0-9]|\*\*\*+$")
_ENCLOSED = re.compile(r"^[\[({](.*)[\])}];?$")
_DIMACS = re.compile(r"p\s+cnf\b", re.IGNORECASE)
_COMMENT = re.compile(r"[cC]\s+(?:[^-+*^=,;\s]|[-+*=]{3})")
_UNCLEAR_COMMENT = re.compile(r"c$|c\s.*[a-wyz]{2}")
_NOT_BOSPHORUS = re.compile(r"[^xX0-9()+*\s]")


def detect(whole: Passage) -> str:
    head = list(islice(whole.lines(), _TITLE_LINES))
    if _ROW.match(head[0].text) or any(_is_fukuoka_header(line.text) for line in head):
        return "fukuoka"
    first = next((line for line in whole.lines() if not linewise.COMMENT.match(line.text)), None)
    if first and _DIMACS.match(first.text):
        return "wdsat"
    if first and any(_DIMACS.match(line.text) for line in head):
        raise first.error(f"{first.quoted} stands above the header 'p cnf'; begin it with #")
    _check_misplaced_names(head)
    if names.is_list(head[0].text.removesuffix(",")) and (found := _under_names(whole, head)):
        return found
    return "bosphorus" if _has_comments(whole) else "sage"


def _is_fukuoka_header(line: str) -> bool:
    return line[0] in "GgNn" and bool(fukuoka.HEADER_LINE.match(line))


def _check_misplaced_names(head: list[Passage]) -> None:
    """Read as equations, a list of variables would quietly set them all to 0."""
    for line in head[:-1]:
        with line.blamed():
            if rings.is_title(line.text.removesuffix(";")):
                continue
        plain = _ENCLOSED.sub(r"\1", line.text).replace(";", ",").removesuffix(",")
        if not names.is_list(plain):
            return
        if "," in plain:
            if line is head[0] and plain == line.text.removesuffix(","):
                return
            raise line.error(
                f"{line.quoted} may be the variables or equations. If the variables, write them "
                "as x,y,z on the first line; if equations, give --format sage"
            )
        if plain != line.text:
            return


def _under_names(whole: Passage, head: list[Passage]) -> str | None:
    """The first line may declare the variables, or may say that each of them is 0."""
    first, second = head[0], head[1].text if head[1:] else ""
    rest = whole.text[whole.text.index(first.text) + len(first.text) :]
    is_single = "," not in first.text.removesuffix(",")
    if first.text.endswith(","):
        if is_single:
            return None
    elif second.isascii() and second.isdigit() and second not in ("0", "1"):
        return "msolve"
    elif is_single:
        others = (name for name in re.finditer(names.NAME, rest) if name[0] != first.text)
        if not second or next(others, None):
            return None
    elif second == "0":
        if "," in rest:
            return "msolve"
        raise _ambiguous(head[1], "the zero polynomial", "libfes", "the characteristic", "msolve")
    elif "," in rest:
        raise first.error(
            f"{first.quoted} may be the variables or equations. If the variables, put a line "
            "with the characteristic, 2, under it; if equations, give --format sage"
        )
    elif second:
        return "libfes"
    raise _ambiguous(first, "the list of variables", "libfes", "part of the system", "sage")


def _has_comments(whole: Passage) -> bool:
    """Bosphorus's, which begin with c. Without them, the tolerant reader reads its files alike."""
    unclear = None
    for line in whole.lines():
        if _COMMENT.match(line.text):
            return True
        if not linewise.COMMENT.match(line.text) and _NOT_BOSPHORUS.search(line.text):
            return False
        if not unclear and _UNCLEAR_COMMENT.match(line.text):
            unclear = line
    if unclear and re.search(r"x\(?[0-9]", whole.text):
        raise _ambiguous(unclear, "a comment", "bosphorus", "an equation", "sage")
    return False


def _ambiguous(line: Passage, one: str, its_format: str, other: str, another: str) -> InputError:
    return line.error(
        f"{line.quoted} may be {one} or {other}: give --format {its_format} or --format {another}"
    )
