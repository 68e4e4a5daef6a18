"""Read a list of numbers, one a line, as people type it and as spreadsheets and bc write it."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TypeVar

from warpmath.errors import InputError
from warpmath.files import cells, titles
from warpmath.files.pasted import plain
from warpmath.files.textfile import MAX_LINE_CHARACTERS, Line, TextFile
from warpmath.text import excerpt

_Item = TypeVar("_Item")
_Grouping = tuple[str, bool]  # A separator, and whether it is a comma inside a delimited cell.

_PLAIN_EXPRESSION = re.compile(r"[-+*/^!#(). 0-9]+")
_PLAIN_ROW = re.compile(r'("?)([0-9]+)\1[,;]*')
_SEPARATOR = re.compile(r'"?sep=([,;|:\t]?)"?[,;]*', re.IGNORECASE)
# A tab beside an operator is only white space.
_COLUMN_TAB = re.compile(r'(?<=[\w)!#"]) *\t\s*(?=[-+]?[\w("#])')
_QUOTED = re.compile(r'"[^"]*"')
# A spreadsheet keeps a number as text if it is written ="91" or '91.
_AS_TEXT = re.compile(r"""="(.*)"|['\u2018\u201c](.*?)['\u2019\u201d]?""")
_GROUPED = re.compile(
    r"([1-9][0-9]{0,2}([,. '\u2019\u2009\u202f])[0-9]{3}(?:\2[0-9]{3})*+)((?!\2)[.,]0+)?"
)
_ZERO_DECIMALS = re.compile(r"([0-9]+),0+")
_DECIMAL_COMMA = re.compile(r"[0-9]+,[0-9]+(?:e[-+]?[0-9]+)?", re.IGNORECASE)
_SEVERAL = re.compile(r"[0-9]+\s+[0-9][0-9\s]*")
_RULE = re.compile(r"###+[,;]*")
_MAX_HEADINGS = 2  # A title, and then the column's name.


def entries(file: TextFile, name: str) -> Iterator[Line]:
    """Each expression of the list. `name` says what one is, such as "a prime".

    A doubt that no later line has settled is raised at the end, so read all before acting on any.
    """
    column = Column(file, name)
    lines = file.lines(with_comments=True)
    for line in lines:
        if line.text.isdigit() and not column.is_attentive:
            yield line
            continue
        if line.text[-1] == "\\" and line.text[0] != "#":
            line = next(filter(None, unwrapped(file, chain([line], lines))))
        if text := column.entry(line):
            yield Line(line.number, text, line.is_open)
    column.check_settled()


def unwrapped(file: TextFile, lines: Iterable[Line | None]) -> Iterator[Line | None]:
    """Joins each line that ends in a backslash to the next, as bc and dc wrap a long number."""
    parts, first, length = list[str](), 0, 0
    for line in lines:
        if line is None or not (parts or (line.text[-1] == "\\" and "//" not in line.text)):
            yield line
            continue
        if not parts:
            first, length = line.number, 0
        elif line.number != first + len(parts):
            break
        parts.append(line.text.removesuffix("\\"))
        if (length := length + len(line.text)) > MAX_LINE_CHARACTERS:
            raise file.error(first, f"it is too long: the limit is {MAX_LINE_CHARACTERS >> 20} MiB")
        if line.text[-1] != "\\":
            yield Line(first, "".join(parts), line.is_open)
            parts = []
    if parts:
        raise file.error(
            first + len(parts) - 1,
            "it ends in a backslash, but the next line does not continue it; the number may be "
            "cut short, so restore the rest or remove the backslash",
        )


def exact(item: _Item, name: str) -> _Item:
    """An item of a list that Python passed. A string must not be a date or a rounded number."""
    if isinstance(item, str) and not item.isdigit():
        text = plain(item).strip()
        try:
            cells.check_exact(text)
            if (grouped := _GROUPED.fullmatch(text)) and not grouped[3]:
                raise InputError("its digits seem to be grouped; write them without separators")
        except InputError as error:
            raise InputError(f"cannot use '{excerpt(text)}' as {name}: {error}") from None
    return item


def split(row: str, delimiter: str | None = None) -> list[str]:
    """The row's cells. Without a delimiter it is a semicolon if there is one, else a comma."""
    if delimiter is None:
        delimiter = ";" if ";" in _QUOTED.sub("", row) else ","
    row = _COLUMN_TAB.sub(delimiter, row) if "\t" in row else row
    if '"' not in row:  # The csv module limits a cell to far fewer digits than a number may have.
        pieces = row.split(delimiter)
    elif (bare := row.rstrip(delimiter)).count('"') == 2 and bare[0] == bare[-1] == '"':
        pieces = [bare[1:-1]]
    else:
        row = re.sub(r'"\s+', '"', row) if delimiter != "\t" else row
        try:
            (pieces,) = csv.reader([row], delimiter=delimiter, skipinitialspace=True, strict=True)
        except csv.Error as error:
            raise InputError(f"it is not a row of CSV ({error}); remove its quotes") from None
    found, depth = list[list[str]](), 0
    for piece in pieces:  # The comma of Phi(105,10) parts no cells.
        found += [[]] * (depth <= 0)
        found[-1].append(piece)
        depth = max(depth, 0) + piece.count("(") - piece.count(")")
    return [delimiter.join(cell).strip() for cell in found]


class Column:
    """Takes the rows of a list in order, and gives the one entry that each holds.

    Separators between digits may group thousands, or may part columns or decimals. One row that
    can only be grouped, such as 1,000,003, settles that for the whole file.
    """

    def __init__(self, file: TextFile, name: str) -> None:
        self._file, self._name = file, name
        self._delimiter: str | None = None
        self._place: int | None = None
        self._headings = list[list[str]]()
        self.has_entry = self._follows_comment = False
        self._rule: Line | None = None
        self._groupings, self._doubts = set[_Grouping](), dict[_Grouping, InputError]()
        self.is_attentive = True
        """False while a row of plain digits may bypass `entry`."""

    def entry(self, line: Line) -> str | None:
        """None for a comment, a heading or an empty row."""
        if self._place == 0 and not self.is_attentive and (row := _PLAIN_ROW.fullmatch(line.text)):
            return row[2]
        try:
            text = self._cell(line)
            is_comment = text.startswith("#") and not cells.is_error(text)
            if text and not is_comment:
                text = self._number(line, text)
        except InputError as error:
            raise self._error(line, error) from None
        if is_comment and _RULE.fullmatch(text):
            self._rule = None if self._follows_comment else self._rule or line
        elif is_comment:
            self._rule, self._follows_comment = None, True
        elif text:
            self._check_no_rule()
            self.has_entry, self._follows_comment = True, False
        self.is_attentive = is_comment or self._place != 0 or (self.is_attentive and not text)
        return None if is_comment else text or None

    def check_settled(self) -> None:
        self._check_no_rule()
        for grouping, doubt in self._doubts.items():
            if grouping not in self._groupings:
                raise doubt

    def _check_no_rule(self) -> None:
        """Beside a comment, a row of # is part of it. Among numbers, it may have been one."""
        if self._rule:
            raise self._error(
                self._rule,
                "a spreadsheet shows this for a number that does not fit its column; save the "
                "column as text, or begin a comment with '# '",
            )

    def _cell(self, line: Line) -> str:
        """The row's only cell that may be a number, or nothing if the row is empty or a heading."""
        row = line.text
        if row.startswith("#") or (self._place == 0 and _PLAIN_EXPRESSION.fullmatch(row)):
            return row
        if not self.has_entry and (declared := _SEPARATOR.fullmatch(row)):
            self._delimiter = declared[1] or "\t"
            return ""
        bare = row if self._delimiter or ";" in row else row.rstrip(", ")
        is_whole = not self._delimiter and (_GROUPED.fullmatch(bare) or cells.is_date(bare))
        is_float = _DECIMAL_COMMA.fullmatch(bare) and "e" in bare.lower()
        found = [bare] if is_whole or is_float else split(row, self._delimiter)
        filled = [cell for cell in found if cell]
        if not filled or filled in self._headings:
            return ""
        if filled[0].startswith("#") and not cells.is_error(filled[0]):
            return filled[0]
        if self._is_heading(filled):
            self._headings.append(filled)
            if filled[1:] and "," in row and ";" not in row:
                self._delimiter = self._delimiter or ","
            titles.pass_over(self._file.name, line.number, row, "a header")
            return ""
        filled = [cell for cell in filled if not _is_remark(cell)] or filled
        if filled[1:]:
            decimals = " or a decimal comma" * bool(_DECIMAL_COMMA.fullmatch(bare))
            raise InputError(f"it has {len(filled):,} columns{decimals}; keep one number a line")
        place = found.index(filled[0])
        if self._place not in (None, place):
            raise InputError("it is in another column than the numbers above; keep one column")
        self._place = place
        as_text = _AS_TEXT.fullmatch(filled[0])
        return (as_text[1] or as_text[2] or "").strip() if as_text else filled[0]

    def _is_heading(self, filled: list[str]) -> bool:
        if self.has_entry or len(self._headings) == _MAX_HEADINGS:
            return False
        is_first = not (self._headings or self._file.has_title)
        return all(titles.is_header(c) or (is_first and titles.is_title(c)) for c in filled)

    def _number(self, line: Line, cell: str) -> str:
        """The cell without the separators between its digits."""
        if grouped := _GROUPED.fullmatch(cell):
            digits, separator, decimals = grouped.groups()
            is_one_cell = '"' in line.text or ";" in line.text or self._delimiter is not None
            grouping = (separator, is_one_cell and separator == ",")
            if doubt := _doubt(digits.split(separator), separator, line.text, is_one_cell):
                if not decimals and grouping not in self._doubts:
                    self._doubts[grouping] = self._error(line, doubt)
            else:
                self._groupings.add(grouping)
            cell = digits.replace(separator, "") + (decimals or "")
        cells.check_exact(cell)
        if _SEVERAL.fullmatch(cell):
            raise InputError("it has several numbers; keep one number a line, without blanks")
        if not _DECIMAL_COMMA.fullmatch(cell):
            return cell
        whole = _ZERO_DECIMALS.fullmatch(cell)
        return whole[1] if whole else cell.replace(",", ".")

    def _error(self, line: Line, cause: object) -> InputError:
        quoted = excerpt(line.text)
        return self._file.error(line.number, f"cannot use '{quoted}' as {self._name}: {cause}")


def _is_remark(cell: str) -> bool:
    """Whether it is text beside a number, and cannot be another number or a lost one."""
    return not (re.search(r"\d", cell) or cell[0] == "#" or cells.is_missing(cell))


def _doubt(groups: list[str], separator: str, row: str, is_one_cell: bool) -> str | None:
    """Why these groups of three digits may be something else than one number, if they may."""
    # A spreadsheet quotes a comma where that is its delimiter, and so not its decimal mark.
    is_quoted = separator == "," and '"' in row and ";" not in row and groups[-1] != "000"
    may_be_decimals = separator in ",." and len(groups) == 2 and not is_quoted
    may_be_columns = separator in ", " and not is_one_cell and all(g[0] != "0" for g in groups)
    others = ["mark decimals"] * may_be_decimals + ["part several numbers"] * may_be_columns
    if not others:
        return None
    sign = {",": "a comma", ".": "a point", " ": "a blank"}[separator]
    return (
        f"{sign} may group thousands or {' or '.join(others)}; write one number a line, without "
        "separators"
    )
