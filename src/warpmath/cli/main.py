"""The `warpmath` program: choose the command, and turn errors into messages and statuses."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

import warpmath
from warpmath.cli import bench, devices, digits, ecm, factor, factorial, gemm, mq, process, status
from warpmath.cli.messages import notices, say
from warpmath.errors import InputError, WarpmathError

_COMMANDS = (factor, ecm, mq, digits, factorial, gemm, status, devices, bench)
_NEGATIVE = re.compile(r"-+(?:\.?[0-9]|\(|phi\()", re.IGNORECASE)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def program() -> NoReturn:
    """For a process of its own."""
    process.end(main())


def main(arguments: Sequence[str] | None = None) -> int:
    process.collect_seldom()
    parser = _Parser(prog="warpmath", description="Heavy mathematics on the GPU or the CPU.")
    parser.add_argument("--version", action="version", version=f"warpmath {warpmath.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for command in _COMMANDS:
        subparser = commands.add_parser(
            command.__name__.rpartition(".")[2],
            help=command.__doc__,
            description=command.__doc__,
            epilog=f"example: {command.EXAMPLE}",
            allow_abbrev=False,
        )
        subparser.set_defaults(run=command.run)
        command.add_arguments(subparser)

    # With a space in front, argparse takes -2^5 for a value and not for an unknown option.
    words = sys.argv[1:] if arguments is None else arguments
    words = [f" {word}" if _NEGATIVE.match(word) else word for word in words]
    try:
        parsed = parser.parse_args(words)
        with notices("warpmath"):
            code: int = parsed.run(parsed)
        sys.stdout.flush()
        return code
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        return 1
    except (WarpmathError, OSError, MemoryError) as error:
        say(f"warpmath: {str(error) or 'out of memory'}")
        return 2 if isinstance(error, InputError) else 1
