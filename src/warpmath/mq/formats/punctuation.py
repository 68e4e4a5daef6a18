"""Cut a text into statements and lists into items, by their brackets and separators."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from warpmath.mq.formats.limits import MAX_DEPTH, MAX_LINES
from warpmath.mq.formats.passage import Passage

# The brackets of x[1] and x(1) are passed over inside the expression, since they come in millions.
_MARK = re.compile(
    r"""(?:[^][(){}<>,;\n'"\\]+|\[[0-9]+\]|\([0-9]+\)|\\\n|'[^'\n]*'|"[^"\n]*"){1,1000}|(.|\n)"""
)
_CLOSING = {"(": ")", "[": "]", "{": "}", "<": ">"}
_OPERATORS = ("+", "-", "*", "^", "=")


class Item(NamedTuple):
    passage: Passage
    """Not stripped, and with its separator."""
    text: str
    """Stripped, and without it."""
    separator: str
    """Empty at the end of the text."""

    def content(self) -> Passage:
        return self.passage.part(0, len(self.passage.text) - len(self.separator)).stripped()


def split(whole: Passage, separators: str) -> Iterator[Item]:
    """At the separators that are outside all brackets. Blank items are among the results."""
    for piece in whole.parts(list(_spans(whole, separators))):
        text = piece.text
        separator = text[-1] if text and text[-1] in separators else ""
        yield Item(piece, text.removesuffix(separator).strip(), separator)


def _spans(whole: Passage, separators: str) -> Iterator[tuple[int, int]]:
    start, opened = 0, list[int]()
    for count, found in enumerate(_MARK.finditer(whole.text)):
        if count > 2 * MAX_LINES:
            raise whole.error("there are too many brackets and separators", found.start())
        if (mark := found[1]) is None:
            continue
        if mark in _CLOSING:
            opened.append(found.start())
            if len(opened) > MAX_DEPTH:
                raise whole.error(f"brackets are nested more than {MAX_DEPTH:,} deep", opened[-1])
        elif mark in ")]}>":
            if not opened or _CLOSING[whole.text[opened.pop()]] != mark:
                raise whole.error(f"this '{mark}' has no bracket to match it", found.start())
        elif mark in separators and not opened:
            yield start, found.end()
            start = found.end()
    if opened:
        cause = f"this '{whole.text[opened[-1]]}' is never closed; the text may be cut short"
        raise whole.error(cause, opened[-1])
    yield start, len(whole.text)


def merged(items: list[Item]) -> Item:
    """Neighbours as one."""
    text, separator = "".join(item.passage.text for item in items), items[-1].separator
    whole = items[0].passage._replace(text=text)
    return Item(whole, text.removesuffix(separator).strip(), separator)


def equations_in(items: list[Item], is_delimited: bool) -> Iterator[Passage]:
    """From a list that is cut at every comma, semicolon and line break.

    A line break either parts two equations or falls inside one, and a list must keep to one use.
    Equations may span lines only if brackets or separators show where they end.
    """
    groups: list[list[Item]] = [[]]
    for item in items:
        groups[-1].append(item)
        if item.separator == "," and not any(each.text for each in groups[-1]):
            raise item.passage.error("an equation is missing before this comma")
        if item.separator in (",", ";"):
            groups.append([])
    filled = [[item for item in group if item.text] for group in groups]
    breaks = [pair for group in filled for pair in pairwise(group)]
    is_separated = len(groups) > 1
    may_wrap = (is_delimited or is_separated) and all(_may_join(*pair) for pair in breaks)
    for before, after in breaks:
        if may_wrap:  # Brackets alone leave it open whether `-z` under `x + y` starts anew.
            is_unclear = (
                not (is_separated or before.text.endswith(_OPERATORS)) and after.text[0] == "-"
            )
        else:
            is_unclear = after.text.startswith(("+", "- "))
        if is_unclear:
            raise after.content().error(
                f"a line that begins with '{after.text[0]}' may or may not continue the one above; "
                "put a comma between each equation and the next"
            )
    for group, lines in zip(groups, filled, strict=True):
        if lines and may_wrap:
            yield merged(group).content()
        else:
            yield from (line.content() for line in lines)


def _may_join(before: Item, after: Item) -> bool:
    return before.text.endswith(_OPERATORS) or after.text.startswith(_OPERATORS)
