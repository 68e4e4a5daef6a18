"""Take a batch through both stages, launch by launch."""

import math
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext

import numpy as np

from warpmath.devices.base import CUDA, Argument, Buffer
from warpmath.ecm import costs, pairing, scalar
from warpmath.ecm.batch import Batch, Table
from warpmath.ecm.checks import Checks
from warpmath.ecm.divisors import Divisors, Hit
from warpmath.ecm.wheel import Wheel
from warpmath.jobs.pacing import Pacer

_REPLAY_STEPS = 16
_REPLAY_PAIRS = 2

Launches = Generator[list[Hit], None, None]
"""Yields after each launch, with any new finds."""


class Stages:
    def __init__(self, batch: Batch, b1: int, b2: int, wheel: Wheel) -> None:
        self.batch, self.b1, self.b2, self.wheel = batch, b1, b2, wheel
        self.divisors = Divisors(batch)
        self.checks = Checks(batch, self.divisors.live)
        self.bits_left: int | None = None
        """Of stage 1's multiplier; None before the first step."""
        self.covered = b1
        """Stage 2 has covered the primes up to this."""
        self.unbuilt: set[int] = set()
        """The lanes whose curve could not be built, because an inversion met a factor."""
        self._pacer = Pacer()

    def fraction(self) -> float:
        first = costs.stage1_products(self.b1, self.batch.sigma.param)
        second = self.wheel.cost(self.b1, self.b2)
        left = 1.0 if self.bits_left is None else min(1.0, self.bits_left * math.log(2) / self.b1)
        covered = (self.covered - self.b1) / max(1, self.b2 - self.b1)
        return (first * (1 - left) + second * covered) / (first + second)

    def stage1(self) -> Launches:
        batch = self.batch
        hits = self.divisors.harvest(stage=1)
        self.unbuilt = set(self.divisors.found)
        yield hits
        building = scalar.build(self.b1)
        try:
            while True:
                next(building)
                yield []
        except StopIteration as built:
            multiplier: scalar.Scalar = built.value
        left = multiplier.length if self.bits_left is None else self.bits_left
        with batch.shared(multiplier.words) as words:

            def climb(steps: int, replay: bool = False) -> None:
                nonlocal left
                bits = multiplier.bits(left, steps) if replay else ""
                with self.checks.ladder_replay(bits) if replay else nullcontext():
                    batch.launch("ladder", batch.sigma.param, words, left, steps)
                batch.tally += steps
                self.bits_left = left = left - steps

            if left > 2 * _REPLAY_STEPS:  # A broken device is caught before it wastes hours.
                climb(_REPLAY_STEPS, replay=True)
            pacer = Pacer()
            while left > _REPLAY_STEPS:
                with pacer.launch(left - _REPLAY_STEPS) as steps:
                    climb(steps)
                yield []
            if left:
                climb(left, replay=True)
        self.checks.audit()
        hits = self._take_gcds(1, "conclude_stage1")
        self.checks.residues(doubled=self.b1 >= 2)
        yield hits

    def stage2(self) -> Launches:
        batch, wheel = self.batch, self.wheel
        if self.covered >= self.b2 or self.divisors.retired.all():
            return
        on_gpu = batch.layout.isa == CUDA
        with ExitStack() as resources:
            # A GPU's warps move through a table together. A core keeps to one group's part.
            babies, giants, scratch = (
                resources.enter_context(batch.table(slots, by_group=not on_gpu))
                for slots in (wheel.babies, wheel.giants, max(wheel.babies, wheel.giants))
            )
            blocks = pairing.blocks(wheel, self.covered, self.b2)
            if on_gpu:
                blocks = _one_ahead(blocks, resources.enter_context(ThreadPoolExecutor(1)))
            terms = wheel.baby_terms
            is_baby = np.gcd(np.arange(terms.start, terms.stop, terms.step), wheel.stride) == 1
            wanted = resources.enter_context(batch.shared(is_baby))
            yield self._tabulate(terms, wanted, babies, scratch)
            for number, block in enumerate(blocks):
                if self.divisors.retired.all():
                    break
                yield self._tabulate(block.giants, 0, giants, scratch)
                replay = number == 0 or self.checks.affordable
                yield from self._multiply(block, giants, babies, replay)
                hits = self._take_gcds(2, "conclude_stage2")
                self.covered = block.numbers[-1]
                yield hits

    def _take_gcds(self, stage: int, kernel: str, *arguments: Argument) -> list[Hit]:
        """Launch a kernel that ends in an inversion, and collect the factors that it met."""
        self.batch.launch(kernel, *arguments)
        self.batch.tally += 1
        self.checks.verdicts()
        return self.divisors.harvest(stage)

    def _tabulate(
        self, terms: range, wanted: Buffer | int, out: Table, scratch: Table
    ) -> list[Hit]:
        first, second = abs(terms.start), abs(terms.start + terms.step)
        arguments = (bytes(out), bytes(scratch), wanted, first, second, terms.step, len(terms))
        hits: list[Hit] = []
        self.divisors.set_aside()
        while True:
            hits += self._take_gcds(2, "progression", *arguments)
            if not self.divisors.set_aside():
                return hits

    def _multiply(
        self, block: pairing.Block, giants: Table, babies: Table, replay: bool
    ) -> Launches:
        batch, done, total = self.batch, 0, len(block.pairs)
        unreplayed = max(0, total - _REPLAY_PAIRS) if replay else total
        with batch.shared(block.pairs) as pairs:
            arguments = (bytes(giants), bytes(babies), pairs)
            while done < unreplayed:
                with self._pacer.launch(unreplayed - done) as count:
                    batch.launch("multiply_pairs", *arguments, done, done + count)
                done += count
                batch.tally += count
                # The last gcd is still to come, so a snapshot must not say that all is covered.
                self.covered = min(block.covered_by(done), block.numbers[-1] - 1)
                yield []
            if done < total:
                with self.checks.pairs_replay([*map(block.multipliers, range(done, total))]):
                    batch.launch("multiply_pairs", *arguments, done, total)
                batch.tally += total - done


def _one_ahead(
    blocks: Iterator[pairing.Block], pool: ThreadPoolExecutor
) -> Iterator[pairing.Block]:
    """The same blocks, each made by the host while the GPU works on the one before."""
    coming = pool.submit(next, blocks, None)
    while block := coming.result():
        coming = pool.submit(next, blocks, None)
        yield block
