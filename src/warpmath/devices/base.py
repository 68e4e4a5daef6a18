"""The interface that every device offers."""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol, Self

if TYPE_CHECKING:
    from numpy.typing import NDArray

CUDA = "cuda"


class Buffer(ABC):
    """Device memory. Its contents are undefined until written."""

    address: int
    size_bytes: int

    def write(self, array: NDArray[Any], offset_bytes: int = 0) -> None:
        self._check(array, offset_bytes)
        self._write(array, offset_bytes)

    def read_into(self, array: NDArray[Any], offset_bytes: int = 0) -> None:
        self._check(array, offset_bytes)
        self._read_into(array, offset_bytes)

    def _check(self, array: NDArray[Any], offset_bytes: int) -> None:
        if not array.flags.c_contiguous or not 0 <= offset_bytes <= self.size_bytes - array.nbytes:
            raise ValueError("a copy needs a contiguous array that fits the buffer")

    @abstractmethod
    def _write(self, array: NDArray[Any], offset_bytes: int) -> None: ...

    @abstractmethod
    def _read_into(self, array: NDArray[Any], offset_bytes: int) -> None: ...

    @abstractmethod
    def free(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()


Argument = int | bytes | Buffer


def pack(arguments: Iterable[Argument]) -> bytes:
    """A kernel's argument struct: 64-bit integers, pointers, and structs padded to 8 bytes."""
    members = []
    for argument in arguments:
        if isinstance(argument, bytes):
            members.append(argument + bytes(-len(argument) % 8))
        else:
            value = argument.address if isinstance(argument, Buffer) else argument
            members.append(struct.pack("Q", value))
    return b"".join(members)


class Module(Protocol):
    """Compiled kernels, ready to run on the device that loaded them."""

    def launch(self, kernel: str, items: int | range, *arguments: Argument) -> None:
        """Run `kernel` on items 0 to `items` - 1, or on a range of them, and wait for it."""


class Device(Protocol):
    label: str
    """As `--device` spells it: cpu, cuda:0."""
    name: str
    """The label and the hardware, for people."""
    isa: str
    """`CUDA`, or the CPU's vector instructions: one of `cxx.ISA_MACROS`."""
    wave_items: int
    """The fewest items that give every processor work."""

    def memory_bytes(self) -> int:
        """How much a job may allocate."""

    def allocate(self, size_bytes: int) -> Buffer: ...

    def load(self, source: str) -> Module:
        """Compile `source`, or take it from the cache."""
