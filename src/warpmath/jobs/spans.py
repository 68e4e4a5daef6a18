"""Sets of integers kept as ranges. The integers may be of any size, so nothing calls len()."""

from collections.abc import Iterable

Spans = tuple[range, ...]
"""Ascending ranges that neither overlap nor touch."""


def union(spans: Iterable[range]) -> Spans:
    merged: list[range] = []
    for span in sorted(filter(None, spans), key=lambda span: span.start):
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


def size(*spans: range) -> int:
    return sum(span.stop - span.start for span in spans)
