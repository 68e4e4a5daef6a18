import sys

from warpmath.cli.dropin.main import program

sys.exit(program())
