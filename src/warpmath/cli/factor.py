"""Factor integers: trial division, then elliptic curves at rising bounds."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from warpmath.cli import options, searching
from warpmath.cli.searching import decimal

if TYPE_CHECKING:
    from warpmath.ecm.factoring import Factorization

EXAMPLE = "warpmath factor '2^256+1' --digits 30"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_numbers(parser)
    parser.add_argument(
        "--digits",
        metavar="D",
        help="give up once factors of D digits have had their expected number of curves",
    )
    options.add_search(parser)


def run(arguments: argparse.Namespace) -> int:
    from warpmath.ecm.factoring import factor_each

    numbers = options.numbers(arguments)
    return searching.run(
        arguments,
        lambda settings: factor_each(numbers, digits=arguments.digits, **settings),
        _as_text,
        _as_json,
    )


def _as_text(result: Factorization) -> str:
    powers = [
        decimal(part.value) + (f"^{part.exponent}" if part.exponent > 1 else "")
        for part in result.factors
    ]
    lines = [f"{result.input} = {' * '.join(powers) or 1}"]
    for part in result.factors:
        value = decimal(part.value)
        lines.append(f"  {value}: {part.status}, {len(value)} digit{'s' * (len(value) > 1)}")
    if not result.complete:
        curves = sum(work.curves for work in result.work)
        lines.append(f"  not fully factored: searched to {result.digits} digits, {curves:,} curves")
    return "\n".join(lines)


def _as_json(result: Factorization) -> dict[str, Any]:
    return {
        "input": result.input,
        "n": decimal(result.n),
        "factors": [asdict(part) | {"value": decimal(part.value)} for part in result.factors],
        "covered": {"digits": result.digits, "work": [asdict(work) for work in result.work]},
    }
