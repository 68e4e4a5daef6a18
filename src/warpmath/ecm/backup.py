"""Part the primes of a number whose curves found only all of it at once."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator

from warpmath.arith import primality, small_factors
from warpmath.ecm.batch import Batch
from warpmath.ecm.continuation import by_polynomials
from warpmath.ecm.divisors import Hit
from warpmath.ecm.stages import Launches, Stages
from warpmath.errors import CheckError

_CURVES_A_NUMBER = 3


def back_up(stages: Stages, stage2: Callable[[Stages], Launches]) -> Launches:
    """After a batch's two stages, of which `stage2` was the second."""
    lineup, divisors = stages.batch.lineup, stages.divisors
    split = {lineup.member(lane) for lane in divisors.found.keys() - {*divisors.whole}}
    tries = defaultdict(list)
    for lane in divisors.whole:
        if lineup.member(lane) not in split:
            tries[lineup.member(lane)].append(lane)
    waiting = {
        member: lanes[:_CURVES_A_NUMBER]
        for member, lanes in tries.items()
        if primality.classify(lineup.n(lanes[0])) == "composite"
    }
    for hits in _bisect(stages, stage2, waiting):
        for hit in hits:
            waiting.pop(lineup.member(hit.lanes[0]), None)
        yield hits
    # No curve can part primes so small that all of them fail while it is being built.
    for first, *_ in waiting.values():
        yield [Hit(prime, 0, [first]) for prime in small_factors.trial_divide(lineup.n(first))[0]]


def _bisect(
    stages: Stages, stage2: Callable[[Stages], Launches], waiting: dict[int, list[int]]
) -> Iterator[list[Hit]]:
    """Seek a bound at which a curve has only part of its N. Curves share a batch while they can."""
    lineup, top = stages.batch.lineup, max(stages.b1, stages.b2)
    # Polynomials reach past B2 by as much as their plan happens to, so their finds need not repeat.
    exact = (1,) if stage2 is by_polynomials else (1, 2)
    # For these lanes, the first bound finds nothing and the second everything.
    intervals = [(lineup.done - 1, top + 1, [lane for each in waiting.values() for lane in each])]
    while intervals:
        nothing, everything, lanes = intervals.pop()
        lanes = [lane for lane in lanes if lineup.member(lane) in waiting]
        if nothing == top and (wrong := [i for i in lanes if stages.divisors.whole[i] in exact]):
            sigma = lineup.sigma(wrong[0])
            raise CheckError(f"it found all of N with sigma {sigma}, but not a second time")
        if not lanes or everything - nothing <= 1:
            continue
        bound = max(nothing + 1, math.isqrt(max(nothing, 1) * everything))
        with Batch(stages.batch.kernels, lineup.take(lanes)) as batch:
            trial = Stages(batch, min(bound, stages.b1), bound)
            for stage in (Stages.stage1, stage2):
                for hits in stage(trial):
                    yield [hit._replace(lanes=[lanes[i] for i in hit.lanes]) for hit in hits]
        whole = {lanes[i] for i in trial.divisors.whole}
        intervals.append((bound, everything, [lane for lane in lanes if lane not in whole]))
        intervals.append((nothing, bound, sorted(whole)))
