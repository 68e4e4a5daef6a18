"""The options that commands share."""

import argparse
import sys

from warpmath.errors import InputError


def add_common(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("common options").add_argument
    add("--device", default="auto", help="auto (the default), cpu, cuda, cuda:0,2 or all")
    add("--threads", metavar="N", help="CPU threads; by default all that this process may use")
    add("--json", action="store_true", help="print one JSON object, and nothing else")
    add("--quiet", action="store_true", help="show no progress")


def add_search(parser: argparse.ArgumentParser) -> None:
    add_common(parser)
    add = parser.add_argument_group("search options").add_argument
    add("--journal", metavar="FILE", help="record progress; the same command again continues")
    add("--time-limit", metavar="TIME", help="stop cleanly after 90s, 10m or 2h, with status 3")
    add("--seed", metavar="N", help="fix every random choice")


def add_numbers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "numbers",
        nargs="+",
        metavar="EXPR",
        help="a number, such as 91 or '(2^835+1)/33'; - reads one a line from standard input",
    )


def numbers(arguments: argparse.Namespace) -> list[str]:
    typed: list[str] = []
    for word in arguments.numbers:
        typed += _standard_input() if word == "-" else [word.strip()]
    return typed


def threads(arguments: argparse.Namespace) -> int | None:
    from warpmath.arith.expression import integer
    from warpmath.devices.selection import MAX_THREADS

    text = arguments.threads
    return None if text is None else int(integer(text, "threads", 1, MAX_THREADS))


def _standard_input() -> list[str]:
    """Its expressions. Blank lines and lines that start with # are passed over."""
    from warpmath.arith.expression import integer

    data = sys.stdin.buffer.read()
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    expressions = []
    for number, line in enumerate(data.decode(encoding, "replace").splitlines(), 1):
        if (text := line.strip()) and not text.startswith("#"):
            try:
                integer(text, "the number", 1)
            except InputError as error:
                raise InputError(f"standard input, line {number}: {error}") from None
            expressions.append(text)
    if not expressions:
        raise InputError("standard input holds no number")
    return expressions
