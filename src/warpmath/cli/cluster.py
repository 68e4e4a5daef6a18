"""Set up an encrypted Dask cluster."""

import argparse
import json

from warpmath.cli import options
from warpmath.text import printable

EXAMPLE = "warpmath cluster keys ~/keys"

_KEYS = "Write keys and Dask settings for an encrypted cluster, and say how to start it."
_STEPS = """\
Wrote {settings}
Whoever can read that file can run code on the cluster. If the machines do not share it, copy it
to each with `scp -p`. Then, in every shell that is to run one of the commands below:
  {environment}
Start the scheduler on this machine:
  {scheduler}
Start one worker on each machine:
  {worker}
Run a search, such as:
  {search}"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    keys = actions.add_parser("keys", help=_KEYS, **options.help_page(_KEYS, EXAMPLE))
    keys.add_argument("directory", metavar="DIR", help="it is made if it does not exist")
    keys.add_argument("--force", action="store_true", help="replace the keys that are there")
    options.add_common(keys)


def run(arguments: argparse.Namespace) -> int:
    from warpmath.jobs.cluster.keys import cluster_keys

    options.check_common(arguments)
    keys = vars(cluster_keys(arguments.directory, force=arguments.force))
    if arguments.json:
        print(json.dumps(keys, default=str))
    else:
        print(_STEPS.format_map({name: printable(str(text)) for name, text in keys.items()}))
    return 0
