"""A script's row as the results keep it: with units, its peers and its share of the ceiling."""

import re

import ceilings
import peers
from catalogue import Part
from support import Row

_UNIT_IN_A_NAME = re.compile(r"(?:^| )(\w+/s|s|seconds|us|ns|kB|MB|GB|%|ratio|cores)(?: |$)")
_EXPECTED = re.compile(r"^expected (\w+)")
_TIMES = ("s", "us")


def described(part: Part, row: Row, is_h100: bool) -> Row:
    work, figures = {}, {}
    for name, value in row.items():
        if isinstance(value, float) or (isinstance(value, int) and _UNIT_IN_A_NAME.search(name)):
            figures[name] = {"value": value, "unit": _unit(name) or part.unit}
        else:
            work[name] = value
    return {
        "work": work,
        "figures": figures,
        "peers": [_compared(peer, figures) for peer in peers.of(part.name, row, is_h100)],
        "ceiling": ceilings.of(part.name, row) if is_h100 else None,
    }


def _unit(name: str) -> str | None:
    found = _UNIT_IN_A_NAME.search(name) or _EXPECTED.search(name)
    return found and found[1].replace("seconds", "s")


def _compared(peer: peers.Peer, figures: dict[str, Row]) -> Row:
    ours, unit = figures[peer.figure]["value"], figures[peer.figure]["unit"]
    return peer._asdict() | {
        "unit": unit,
        "source": "quoted" if peer.quoted_from else "beside",
        "speed_up": peer.value / ours if unit in _TIMES else ours / peer.value,
    }
