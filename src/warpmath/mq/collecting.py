"""Turn the job's finds into the solutions that the user sees, each once, up to a limit."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from warpmath.errors import InputError
from warpmath.jobs.runner import Verdict
from warpmath.jobs.search import Search
from warpmath.jobs.units import Record
from warpmath.mq.job import read_points
from warpmath.mq.lifting import Lifting
from warpmath.mq.wishes import Wishes


class Collector:
    def __init__(
        self,
        lifting: Lifting,
        wishes: Wishes,
        on_solutions: Callable[[list[str]], None],
        search: Search,
    ) -> None:
        self._lifting, self._wishes = lifting, wishes
        self._on_solutions, self._search = on_solutions, search
        self.count = 0
        self.has_dropped = False
        """Some solutions that were found have not been passed on."""
        self._earlier: set[int] = set()
        self._must_replay, self._recorded = False, 0

    def expect(self, earlier: Sequence[Record]) -> None:
        """The journal's finds come first. A unit that was stopped will repeat some of them.

        Their number is recorded before their unit is, so a journal that has lost some is known.
        """
        journal = self._search.journal
        with suppress(KeyError, TypeError, ValueError):  # The runner refuses those finds.
            self._earlier = {point for find in earlier for point in read_points(find)}
        self._must_replay, self._recorded = bool(earlier), len(self._earlier)
        if (journal.recall("solutions") or 0) not in range(self._recorded + 1):
            raise InputError(f"the journal {journal.path} is damaged: it has lost solutions")

    def accept(self, finds: Sequence[Record]) -> Verdict:
        is_replay, self._must_replay = self._must_replay, False
        if is_replay:
            points = sorted(self._earlier)
        else:
            points = [p for find in finds for p in read_points(find) if p not in self._earlier]
            self._recorded += len(points)
        self._search.journal.store("solutions", self._recorded)
        self.add(points)
        self._search.journal.forget_finds()
        if self.count < self._wishes.limit and not self.has_dropped:
            return Verdict.CONTINUE
        # If the limit is just the number of solutions, this unit may be the last.
        may_be_all = self._wishes.all and not (self.has_dropped or is_replay)
        return Verdict.FINISH_UNITS if may_be_all else Verdict.STOP

    def add(self, points: Sequence[int]) -> None:
        before, total = self.count, self._lifting.count(points)
        for solutions in self._lifting.solutions(points, self._wishes.limit - before):
            self.count += len(solutions)
            self._on_solutions(solutions)
            if self._search.stop_reason():
                break
        self.has_dropped |= self.count - before < total
