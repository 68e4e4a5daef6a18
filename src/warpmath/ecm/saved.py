"""Read stage-1 residues from the save lines of GMP-ECM, AVX-ECM, Prime95 and warpmath.

A line is fields of the form `TAG=value;`, in any order. Prime95 calls the residue QX, gives no B1,
leaves out the last semicolon, and writes its log to the same file.
"""

import os
import re
from functools import lru_cache
from typing import NamedTuple

import gmpy2
from gmpy2 import mpz

from warpmath import textfile
from warpmath.arith.expression import evaluate, integer
from warpmath.arith.small_factors import without
from warpmath.ecm import parameters
from warpmath.ecm.curves import Curve, Sigma
from warpmath.errors import InputError, excerpt

CHECKSUM_MODULUS = 4294967291
_TAGS = {"METHOD", "PARAM", "SIGMA", "A", "B1", "N", "X", "QX", "Z", "CHECKSUM"}
_TAGS |= {"PROGRAM", "ETYPE", "Y", "X0", "Y0", "WHO", "COMMENT", "TIME"}  # These change nothing.
_FIRST_TAG = re.compile(rf"(?:{'|'.join(sorted(_TAGS))})\s*=")
# Sigmas that are valid for every param skip the slower, general reader.
_PARAMS = ("0", "1", "2", "3")
_SAFE_SIGMA, _SAFE_SIGMAS = re.compile("[0-9]{1,10}"), range(6, 1 << 32)


class SavedCurve(NamedTuple):
    line: int
    text: str
    """N as it was written."""
    n: mpz
    sigma: Sigma
    b1: int | None
    """None for Prime95's lines, which do not say."""
    x: mpz
    """Affine, in [0, n). It is 0 modulo each prime that stage 1 has found, so gcd(x, n) has it."""


def read(path: str | os.PathLike[str]) -> list[SavedCurve]:
    """Every curve in the file, in order. A line that cannot be continued is an InputError."""
    file = textfile.read(path)
    has_log = any("QX=" in text for _, text in file.lines)
    moduli: dict[str, mpz] = {}
    curves = []
    for line, text in file.lines:
        if has_log and not _FIRST_TAG.match(text):
            continue
        try:
            curves.append(_curve(line, _fields(text, line == file.open_line), moduli))
        except InputError as error:
            raise file.error(line, error) from None
    if not curves:
        raise InputError(f"{file.name} holds no save line")
    return curves


def _fields(text: str, is_open: bool) -> dict[str, str]:
    fields: dict[str, str] = {}
    for field in text.split(";"):
        tag, equals, value = field.partition("=")
        tag = tag.strip()
        if equals and tag in _TAGS and tag not in fields:
            fields[tag] = value.strip()
        elif tag in fields:
            raise InputError(f"it has {tag} twice; a cut line may have run into the next")
        elif equals:
            raise InputError(f"'{excerpt(tag, 20)}' is not a tag of a save line")
        elif tag and not fields:
            raise InputError(f"'{excerpt(text, 40)}' is not a save line")
        elif tag and "COMMENT" not in fields:  # A comment may hold semicolons.
            raise InputError(f"it is cut short or damaged at '{excerpt(tag, 20)}'")
    if not text.endswith(";") and (is_open or not ("QX" in fields or "CHECKSUM" in fields)):
        lacking = "line break" if "QX" in fields else "semicolon"
        raise InputError(f"it is cut short, or lacks the {lacking} at its end")
    return fields


def _curve(line: int, fields: dict[str, str], moduli: dict[str, mpz]) -> SavedCurve:
    if (method := fields.get("METHOD", "ECM")) != "ECM":
        raise InputError(f"only ECM can be continued, and its method is {excerpt(method, 20)}")
    if "A" in fields and "SIGMA" not in fields:
        raise InputError("a curve given by A, with no SIGMA, cannot be continued")
    residue = "QX" if "QX" in fields else "X"
    for tag in ("N", "SIGMA") if residue == "QX" else ("N", "SIGMA", "B1", "X"):
        if tag not in fields:
            raise InputError(f"it has no {tag}, and may be cut short")
    text = fields["N"]
    if (n := moduli.get(text)) is None:
        n = moduli[text] = _modulus(text)
    sigma = _sigma(fields.get("PARAM", "0"), fields["SIGMA"])
    b1 = _bound(fields["B1"]) if "B1" in fields else None
    x = _number(fields, residue)
    z = _number(fields, "Z") if "Z" in fields else None
    names = [sigma.value]
    if "A" in fields:
        a = _coefficient(fields, n, sigma)
        names += [a, a * sigma.value]
    if "CHECKSUM" in fields:
        rest = (b1 or 1) * (sigma.param + 1) * n * x * (1 if z is None else z) % CHECKSUM_MODULUS
        checksum = _number(fields, "CHECKSUM")
        if checksum not in [rest * name % CHECKSUM_MODULUS for name in names]:
            raise InputError("its checksum is wrong")
    return SavedCurve(line, text, n, sigma, b1, x % n if z is None else _affine(x, z, n))


def _sigma(param: str, value: str) -> Sigma:
    if param in _PARAMS and _SAFE_SIGMA.fullmatch(value) and int(value) in _SAFE_SIGMAS:
        return Sigma(int(param), int(value))
    sigma = parameters.read_sigma(f"{param}:{value}")
    parameters.curve_limit(sigma, 1)
    return sigma


@lru_cache(maxsize=16)
def _bound(text: str) -> int:
    return int(integer(text, "B1", 1, parameters.MAX_B2))


def _modulus(text: str) -> mpz:
    n = evaluate(text, "N", "gmp-ecm")
    if n < 3 or n % 2 == 0:
        raise InputError(f"N must be odd and at least 3, not {excerpt(text)}")
    return n


def _number(fields: dict[str, str], tag: str) -> mpz:
    text = fields[tag]
    try:
        return mpz(text[2:], 16) if text[:2] in ("0x", "0X") and text[2:] else mpz(text, 10)
    except ValueError:
        raise InputError(f"{tag} must be a number, not '{excerpt(text)}'") from None


def _coefficient(fields: dict[str, str], n: mpz, sigma: Sigma) -> mpz:
    a = _number(fields, "A")
    try:
        if (4 * Curve.build(n, sigma).a24 - 2 - a) % n == 0:
            return a
    except ZeroDivisionError:
        pass
    raise InputError("its A and its SIGMA are different curves")


def _affine(x: mpz, z: mpz, n: mpz) -> mpz:
    """X / Z. Modulo a prime of Z there is no such thing, and (0, 0) stands in: a find as well."""
    unfound = without(n, z)
    found = n // unfound
    return x * gmpy2.invert(z * found, unfound) % unfound * found if unfound > 1 else mpz(0)
