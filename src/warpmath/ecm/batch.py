"""A batch of curves in a device's memory, and the compiled kernels that work on it."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import lru_cache
from typing import Any, Self

import numpy as np
from gmpy2 import mpz
from numpy.typing import NDArray

from warpmath.arith.layout import Layout, Words
from warpmath.devices import source
from warpmath.devices.base import CUDA, Argument, Buffer, Device
from warpmath.ecm.curves import Sigma, seed_multiple

# Up to here the inlined ladder step is 5 to 10% faster on a GPU, and compiles soon enough.
_INLINE_STEP_LIMBS = 16


class Slot(IntEnum):
    """What each curve keeps on the device. Kernels know LOW_X as kLowX."""

    LOW_X = 0  # The ladder's k P, and at the end stage 1's result Q.
    LOW_Z = auto()
    HIGH_X = auto()  # (k + 1) P
    HIGH_Z = auto()
    PRODUCT = auto()  # Stage 2's product of differences.
    A24 = auto()
    START_X = auto()
    SHORT_FACTOR = auto()  # a24 as a one-word factor, for params 1 and 3.
    RESIDUE = auto()  # Q's affine x, not in Montgomery form.
    DIVISOR = auto()  # The latest gcd with N.
    REMAINDER = auto()  # N without the primes that this curve has found, or 0.
    FAULTS = auto()  # One word: 0 while the curve passes its own tests.
    TALLY = auto()  # One word: the ladder steps, pairs and tests done.


# A curve's state. A common factor changes neither a point nor a gcd, so these need no conversion
# from one device's Montgomery form to another's.
STATE = (Slot.LOW_X, Slot.LOW_Z, Slot.HIGH_X, Slot.HIGH_Z, Slot.PRODUCT)


@lru_cache(maxsize=16)
def kernel_source(layout: Layout, step_in_rounds: bool | None = None) -> str:
    if step_in_rounds is None:
        step_in_rounds = layout.isa == CUDA and layout.limbs > _INLINE_STEP_LIMBS
    slots = ", ".join("k" + slot.name.title().replace("_", "") for slot in Slot)
    settings = f"enum Slot {{ {slots} }};\nconstexpr bool kStepInRounds = {step_in_rounds:d};\n"
    return source.assemble("ecm/kernels/ecm.h", layout.headers() | {"generated/ecm.h": settings})


class Kernels:
    """The kernels for one modulus on one device."""

    def __init__(self, device: Device, n: mpz) -> None:
        self.device, self.n = device, n
        self.layout = Layout.choose(device.isa, n.bit_length())
        self.module = device.load(kernel_source(self.layout))
        self.modulus = self.layout.modulus(n)

    @property
    def wave_curves(self) -> int:
        """The fewest curves that give every processor work."""
        return self.device.wave_items * self.layout.item_lanes


@dataclass(frozen=True)
class Table:
    """Matches `Table` in arith/kernels/field.h."""

    buffer: Buffer
    slot_stride: int
    group_stride: int

    def __bytes__(self) -> bytes:
        return struct.pack("3Q", self.buffer.address, self.slot_stride, self.group_stride)


class Batch:
    """`count` curves from `sigma` on, at the start of stage 1. Lanes beyond them are padding."""

    def __init__(self, kernels: Kernels, sigma: Sigma, count: int) -> None:
        self.kernels, self.sigma, self.count = kernels, sigma, count
        self.n, self.layout = kernels.n, kernels.layout
        self.groups = -(-count // self.layout.lanes)
        self.slot_bytes = self.groups * self.layout.lanes * self.layout.residue_bytes
        self.tally = 0
        """What every curve's TALLY should say."""
        self._memory = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as memory:
            self._curves = memory.enter_context(self.table(len(Slot), by_group=False))
            self._build()
            self._memory = memory.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._memory.close()

    def launch(self, kernel: str, *arguments: Argument) -> None:
        items = self.groups * self.layout.lanes // self.layout.item_lanes
        common = (self.kernels.modulus, bytes(self._curves))
        self.kernels.module.launch(kernel, items, *common, *arguments)

    @contextmanager
    def table(self, slots: int, by_group: bool) -> Iterator[Table]:
        """Room for `slots` residues a curve, kept together by group of lanes or else by slot."""
        words = self.layout.lanes * self.layout.limbs
        strides = (words, slots * words) if by_group else (self.groups * words, words)
        with self.kernels.device.allocate(slots * self.slot_bytes) as buffer:
            yield Table(buffer, *strides)

    @contextmanager
    def shared(self, array: NDArray[Any]) -> Iterator[Buffer]:
        """A copy of `array` on the device, for all curves to read."""
        with self.kernels.device.allocate(array.nbytes) as buffer:
            buffer.write(array)
            yield buffer

    def read(self, slot: Slot, groups: range | None = None) -> Words:
        groups = groups or range(self.groups)
        words = np.empty((len(groups), self.layout.limbs, self.layout.lanes), self.layout.word)
        offset = slot * self.slot_bytes + groups.start * words[0].nbytes
        self._curves.buffer.read_into(words, offset)
        return words

    def read_word(self, slot: Slot) -> NDArray[Any]:
        """Each curve's value in a one-word slot."""
        words = np.empty(self.count, self.layout.word)
        self._curves.buffer.read_into(words, slot * self.slot_bytes)
        return words

    def integers(self, slot: Slot, lanes: range) -> list[mpz]:
        width = self.layout.lanes
        words = self.read(slot, range(lanes.start // width, (lanes.stop - 1) // width + 1))
        within = np.arange(len(lanes)) + lanes.start % width
        return [*map(mpz, self.layout.to_integers(words, within))]

    def lane(self, lane: int, *slots: Slot) -> list[mpz]:
        return [self.integers(slot, range(lane, lane + 1))[0] for slot in slots]

    def write(self, slot: Slot, words: Words) -> None:
        self._curves.buffer.write(words, slot * self.slot_bytes)

    def write_integers(self, slot: Slot, values: Sequence[int]) -> None:
        self.write(slot, self.layout.from_integers(values, self.groups))

    def state(self) -> bytes:
        """Each curve's STATE as integers of N's length in bytes. Valid after the audit kernel."""
        lanes, size = np.arange(self.count), (self.n.bit_length() + 7) // 8
        records = [self.layout.to_records(self.read(slot), lanes, size) for slot in STATE]
        return np.hstack(records).tobytes()

    def restore(self, state: bytes) -> None:
        records = np.frombuffer(state, np.uint8).reshape(self.count, len(STATE), -1)
        for index, slot in enumerate(STATE):
            self.write(slot, self.layout.from_records(records[:, index], self.groups))

    def _build(self) -> None:
        param, first = self.sigma
        seed = seed_multiple(first, self.n) if param == 2 else (0, 0, 0)
        constants = [self.layout.constant(x * self.layout.radix % self.n) for x in (first, *seed)]
        self.launch("build_curves", param, (self.count - 1).bit_length(), *constants)
