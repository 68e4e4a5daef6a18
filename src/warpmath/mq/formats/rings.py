"""What a Sage or Magma text declares about its field and its variables."""

import re

from warpmath.errors import InputError
from warpmath.mq.formats import limits, names
from warpmath.mq.formats.names import FIELDS, IDENTIFIER
from warpmath.text import excerpt

_OTHER_FIELDS = r"(?:QQ|ZZ|RR|CC|Rationals\(\)|RationalField\(\))"
_FIELD = rf"(?:{FIELDS}\s*\([^()]*\)|{_OTHER_FIELDS})"
_GF2 = re.compile(
    rf"""{FIELDS}\(2(?:\^1|\*\*1|,1)?(?:,(?:\w+=)?['"]\w+['"])*\)|F(?:initeFieldofsize|_?)2""",
    re.IGNORECASE,
)
_ASSIGNMENT = re.compile(
    rf"({IDENTIFIER})\s*(?:\.?<([^<>]*)>\s*)?(:?=)\s*(?P<value>[^=].*)", re.DOTALL
)
_CONSTRUCTOR = re.compile(r"(Boolean)?PolynomialRing\s*\((.*)\)", re.DOTALL)
_SQUARE_BRACKETS = re.compile(rf"""({_FIELD}|{IDENTIFIER})\s*\[(|\s*['"].*)\]""", re.DOTALL)
_ARGUMENT = re.compile(
    r"""\s*(?:(\w+)\s*=\s*)?('[^']*'|"[^"]*"|\[[^][]*\]|\w*\([^()]*\)|\w+)\s*(?:,|$)"""
)
_GENERATORS = re.compile(
    rf"[(\[]?([\w\s,]++)[)\]]?\s*=\s*{IDENTIFIER}\.gens\(\)"
    rf"|(\w+)\s*:=\s*\[\s*\w+\.(\w)\s*:\s*\3 in \[1\s*\.\.\s*\w+\]\s*\]"
)
_PRINTED = re.compile(
    r"Boolean PolynomialRing in (.*)|(?:Multi|Uni)variate Polynomial Ring in (.*) over ([^(]*).*"
)
_TITLE = re.compile(rf"Base field\s*:(.*)|({FIELDS}\s*\([^()]*\))|Modulus\s*:\s*\w(?:\s*\+\s*1)?")


def check_field(text: str) -> None:
    if not _GF2.fullmatch("".join(text.split())):
        raise InputError(f"the field is {excerpt(text.strip())}, and it must be GF(2)")


def is_title(line: str) -> bool:
    """One that only names the field. Any but GF(2) is refused."""
    if title := _TITLE.fullmatch(line):
        check_field(title[1] or title[2] or "GF(2)")
    return title is not None


class Declarations:
    def __init__(self) -> None:
        self.variables: tuple[str, ...] | None = None
        self.aliases: dict[str, str] = {}
        """Other ways to write a variable: R.1, or x[0] after `x = R.gens()`."""
        self.constants: dict[str, str] = {}
        """Fields, and the numbers that the ring's declaration may refer to."""
        self.settings: set[str] = set()
        """The constants that it does refer to."""

    def take(self, statement: str) -> bool:
        """False if it declares nothing."""
        if is_title(statement):
            return True
        if printed := _PRINTED.fullmatch(statement):
            check_field(printed[3] or "GF(2)")
            self._declare(names.listed(printed[1] or printed[2] or ""))
        elif self.variables and (generators := _GENERATORS.fullmatch(statement)):
            self._alias(self.variables, generators[1] or generators[2], 0 if generators[1] else 1)
        elif assignment := _ASSIGNMENT.fullmatch(statement):
            return self._assign(*assignment.groups())
        else:
            return statement.startswith(("PolynomialRing", "BooleanPolynomialRing")) and (
                self._assign("R", None, "=", statement)
            )
        return True

    def _assign(self, name: str, generators: str | None, sign: str, value: str) -> bool:
        if re.fullmatch(_FIELD, value):
            self._check_field(value)
            self.constants[name] = "GF(2)"
            return True
        if constructor := _CONSTRUCTOR.fullmatch(value):
            arguments = _arguments(constructor[2])
            if not constructor[1]:
                self._check_field(arguments.pop(0) if arguments else "missing")
        elif brackets := _SQUARE_BRACKETS.fullmatch(value):
            self._check_field(brackets[1])
            arguments = [f"[{brackets[2]}]"] if brackets[2] else []
        else:
            if self.variables is None and value.isdigit():
                self.constants[name] = value
            return False
        arguments = [self._value(argument) for argument in arguments]
        variables = _variables(name, generators, arguments, is_magma=sign == ":=")
        self._declare(variables)
        self.aliases |= zip(
            names.numbered(len(variables), name + ".{}", sign == ":="), variables, strict=True
        )
        return True

    def _check_field(self, text: str) -> None:
        check_field(re.sub(IDENTIFIER, lambda word: self._value(word[0]), text))

    def _value(self, word: str) -> str:
        if word in self.constants:
            self.settings.add(word)
        return self.constants.get(word, word)

    def _declare(self, variables: tuple[str, ...]) -> None:
        if self.variables not in (None, variables):
            raise InputError("a second ring is declared, with other variables")
        self.variables = variables

    def _alias(self, variables: tuple[str, ...], targets: str, first: int) -> None:
        aliases = names.listed(targets)
        if "," not in targets:
            aliases = names.numbered(len(variables), aliases[0] + "[{}]", first)
        if len(aliases) != len(variables):
            raise InputError(f"the ring has {len(variables)} variables, not {len(aliases)}")
        self.aliases |= zip(aliases, variables, strict=True)


def _arguments(text: str) -> list[str]:
    """Their values, apart from options such as the term order."""
    values, position, text = [], 0, text.strip()
    while position < len(text):
        if not (match := _ARGUMENT.match(text, position)):
            raise InputError(f"cannot read the ring's argument '{excerpt(text[position:], 40)}'")
        if match[1] in (None, "n", "name", "names", "base_ring"):
            values.append(match[2])
        position = match.end()
    return values


def _variables(
    ring: str, generators: str | None, arguments: list[str], is_magma: bool
) -> tuple[str, ...]:
    counts = [each for each in arguments if each[0] not in "'\"[("]
    texts = [each for each in arguments if each not in counts]
    count = limits.promised(counts[0], "variables") if counts else None
    if generators and (array := re.fullmatch(rf"\s*\[\s*({IDENTIFIER})\s*\]\s*", generators)):
        return names.numbered(count or 1, array[1] + "[{}]")
    if generators:
        variables = names.listed(generators)
    elif is_magma:
        return names.numbered(count or 1, ring + ".{}")
    elif texts:
        variables = names.listed(re.sub(r"""['"]""", "", texts[0].strip("[]()")).rstrip(", \n"))
        if len(variables) == 1 and count and count > 1:
            # Sage takes 'xyz' for three names if three are wanted, and otherwise for a prefix.
            (stem,) = variables
            is_letters = len(stem) == count and stem.isalpha()
            return names.declared(stem) if is_letters else names.numbered(count, stem + "{}", 0)
    else:
        raise InputError("the ring does not name its variables")
    if count not in (None, len(variables)):
        raise InputError(f"the ring has {count} variables and {len(variables)} names")
    return variables
