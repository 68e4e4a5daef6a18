"""Sets of integers kept as ranges. The integers may be of any size, so nothing calls len()."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from operator import attrgetter

Spans = tuple[range, ...]
"""Ascending ranges that neither overlap nor touch."""

_START, _STOP = attrgetter("start"), attrgetter("stop")


def union(spans: Iterable[range]) -> Spans:
    merged: list[range] = []
    for span in sorted(filter(None, spans), key=_START):
        if merged and span.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
        else:
            merged.append(span)
    return tuple(merged)


def gaps(within: range, taken: Iterable[range]) -> Spans:
    """What `taken` leaves of `within`."""
    left, start = [], within.start
    for span in union(taken):
        left.append(range(start, min(span.start, within.stop)))
        start = max(start, span.stop)
    return union([*left, range(start, within.stop)])


def clip(spans: Iterable[range], within: range) -> Spans:
    return gaps(within, gaps(within, spans))


def plus(spans: Spans, more: range) -> Spans:
    """As `union`, but quick however many `spans` there are."""
    near = _touching(spans, more)
    return (*spans[: near.start], *union([*spans[near], more]), *spans[near.stop :])


def minus(spans: Iterable[range], taken: Spans) -> Spans:
    return union(gap for span in spans for gap in gaps(span, taken[_touching(taken, span)]))


def overlap(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


def size(*spans: range) -> int:
    return sum(span.stop - span.start for span in spans)


def _touching(spans: Spans, span: range) -> slice:
    first = bisect_left(spans, span.start, key=_STOP)
    return slice(first, bisect_right(spans, span.stop, first, key=_START))
