"""The errors that warpmath raises on purpose. Each message names its cause."""


class WarpmathError(Exception):
    """A failure that is not a bug in warpmath: a full disk, a missing compiler."""


class InputError(WarpmathError, ValueError):
    """An argument or a file cannot be used as it stands."""


class DeviceError(WarpmathError):
    """A device cannot be used, or keeps giving wrong results."""


class DeviceMemoryError(DeviceError):
    """A card is out of memory. The runner tries again with a smaller unit."""


class CheckError(WarpmathError):
    """The host's check of a device's result failed. The runner redoes the unit once."""


def excerpt(text: str, limit: int = 60) -> str:
    """A user's text, made short and printable enough to quote in a message."""
    if len(text) > limit:
        text = f"{text[: limit // 2]}...{text[-(limit // 2 - 3) :]}"
    return printable(text)


def printable(text: str) -> str:
    """One line that a terminal can only show: white space is blanks, and an escape is \\x1b."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)
