"""Hand a file, a text or a Python object to the reader that suits it."""

import io
import os
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from numbers import Integral
from typing import Any

from warpmath.arith.expression import check_unmasked
from warpmath.errors import InputError
from warpmath.mq.formats import FORMATS, fukuoka, limits, linewise, names, passage, scripts, wdsat
from warpmath.mq.formats.algebra import ONE, Equations, reordered
from warpmath.mq.formats.detection import detect
from warpmath.mq.formats.expressions import Parser
from warpmath.mq.formats.passage import Passage
from warpmath.mq.system import MAX_VARIABLES, System
from warpmath.text import excerpt

_READERS = {
    "fukuoka": fukuoka.read,
    "libfes": linewise.read_libfes,
    "bosphorus": linewise.read_bosphorus,
    "wdsat": wdsat.read,
}
_LONGEST_PATH = 4096
_FILE_NAME = re.compile(
    r"-|(?:ToyExample|challenge)-.*|[^+*=\n]*(?:\.[A-Za-z]\w*|[/\\][A-Za-z_][\w.-]*)"
)


def read(path: object, *, format: str | None = None) -> System:
    """The system in a file, or on standard input for "-". Other objects go to `convert`.

    Without `format`, the content tells. The file may be compressed with bzip2, gzip or xz.
    """
    if format is not None and format not in FORMATS:
        raise InputError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")
    if not isinstance(path, str | os.PathLike):
        return convert(path)
    if isinstance(path, str) and re.search(r"[+*\n]", path) and not os.path.exists(path):
        raise InputError(f"there is no file '{excerpt(path)}'; for equations, use convert()")
    return _parse(passage.of_file(path), format, None)


def convert(source: object, *, variables: str | Iterable[object] | None = None) -> System:
    """The system in a text, a list of strings or SymPy expressions, NumPy arrays or a `Path`.

    `variables` declares the names and their order. For arrays, it names the columns.
    """
    declared = None if variables is None else _declared(variables)
    if isinstance(source, System):
        return reordered(source, declared or source.variables)
    if isinstance(source, os.PathLike):
        return _parse(passage.of_file(source), None, declared)
    if isinstance(source, str):
        if len(source) < _LONGEST_PATH and (_FILE_NAME.fullmatch(source) or os.path.isfile(source)):
            raise InputError(
                f"'{excerpt(source)}' seems to name a file; use read(), or pass a Path"
            )
        return _parse(passage.of_text(source, "the text"), None, declared)
    check_unmasked(source, "part of the system")
    if hasattr(source, "to_numpy"):  # Iterating over a data frame gives its columns' names.
        source = source.to_numpy()
    if not _is_array(source):
        source = _items(source)
        if not (source and (_is_array(source[0]) or isinstance(source[0], list | tuple))):
            return _from_items(source, declared)
    from warpmath.mq.formats import arrays

    return arrays.convert(source, declared)


def _parse(whole: Passage, format: str | None, variables: tuple[str, ...] | None) -> System:
    format = format or detect(whole)
    header = scripts.msolve_header(whole)
    if format in _READERS:
        system = _READERS[format](whole)
    elif header and (format == "msolve" or header[1].text != "0" or "," in header[0].text):
        system = scripts.read_msolve(whole, *header)
    else:
        system = scripts.read(whole, variables)
    with whole._replace(line=None).blamed():
        return reordered(system, variables or system.variables)


def _declared(variables: str | Iterable[object]) -> tuple[str, ...]:
    if isinstance(variables, str):
        return names.listed(",".join(variables.replace(",", " ").split()))
    if not isinstance(variables, Iterable) or isinstance(variables, set | frozenset):
        raise InputError(f"variables must be names in order, not {type(variables).__name__}")
    given = list(islice(variables, MAX_VARIABLES + 1))
    for name in given:
        if not (name.strip() if isinstance(name, str) else _is_sympy(name)):
            raise InputError(f"{excerpt(repr(name))} is not the name of a variable")
    return names.declared(map(str, given))


def _is_sympy(item: object) -> bool:
    return any(kind.__module__.startswith("sympy.") for kind in type(item).__mro__)


def _is_array(item: Any) -> bool:
    """Of numbers. One of strings or of SymPy's objects is a list like any other."""
    return hasattr(item, "dtype") and item.dtype.kind not in "OU" and getattr(item, "ndim", 0) > 0


def _items(source: object) -> list[object]:
    if isinstance(source, Iterable) and not isinstance(source, bytes | Mapping | io.IOBase):
        return list(islice(source, limits.MAX_EQUATIONS + 1))
    if _is_sympy(source):
        return _items(source.flat()) if hasattr(source, "flat") else [source]
    raise InputError(
        "a system must be a path, a text, a list of equations or an array, "
        f"not {type(source).__name__}"
    )


def _from_items(items: list[object], variables: tuple[str, ...] | None) -> System:
    limits.check_equations(len(items))
    equations = Equations(variables)
    parser, translator = Parser(equations), None
    for number, item in enumerate(items, 1):
        place = Passage("", f"equation {number}")
        if isinstance(item, str):
            parser.add(passage.of_text(item, place.origin, None))
        elif _is_sympy(item):
            from warpmath.mq.formats.symbolic import Translator

            translator = translator or Translator(equations)
            with place.blamed():
                polynomial = translator.polynomial(item)
            equations.add(polynomial, place)
        elif isinstance(item, bool):
            raise place.error(f"it is {item}; SymPy's equations are written Eq(a, b), not a == b")
        elif isinstance(item, Integral) and int(item) in (0, 1):
            equations.add({ONE} if item else set(), place)
        else:
            kind = type(item).__name__
            raise place.error(f"it must be a string, a SymPy expression, 0 or 1, not this {kind}")
    whole = Passage(" ".join(item for item in items if isinstance(item, str)), "the list")
    if translator is None:
        equations.check_signs(whole)
    return equations.system(whole)
