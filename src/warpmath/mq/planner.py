"""Choose the method and its parameters, by modelled time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from warpmath.devices.base import CUDA, Device
from warpmath.devices.selection import GPU_START_SECONDS, TYPICAL_GPU_ITEMS
from warpmath.jobs import spans
from warpmath.jobs.search import Search
from warpmath.mq import costs, crossbred
from warpmath.mq.programs import MOST_BLOCK_VARIABLES, MOST_KEPT
from warpmath.mq.space import Space
from warpmath.mq.wishes import Method, Wishes

_SIFT_BLOCK_VARIABLES = 40  # More would slow `locate`, and fewer would keep the host busy.
_MOST_MODELLED = 1 << 1000  # Points. A float holds little more.
_INSTANT_SECONDS = 0.1  # No time is worth saving below this.
_MOST_TRIALS = 8
_LEAST_SAMPLED_SHARE = 0.005  # One in the sample could be chance.


@dataclass(frozen=True)
class Plan:
    block_variables: int
    """The host fixes the others, and for Crossbred derives its equations anew each time."""
    degree: int | None
    keep: int
    solvable: float
    """The share of Crossbred's linear systems that is expected to be."""
    point_seconds: float = 0.0
    seconds: float = 0.0
    """For `expected_points`."""
    whole_seconds: float = 0.0

    @property
    def method(self) -> Method:
        return "fes" if self.degree is None else "crossbred"


def expected_points(space: Space, wishes: Wishes) -> float:
    """All of them; or if the system should have more solutions than are wanted, what those take."""
    reduced = space.reduced
    wanted = max(1, wishes.limit >> len(reduced.spare)) << len(reduced.polynomials)
    return float(min(spans.size(space.items), wanted, _MOST_MODELLED))


def choose(space: Space, wishes: Wishes, search: Search) -> tuple[list[Device], Plan]:
    def seconds(isa: str, items: int) -> float:
        return min(plan.seconds for plan in _plans(space, wishes, costs.Machine.of([(isa, items)])))

    on_cpu, on_gpu = seconds("avx2", search.devices.threads), seconds(CUDA, TYPICAL_GPU_ITEMS)
    devices = search.devices.choose(small=on_cpu < GPU_START_SECONDS + on_gpu)
    machine = costs.Machine.of((device.isa, device.wave_items) for device in devices)
    plans = ranked(space, wishes, machine)
    best = next((plan for plan in plans if plan.degree is None), None)
    # The best in theory are tried on a sample, since a structured system may defeat them.
    for plan in plans[:_MOST_TRIALS]:
        is_beaten = best and best.seconds <= max(plan.seconds, _INSTANT_SECONDS)
        if plan.degree is None or is_beaten or (best and search.stop_reason()):
            break
        low = plan.block_variables
        block = (space.point(space.items.start) >> low, low, plan.degree, plan.keep)
        systems = search.interruptibly(partial(space.linear_systems, *block))
        if systems.solvable_share > max(2 * plan.solvable, _LEAST_SAMPLED_SHARE):
            plan = _timed(space, wishes, machine, replace(plan, solvable=systems.solvable_share))
        best = plan if best is None or plan.seconds < best.seconds else best
    assert best
    return devices, best


def ranked(space: Space, wishes: Wishes, machine: costs.Machine) -> list[Plan]:
    """The best plan in theory for each degree and k, quickest first."""
    plans = _plans(space, wishes, machine)
    return sorted(plans, key=lambda plan: (max(plan.seconds, _INSTANT_SECONDS), plan.point_seconds))


def point_seconds(plan: Plan, equations: int, machine: costs.Machine) -> float:
    if plan.degree is None:
        return machine.sifting_seconds(equations)
    return machine.crossbred_seconds(plan.keep, plan.solvable)


def _plans(space: Space, wishes: Wishes, machine: costs.Machine) -> Iterator[Plan]:
    m, most = len(space.reduced.polynomials), min(space.order.slice_variables, MOST_BLOCK_VARIABLES)
    if wishes.method != "crossbred":
        yield _timed(space, wishes, machine, Plan(min(most, _SIFT_BLOCK_VARIABLES), None, 0, 1))
    if wishes.method == "fes":
        return
    keeps = [min(wishes.keep, most)] if wishes.keep else range(1, min(most, MOST_KEPT) + 1)
    for degree in [wishes.degree] if wishes.degree else (2, 3):
        for keep in keeps:
            # A smaller block leaves more rows. Of those that leave as many, the largest is best.
            blocks = {crossbred.expected_rows(v, m, degree, keep): v for v in range(keep, most + 1)}
            drafts = (
                Plan(v, degree, keep, min(1.0, 2.0 ** (keep - rows))) for rows, v in blocks.items()
            )
            timed = (_timed(space, wishes, machine, draft) for draft in drafts)
            best = min(timed, key=lambda plan: plan.seconds)
            if wishes.method or best.solvable < 1:
                yield best


def _timed(space: Space, wishes: Wishes, machine: costs.Machine, plan: Plan) -> Plan:
    m, low = len(space.reduced.polynomials), plan.block_variables
    each, host = (
        point_seconds(plan, m, machine),
        costs.block_seconds(low, m, plan.degree, plan.keep),
    )
    items = spans.size(space.items)
    expected, whole = (
        points * each + max(1.0, points / 2**low) * host
        for points in (expected_points(space, wishes), float(min(items, _MOST_MODELLED)))
    )
    return replace(plan, point_seconds=each, seconds=expected, whole_seconds=whole)
