"""ECM as a job for the runner. Item i is the curve with sigma + i, and a unit is one batch."""

import math
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from gmpy2 import mpz

from warpmath.arith import primality, small_factors
from warpmath.devices.base import CUDA, Device
from warpmath.ecm import costs
from warpmath.ecm.batch import Batch, Kernels
from warpmath.ecm.curves import Sigma
from warpmath.ecm.divisors import Hit
from warpmath.ecm.rates import Rates
from warpmath.ecm.stages import Stages
from warpmath.ecm.wheel import Wheel
from warpmath.errors import CheckError
from warpmath.jobs.units import Record, Snapshot, Step

_GPU_TABLE_BYTES = 16 << 30  # Larger tables gain under 1%.
_CPU_GROUP_TABLE_BYTES = 4 << 20  # One vector's tables should stay in the core's share of cache.
_CURVES_TO_BACK_UP = 3

_Result = TypeVar("_Result")
_Waiting = Generator[list[Hit], None, _Result]


@dataclass(frozen=True)
class CurveJob:
    n: mpz
    sigma: Sigma
    b1: int
    b2: int
    sizes: Mapping[str, int] = field(default_factory=dict, compare=False)
    """Batch sizes by device label, where a planner has chosen them."""
    on_residues: Callable[[Stages], None] | None = field(default=None, compare=False)
    """Called with each batch when its stage 1 has passed its checks."""

    @staticmethod
    def from_key(key: Record) -> "CurveJob":
        sigma = Sigma(key["param"], int(mpz(key["sigma"])))
        return CurveJob(mpz(key["n"]), sigma, key["b1"], key["b2"])

    @property
    def key(self) -> Record:
        sigma = {"param": self.sigma.param, "sigma": str(mpz(self.sigma.value))}
        return {"n": str(self.n), "b1": self.b1, "b2": self.b2} | sigma

    def worker(self, device: Device) -> "CurveWorker":
        return CurveWorker(self, Kernels(device, self.n))

    def verify(self, find: Record) -> bool:
        """A find is {"factor": decimal, "stage": 0 to 2, "curves": [item, ...]}."""
        try:
            factor, curves = mpz(find["factor"]), [*map(int, find["curves"])]
            whole = find["stage"] in (0, 1, 2) and min(curves, default=0) >= 0
        except (KeyError, TypeError, ValueError):
            return False
        return whole and 1 < factor < self.n and self.n % factor == 0


class CurveWorker:
    def __init__(self, job: CurveJob, kernels: Kernels) -> None:
        self._job, self._kernels = job, kernels

    def unit_size(self) -> int:
        job = self._job
        products = costs.curve_products(job.b1, job.b2, job.sigma.param)
        planned = job.sizes.get(self._kernels.device.label)
        return planned or Rates.of(self._kernels).steady_size(products)

    def run(self, span: range, resume: Snapshot | None) -> Generator[Step, None, None]:
        job = self._job
        with Batch(self._kernels, job.sigma.plus(span.start), len(span)) as batch:
            slots = table_slots(batch)
            stages = Stages(batch, job.b1, job.b2, Wheel.choose(job.b1, job.b2, slots))
            if resume:
                stages.bits_left = resume.position["bits_left"]
                stages.covered = resume.position["covered"]
                batch.restore(resume.rows)

            def snapshot() -> Snapshot:
                stages.checks.audit()
                position = {"bits_left": stages.bits_left, "covered": stages.covered}
                return Snapshot(span, position, batch.state())

            for hits in self._launches(stages, slots):
                finds = tuple(
                    {"factor": str(factor), "stage": stage, "curves": [span[i] for i in lanes]}
                    for factor, stage, lanes in hits
                )
                yield Step(stages.fraction(), finds, snapshot)

    def _launches(self, stages: Stages, slots: int) -> _Waiting[None]:
        job, divisors = self._job, stages.divisors
        yield from stages.stage1()
        if job.on_residues:
            job.on_residues(stages)
        yield from stages.stage2()
        only_whole = divisors.whole and len(divisors.whole) == len(divisors.found)
        if only_whole and primality.classify(job.n) == "composite":
            for lane in divisors.whole[:_CURVES_TO_BACK_UP]:
                if hits := (yield from self._back_up(stages.batch.sigma.plus(lane), slots)):
                    yield [hit._replace(lanes=[lane]) for hit in hits]
                    return
            # No curve can part primes so small that all of them fail while it is being built.
            small, _ = small_factors.trial_divide(job.n)
            yield [Hit(prime, 0, []) for prime in small]

    def _back_up(self, sigma: Sigma, slots: int) -> _Waiting[list[Hit]]:
        """Bisect the bounds of a curve that found all of N, for a point where it has only part."""
        job = self._job
        top = max(job.b1, job.b2)
        nothing, everything = 0, top + 1
        while everything - nothing > 1:
            bound = max(nothing + 1, math.isqrt(max(nothing, 1) * everything))
            b1, hits = min(bound, job.b1), []
            with Batch(self._kernels, sigma, 1) as batch:
                stages = Stages(batch, b1, bound, Wheel.choose(b1, bound, slots))
                for stage in (stages.stage1, stages.stage2):
                    for new in stage():
                        hits += new
                        yield []
            if hits:
                return hits
            nothing, everything = (nothing, bound) if stages.divisors.whole else (bound, everything)
        if everything > top:
            raise CheckError(f"it found all of N with sigma {sigma}, but not a second time")
        return []


def table_slots(batch: Batch) -> int:
    """How many residues a curve may keep in stage 2's tables."""
    on_gpu = batch.layout.isa == CUDA
    useful = _GPU_TABLE_BYTES if on_gpu else _CPU_GROUP_TABLE_BYTES * batch.groups
    slots = max(1, min(useful, batch.kernels.device.memory_bytes()) // batch.slot_bytes)
    coarse = max(0, slots.bit_length() - 2)  # So that free memory's drift does not change the plan.
    return slots >> coarse << coarse
