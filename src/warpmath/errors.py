"""The errors that warpmath raises on purpose. Each message names its cause."""

from typing import Any


class WarpmathError(Exception):
    """A failure that is not a bug in warpmath: a full disk, a missing compiler."""


class InputError(WarpmathError, ValueError):
    """An argument or a file cannot be used as it stands."""


class OutputError(WarpmathError):
    """A search has ended, but one of its files could not be written.

    `results` has what it would have returned, one for each input. `__cause__` is the failure.
    """

    results: tuple[Any, ...] = ()


class DeviceError(WarpmathError):
    """A device cannot be used, or keeps giving wrong results."""


class DeviceMemoryError(DeviceError):
    """A card is out of memory. The runner tries again with a smaller unit."""


class CheckError(WarpmathError):
    """The host's check of a device's result failed. The runner redoes the unit once."""
