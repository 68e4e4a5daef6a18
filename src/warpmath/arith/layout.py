"""How residues are cut into limbs and laid side by side, for each instruction set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpmath.arith import ptx
from warpmath.devices.base import CUDA

SPARE_BITS = 6  # R >= 64 N, so sums go into products unreduced. See kernels/field.h.
SHORT_BITS = 32  # The least width of a short product's second factor.
CUDA_MAX_BITS = 1024  # Beyond this, one thread's registers cannot hold a ladder step.
_VECTOR_MAX_BITS = 50_000  # IFMA's 64-bit column sums would overflow, and vectors leave the cache.
_MIN_LIMBS = 3
_LANES = {CUDA: 32, "avx512ifma": 8, "avx512": 8, "avx2": 4, "portable": 1}

Words = NDArray[Any]
"""Residues as a device holds them: shape (groups, limbs, lanes)."""
Records = NDArray[np.uint8]
"""Residues in a form that no device changes: one row of little-endian bytes each."""


@dataclass(frozen=True)
class Layout:
    """The shape of a kernel's numbers. One compiled kernel serves every modulus of that shape."""

    isa: str
    limbs: int
    limb_bits: int

    @staticmethod
    def choose(isa: str, bits: int) -> "Layout":
        """The fewest limbs that hold a modulus of `bits` bits."""

        def cut(limb_bits: int) -> Layout:
            return Layout(isa, max(_MIN_LIMBS, -(-(bits + SPARE_BITS) // limb_bits)), limb_bits)

        if isa == CUDA:
            return cut(32)
        if bits > _VECTOR_MAX_BITS:
            isa = "portable"
        if isa == "avx512ifma":
            return cut(52)
        # A column sums 2 * limbs products and a carry, and must not overflow.
        widest, column_bits = (61, 128) if isa == "portable" else (30, 64)
        layouts = map(cut, range(widest, 0, -1))
        return next(x for x in layouts if (2 * x.limbs + 1) << 2 * x.limb_bits <= 1 << column_bits)

    @property
    def lanes(self) -> int:
        """Residues in a group: a warp, or a vector."""
        return _LANES[self.isa]

    @property
    def item_lanes(self) -> int:
        """Residues in one item of a launch."""
        return 1 if self.isa == CUDA else self.lanes

    @property
    def word(self) -> np.dtype[Any]:
        return np.dtype(np.uint32 if self.isa == CUDA else np.uint64)

    @property
    def residue_bytes(self) -> int:
        return self.limbs * self.word.itemsize

    @property
    def radix(self) -> int:
        """Montgomery's R."""
        return 1 << self.limbs * self.limb_bits

    def headers(self) -> dict[str, str]:
        """The generated headers that kernels/field.h includes."""
        shape = (
            f"#define WM_ISA_{self.isa.upper()}\n"
            f"#define WM_LIMBS {self.limbs}\n"
            f"constexpr int kLimbs = WM_LIMBS, kLimbBits = {self.limb_bits};\n"
            f"constexpr int kLanes = {self.lanes}, kShortBits = {SHORT_BITS};\n"
        )
        routines = ptx.routines(self.limbs).values() if self.isa == CUDA else ()
        chains = "".join(routine.render() for routine in routines)
        return {"generated/shape.h": shape, "generated/carry_chains.h": chains}

    def constant(self, value: int) -> bytes:
        """One residue for all lanes, as a `Word[kLimbs]` among a kernel's arguments."""
        value, mask = int(value), (1 << self.limb_bits) - 1
        limbs = [value >> i * self.limb_bits & mask for i in range(self.limbs)]
        return np.array(limbs, self.word).tobytes()

    def modulus(self, n: int) -> bytes:
        """The `Modulus` struct for an odd n."""
        minus_inverse = -pow(int(n), -1, 1 << self.limb_bits) % (1 << self.limb_bits)
        constants = (n, 4 * n, self.radix % n, self.radix**2 % n)
        return (
            b"".join(map(self.constant, constants)) + np.array(minus_inverse, self.word).tobytes()
        )

    def to_records(self, words: Words, lanes: NDArray[np.intp], size_bytes: int) -> Records:
        """The lowest `size_bytes` bytes of the residues in the given lanes."""
        limbs = words[lanes // self.lanes, :, lanes % self.lanes]
        if self.limb_bits == 8 * self.word.itemsize:
            return np.ascontiguousarray(limbs).view(np.uint8)[:, :size_bytes]
        bits = np.unpackbits(limbs.view(np.uint8), axis=1, bitorder="little")
        bits = bits.reshape(len(lanes), self.limbs, 64)[:, :, : self.limb_bits]
        bits = bits.reshape(len(lanes), self.limbs * self.limb_bits)
        return np.packbits(bits, axis=1, bitorder="little")[:, :size_bytes]

    def from_records(self, records: Records, groups: int) -> Words:
        """`groups` groups that start with these residues and end with zeros."""
        count = groups * self.lanes
        padded: Records = np.zeros((count, -(-self.limbs * self.limb_bits // 8)), np.uint8)
        padded[: len(records), : records.shape[1]] = records
        if self.limb_bits != 8 * self.word.itemsize:
            used = np.unpackbits(padded, 1, self.limbs * self.limb_bits, bitorder="little")
            bits = np.zeros((count, self.limbs, 64), np.uint8)
            bits[:, :, : self.limb_bits] = used.reshape(count, self.limbs, self.limb_bits)
            padded = np.packbits(bits, bitorder="little")
        limbs = padded.view(self.word).reshape(groups, self.lanes, self.limbs)
        return np.ascontiguousarray(limbs.transpose(0, 2, 1))

    def to_integers(self, words: Words, lanes: Sequence[int] | NDArray[np.intp]) -> list[int]:
        records = self.to_records(words, np.asarray(lanes, np.intp), self.residue_bytes)
        data, size = records.tobytes(), records.shape[1]
        return [int.from_bytes(data[i : i + size], "little") for i in range(0, len(data), size)]

    def from_integers(self, values: Sequence[int], groups: int) -> Words:
        size = -(-self.limbs * self.limb_bits // 8)
        data = b"".join(int(value).to_bytes(size, "little") for value in values)
        return self.from_records(np.frombuffer(data, np.uint8).reshape(-1, size), groups)
