"""Recognise what a spreadsheet leaves in place of a whole number: errors, dates and roundings.

Many of these are also valid expressions or comments, so they would be misread in silence.
"""

import re

from warpmath.errors import InputError

# Every locale spells an error in capitals, and all but a few end it with ! or ?.
# None begins with a digit, as an entry such as #100! does that is commented out.
_ERROR = re.compile(
    r"(#(?!\d)(?:[¡¿]?[\w/.\ufffd]{2,20}[!?]|\w/\w|NV|YOK|HI.NYZIK|NEN._K_DISPOZICI|GETTING_DATA)"
    r"|Err:5[0-9]{2})(?= *(?:$|[,;\t]))"
)
# Access and data services spell the English ones in their own ways.
_ENGLISH_ERROR = re.compile(
    r"#(?:n/a\b|(?:error!?|(?:num|div/0|name|ref|value|null|type|size)[!?]) *(?:$|[,;\t]))",
    re.IGNORECASE,
)
_DAY, _MONTH, _YEAR = "(?:[12][0-9]|3[01]|0?[1-9])", "(?:1[0-2]|0?[1-9])", "(?:19|20)[0-9]{2}"
_MONTH_NAME = "(?:jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}"
_TIME = r"[0-9]{1,2}:[0-9]{2}(?::[0-9.,]+)?(?:[ ]?[ap]m|z|[-+][0-9:]+)?"
_DATE = re.compile(
    rf"""(?: (?:{_YEAR}|[0-9]{{2}}(?=.[0-9]{{2}}.[0-9]{{2}})) ([-/.]) {_MONTH} \1 {_DAY}
           | (?:{_DAY} ([-/.]) {_MONTH} \2 | {_MONTH} ([-/.]) {_DAY} \3) (?:{_YEAR}|[0-9]{{2}})
           | {_YEAR} [-/] (?:0[1-9]|1[0-2]) | {_DAY} [-/] 0[1-9] | 0[1-9] [-/] (?:{_DAY}|{_YEAR})
           | [0-9]{{1,4}} [-/.\ ]{{1,2}} {_MONTH_NAME} (?:[-/.\ ]{{1,2}} [0-9]{{1,4}})?
           | {_MONTH_NAME} (?:[-/.,\ ]{{1,2}} [0-9]{{1,4}}){{1,2}}
        ) (?:[t\ ] {_TIME})? | {_TIME}""",
    re.VERBOSE | re.IGNORECASE,
)
_FLOAT = re.compile(r"([0-9]+)(?:[.,]([0-9]+))?(?: ?e(\+?)([0-9]{1,9}))?", re.IGNORECASE)
_PRINTED_DECIMALS = 4  # A spreadsheet shows this many or more, and a person seldom types as many.
_MISSING = re.compile(r"n[./]?a\.?|nan|nat|null|none|nil|missing|-?inf(?:inity)?|-", re.IGNORECASE)


def is_error(text: str) -> bool:
    """Whether the text begins with a cell such as #DIV/0!, as opposed to a comment."""
    if _ENGLISH_ERROR.match(text):
        return True
    error = _ERROR.match(text)
    return bool(error and (error[1][0] != "#" or error[1] == error[1].upper()))


def is_missing(cell: str) -> bool:
    """Whether it is a program's word for no value, such as NaN."""
    return bool(_MISSING.fullmatch(cell))


def is_date(text: str) -> bool:
    """Whether the whole text is a date or a time of day."""
    return bool(_DATE.fullmatch(text))


def check_not_error(text: str) -> None:
    if is_error(text):
        raise InputError(
            "it is a spreadsheet's error, so a value is lost; mend that cell, or begin a comment "
            "with '# '"
        )


def check_exact(cell: str) -> None:
    """Refuses a cell that is probably not the number that it would evaluate to."""
    check_not_error(cell)
    if is_missing(cell):
        raise InputError("it marks a missing value; put the number there, or remove the line")
    if is_date(cell):
        raise InputError(
            "it looks like a date or a time; begin the line with #, or write an expression with "
            "blanks around its operators"
        )
    if _is_rounded(cell):
        raise InputError(
            "it looks rounded, as a spreadsheet prints a long number; save the column as text "
            "with every digit, or write an exact value in a form such as 123*10^17"
        )


def _is_rounded(cell: str) -> bool:
    """Whether a program printed it as a float, and left out digits or had too few to give."""
    if not (match := _FLOAT.fullmatch(cell)):
        return False
    whole, fraction, sign, exponent = match.groups("")
    if not exponent:
        return bool(fraction) and not fraction.strip("0") and _is_long_double(whole, len(whole))
    is_printed = sign or (len(whole) == 1 and len(fraction) >= _PRINTED_DECIMALS)
    return bool(is_printed) and (
        int(exponent) > len(fraction)
        or _is_long_double(whole + fraction, len(whole) + int(exponent))
    )


def _is_long_double(digits: str, length: int) -> bool:
    """Whether a double of 2^53 or more prints as these digits, with `length` before the point."""
    digits = digits.rstrip("0") or "0"
    value = float(f"0.{digits}e{length}")
    return value >= 2**53 and f"{value:.{len(digits) - 1}e}".replace(".", "").startswith(digits)
