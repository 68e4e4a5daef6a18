"""Long products modulo many primes on a card: the host's side of kernels/tensor.h."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from warpmath.devices.base import Buffer, Device
from warpmath.factorial import programs
from warpmath.factorial.pieces import Piece, Reached, Stock, piece_bits, pieces, sections
from warpmath.factorial.products import Product
from warpmath.factorial.work import Work, share
from warpmath.factorial.workspace import Batch, Workspace

SHELF_BYTES = 16 << 20  # A launch reads no more, so that it stays in the second level of cache.
_BLOCK_THREADS = 128
_WAVES = 8  # With fewer blocks than so many for each multiprocessor, the pieces are shared out.
# Bytes of pieces times bytes of primes, for each thread of a wave: a quarter of a second.
_LAUNCH_PRODUCTS = 1 << 33
_SLOWNESS_WITHOUT_TENSOR_CORES = 128
_PIECES_A_PAUSE = 64


class Shelf(NamedTuple):
    pieces: Buffer
    exponents: Buffer
    size: int


def slowness(card: Device) -> int:
    return 1 if programs.architecture(card) >= 75 else _SLOWNESS_WITHOUT_TENSOR_CORES


class TensorReducer:
    def __init__(self, space: Workspace) -> None:
        self._space, self._shape = space, programs.TENSOR
        self._stocks: dict[Product, Stock[Shelf]] = {}
        self._room = space.device.memory_bytes() / 2
        self._launch_products = _LAUNCH_PRODUCTS // slowness(space.device) * space.device.wave_items

    def multiply(
        self, product: Product, some: list[range], batch: Batch, values: int, reached: Reached
    ) -> Work[None]:
        """Multiply the residues at the address `values` by these sections of the product."""
        size_bytes = piece_bits(product) / 8
        if product not in self._stocks:
            has_room = size_bytes <= self._room
            self._room -= size_bytes * has_room
            self._stocks[product] = Stock(partial(self._shelves, product, has_room), has_room)
        section_bytes = size_bytes / len(sections(product))
        for index, section in enumerate(some):
            work = self._multiply(
                self._stocks[product].shelves(section), section_bytes, batch, values
            )
            yield from share(work, index / len(some), 1 / len(some))
            reached(section.stop)
            yield (index + 1) / len(some)

    def _multiply(
        self, shelves: Iterator[Shelf | None], size_bytes: float, batch: Batch, values: int
    ) -> Work[None]:
        piece_bytes, width, done = self._shape.piece_bytes, programs.prime_bytes(batch.bound), 0
        most = max(1, self._launch_products // (piece_bytes * width * batch.size))
        for shelf in shelves:
            yield done / size_bytes
            if shelf is None:
                continue
            for first in range(0, shelf.size, most):
                count = min(most, shelf.size - first)
                self._launch(shelf, first, count, batch, values)
                done += count * piece_bytes
                yield done / size_bytes

    def _launch(self, shelf: Shelf, first: int, count: int, batch: Batch, values: int) -> None:
        space, shape, width = self._space, self._shape, programs.prime_bytes(batch.bound)
        block_primes = _BLOCK_THREADS // 4 * shape.sets_for(width)
        items = -(-batch.size // block_primes) * _BLOCK_THREADS
        slices = min(count, -(-_WAVES * space.device.wave_items // items))
        parts = space.buffer("parts", slices * batch.size)
        integers = shelf.pieces.address + first * shape.piece_bytes
        space.device.load(programs.tensor_source(shape, width)).launch(
            "reduce",
            items * slices,
            *(batch.primes, batch.size, items, slices),
            *(integers, shelf.exponents.address + 4 * first, count, parts),
        )
        space.launch("gather", batch.size, batch.primes, parts, batch.size, slices, values)

    def _shelves(self, product: Product, is_kept: bool, section: range) -> Iterator[Shelf | None]:
        piece_bytes, number = self._shape.piece_bytes, 0
        # Each exponent wastes half a piece, and splitting those above r adds 1.3 / r of the whole.
        best = math.sqrt(2.6 * piece_bits(product) / 8 / piece_bytes)
        waiting: list[Piece] = []
        radix = 1 << int(math.log2(max(1, 1.4 * best)))
        for piece in pieces(product, section, piece_bytes, radix):
            if len(waiting) * piece_bytes >= SHELF_BYTES:
                yield self._upload((product, section, number) if is_kept else None, waiting)
                waiting, number = [], number + 1
            waiting.append(piece)
            if len(waiting) % _PIECES_A_PAUSE == 0:
                yield None
        if waiting:
            yield self._upload((product, section, number) if is_kept else None, waiting)

    def _upload(self, name: object, some: list[Piece]) -> Shelf:
        shape = self._shape
        joined = b"".join(piece.integer.to_bytes(shape.piece_bytes, "little") for piece in some)
        # The axes are the piece; the limb, as t, the load, and the place in it; and its byte,
        # as its quarter q, the step, and 0 or 1. Thread 4 g + t loads those with g = 2 q + 0 or 1.
        by_limb = np.frombuffer(joined, np.uint8).reshape(
            len(some), 4, shape.limbs // 64, 16, 4, shape.steps, 2
        )
        by_load = by_limb.transpose(0, 5, 2, 4, 6, 1, 3).ravel()
        padded = np.concatenate((by_load, np.zeros(8 * shape.limbs, np.uint8)))
        exponents = np.array([piece.exponent for piece in some], np.uint32)
        upload = self._space.upload
        return Shelf(
            upload(("pieces", name), padded), upload(("exponents", name), exponents), len(some)
        )
