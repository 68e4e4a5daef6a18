import sys

from warpmath.cli.main import main

sys.exit(main())
