"""Long products modulo many primes on a card: the host's side of kernels/tensor.h."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from warpmath.devices.base import Buffer, Device, Module
from warpmath.factorial import programs
from warpmath.factorial.pieces import Piece, Reached, Stock, piece_bits, pieces, sections
from warpmath.factorial.products import Product
from warpmath.factorial.work import Work, share
from warpmath.factorial.workspace import Batch, Workspace
from warpmath.jobs.pacing import Pacer

SHELF_BYTES = 16 << 20  # A launch reads no more, so that it stays in the second level of cache.
_BLOCK_THREADS = 128
_WAVES = 8  # With fewer blocks than so many for each multiprocessor, the pieces are shared out.
# Bytes of pieces times bytes of primes, for each thread of a wave: an H100's quarter second.
_LAUNCH_PRODUCTS = 1 << 33
_SLOWNESS_WITHOUT_TENSOR_CORES = 128
_PIECES_A_PAUSE = 64


class Shelf(NamedTuple):
    pieces: Buffer
    exponents: Buffer
    size: int


def slowness(card: Device) -> int:
    """A guess, by which units are sized. The GTX 16 series has no tensor cores either."""
    return 1 if programs.architecture(card) >= 75 else _SLOWNESS_WITHOUT_TENSOR_CORES


class TensorReducer:
    def __init__(self, space: Workspace) -> None:
        self._space, self._shape = space, programs.TENSOR
        self._stocks: dict[Product, Stock[Shelf]] = {}
        self._room = space.device.memory_bytes() / 2
        self._pacer = Pacer.on(space.device, _LAUNCH_PRODUCTS * space.device.wave_items)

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
        piece_bytes, width, done = self._shape.piece_bytes, programs.prime_bytes(batch.bound), 0.0
        module = self._space.device.load(programs.tensor_source(self._shape, width))
        # Primes are taken in groups that fill the card, if one piece for all of them is too much.
        group = min(batch.size, self._space.device.wave_items)
        groups, cost = range(0, batch.size, group), piece_bytes * width * group
        for shelf in shelves:
            yield done / size_bytes
            first = 0
            while shelf and first < shelf.size:
                some = range(first, shelf.size)[: self._pacer.turns(cost * len(groups))]
                left = groups
                while left:
                    with self._pacer.launch(len(left), cost * len(some)) as count:
                        primes = range(left.start, min(batch.size, left.start + count * group))
                        self._launch(module, shelf, some, batch, primes, values)
                    left = left[count:]
                    done += len(some) * piece_bytes * len(primes) / batch.size
                    yield done / size_bytes
                first = some.stop

    def _launch(
        self, module: Module, shelf: Shelf, some: range, batch: Batch, primes: range, values: int
    ) -> None:
        """`some` and `primes` are places on the shelf and in the batch."""
        space, shape, width = self._space, self._shape, programs.prime_bytes(batch.bound)
        block_primes, size = _BLOCK_THREADS // 4 * shape.sets_for(width), len(primes)
        items = -(-size // block_primes) * _BLOCK_THREADS
        slices = min(len(some), -(-_WAVES * space.device.wave_items // items))
        parts = space.buffer("parts", slices * size)
        integers = shelf.pieces.address + some.start * shape.piece_bytes
        moduli, row = (address + 8 * primes.start for address in (batch.primes.address, values))
        module.launch(
            "reduce",
            items * slices,
            *(moduli, size, items, slices),
            *(integers, shelf.exponents.address + 4 * some.start, len(some), parts),
        )
        space.launch("gather", size, moduli, parts, size, slices, row)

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
