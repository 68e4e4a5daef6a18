"""List the devices that can be used, and the step that would enable any that cannot."""

import argparse
import json
from dataclasses import asdict

from warpmath.cli import options

EXAMPLE = "warpmath devices --json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_common(parser)


def run(arguments: argparse.Namespace) -> int:
    from warpmath.devices.report import list_devices

    statuses = list_devices(device=arguments.device, threads=options.threads(arguments))
    if arguments.json:
        print(json.dumps({"devices": [asdict(status) for status in statuses]}))
        return 0
    for status in statuses:
        advice = f": {status.advice}" if status.advice else ""
        state = "ready" if status.usable else "unusable"
        print(f"{status.device:8}{state:10}{status.description}{advice}")
    return 0
