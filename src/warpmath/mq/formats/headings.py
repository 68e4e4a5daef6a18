"""Refuse the titles, dates, counts and labels that would pass for equations.

Where no variables are declared, any word is a variable. So `Toy-example` parses as a sum, and
`f1 = x*y + 1` as an equation in f1. Such a line gives itself away only by the rest of the system,
which does not use its names.
"""

import re
from collections.abc import Callable, Sequence

from warpmath.files import cells
from warpmath.mq.formats.names import NAME
from warpmath.mq.formats.passage import Passage
from warpmath.text import excerpt

_LABEL_STEM = r"(?:[fghpq]|(?:e|eq|eqn|equation|expr|pol|poly|polynomial|row)(?=[\W\d_]|$))"
# Other words before a colon may begin a setting, such as `Seed: 1`.
_COLON_LABEL = re.compile(
    rf"\s*{_LABEL_STEM}[ _]?(?:[0-9]+|\[[0-9]+\]|\([0-9]+\))? *:(?!=)", re.IGNORECASE
)
_USUAL_LABEL = re.compile(rf"(?!e$){_LABEL_STEM}[\W\d_]*", re.IGNORECASE)
_ASSIGNMENT = re.compile(rf"\s*({NAME})\s*=(?!=)(?=.*[^\W\d])", re.DOTALL)
_LABEL_AFTER = re.compile(rf"(?<!=)=\s*({_LABEL_STEM}_?[0-9]+)\s*$", re.IGNORECASE)
_CONSTANT = re.compile(r"[-+*/^().:\s0-9]*")
_NOT_A_BIT = re.compile(r"[2-9]|[0-9]{2}")
_ARITHMETIC = re.compile(r"[+*^]|==")
_NAME = re.compile(NAME)
_INDEX = re.compile(r"[\W\d_]+")
# Three letters or more and no digits, or a field's name.
_LONE_WORD = re.compile(r"(?:_*+[^\W\d_]){3,}+_*|GF_?[0-9]+|QQ|ZZ")
_SHORT_HEADING = re.compile(r"[^\W\d]_?[0-9][0-9.]*|[A-Z]-[0-9]+")  # Such as v2 or A-1.
_HYPHEN = re.compile(r"\w-\w")
_LONGEST_HEADING = 200


def without_label(equation: Passage) -> Passage:
    """The equation after a label such as `f1:` or `Equation 2:`."""
    label = _COLON_LABEL.match(equation.text)
    return equation.part(label.end()) if label else equation


def check_not_constant(equation: Passage) -> None:
    """Refuses a date, and any arithmetic without a variable in numbers other than 0 and 1."""
    text = equation.text.strip()
    if len(text) <= _LONGEST_HEADING and cells.is_date(text):
        kind = "a date or a time"
    elif _CONSTANT.fullmatch(text) and _NOT_A_BIT.search(text):
        kind = "a number"
    else:
        return
    raise equation.error(f"{equation.quoted} is {kind}, not an equation; begin the line with #")


def may_be_heading(text: str) -> bool:
    """Whether it is a word, or words and numbers that are joined only by hyphens or an =."""
    if len(text) > _LONGEST_HEADING or _ARITHMETIC.search(text):
        return False
    words = [*map(_is_word, _NAME.findall(text))]
    if "=" in text:
        return len(words) > 1 and all(words)
    return any(words) or bool(_SHORT_HEADING.fullmatch(text.strip()))


class Doubts:
    """The lines of a system without declared variables that may be headings or have labels."""

    def __init__(self) -> None:
        self._headings = dict[int, tuple[Passage, list[str]]]()
        self._labels = dict[int, tuple[Passage, str]]()

    def note(self, index: int, equation: Passage, spell: Callable[[str], str]) -> None:
        """`index` is the equation's place in the system."""
        if may_be_heading(equation.text):
            self._headings[index] = equation, [*map(spell, _NAME.findall(equation.text))]
        elif label := _ASSIGNMENT.match(equation.text):
            value = equation.text[label.end() :]
            if label[1] not in value or label[1] not in _NAME.findall(value):
                self._labels[index] = equation, spell(label[1])
        elif (label := _LABEL_AFTER.search(equation.text[-_LONGEST_HEADING:])) and (
            label[1] not in _NAME.findall(equation.text.rpartition("=")[0])
        ):
            self._labels[index] = equation, spell(label[1])

    def check(self, polynomials: Sequence[Sequence[frozenset[str]]]) -> None:
        """Raises InputError for the first line that the other equations do not vouch for."""
        if not (self._headings or self._labels):
            return
        used, mixed, has_operators = set[str](), set[str](), False
        for index, monomials in enumerate(polynomials):
            if index not in self._headings:
                names = set[str]().union(*monomials)
                has_operators |= len(monomials) > 1 or len(names) > 1
                used |= names - {self._labels[index][1]} if index in self._labels else names
                mixed |= names if len(names) > 1 else set()
        labels = {name for _, name in self._labels.values()}
        self._check_headings(used | labels, has_operators)
        # Neither a plain f nor a line f3 = 0 shows that f1 is one of a series of variables.
        stems = {_stem(name) for name in mixed - labels if _stem(name) != name}
        unused = {name for name in labels - used if _stem(name) not in stems}
        self._check_labels(unused, len(self._labels) + len(self._headings) == len(polynomials))

    def _check_headings(self, used: set[str], has_operators: bool) -> None:
        """A name with an index is vouched for by any other with its stem, as key1 is by key2."""
        stems = {*map(_stem, used)}
        for place, names in self._headings.values():
            unknown = [n for n in names if n not in used and (n.isalpha() or _stem(n) not in stems)]
            if not unknown:
                continue
            is_lone_word = len(names) == 1 and _LONE_WORD.fullmatch(names[0])
            is_capitalised = any(name[0].isupper() and name[1:2].islower() for name in unknown)
            is_hyphenated = _HYPHEN.search(place.text) and any(map(_LONE_WORD.fullmatch, unknown))
            is_foreign = has_operators and (unknown == names or is_hyphenated)
            if is_lone_word or is_capitalised or is_foreign:
                as_sum = re.sub(r"\s*[-=]\s*", " + ", place.text.strip().lstrip("- "))
                raise place.error(
                    f"{place.quoted} may be a heading or an equation. If a heading, begin it "
                    f"with #; if an equation, write {excerpt(as_sum)} = 0"
                )

    def _check_labels(self, unused: set[str], is_every_line: bool) -> None:
        """A single `z = x*y` is an equation. A usual label, an index or a series is doubtful."""
        for place, name in self._labels.values():
            label, _, value = map(str.strip, place.text.partition("="))
            if _LABEL_AFTER.search(f"={value}") and not _NAME.fullmatch(label):
                label, value = value, label
            is_series = (is_every_line and len(unused) > 1) or _stem(name) != name
            is_doubtful = _USUAL_LABEL.fullmatch(name) or (is_series and not _NAME.fullmatch(value))
            if name in unused and is_doubtful:
                label, value = excerpt(label), excerpt(value, 40)
                raise place.error(
                    f"{label} may be a label or a variable. If a label, remove it and write "
                    f"'{value} = 0'; if a variable, write '{label} == {value}'"
                )


def _stem(name: str) -> str:
    return _INDEX.sub("", name)


def _is_word(name: str) -> bool:
    """Variables are mostly single letters, with or without an index."""
    return len(_stem(name)) > 1
