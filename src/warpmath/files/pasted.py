"""The characters that come along when a formula is pasted from a paper or a web page."""

_PLAIN = {
    "\N{MINUS SIGN}": "-",
    "\N{EN DASH}": "-",
    "\N{HYPHEN}": "-",
    "\N{NON-BREAKING HYPHEN}": "-",
    "\N{MULTIPLICATION SIGN}": "*",
    "\N{MIDDLE DOT}": "*",
    "\N{DOT OPERATOR}": "*",
    "\N{ASTERISK OPERATOR}": "*",
    "\N{NO-BREAK SPACE}": " ",
    "\N{ZERO WIDTH SPACE}": "",
    "\N{BYTE ORDER MARK}": "",  # Files that were joined have one in the middle.
    **{chr(ord("\N{FULLWIDTH DIGIT ZERO}") + digit): str(digit) for digit in range(10)},
}


def plain(text: str) -> str:
    """As it would have been typed."""
    if not text.isascii():
        for typeset, typed in _PLAIN.items():
            text = text.replace(typeset, typed)
    return text
