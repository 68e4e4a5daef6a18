"""A real Dask scheduler and workers, each a process on the loopback interface."""

import json
import os
import subprocess
import sys
from pathlib import Path

from searches import HASTY
from support import wait_until

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_SHORT_LEASES = "from warpmath.jobs.cluster import messages\nmessages.LEASE_SECONDS = 0.2\n"


class Cluster:
    HASTY = HASTY + _SHORT_LEASES

    def __init__(self, folder, *options, **environment):
        self.folder, self._options, self._children = folder, options, []
        self._environment = os.environ | environment
        self._environment["PYTHONPATH"] = os.pathsep.join(
            filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
        )
        self.file = folder / "scheduler.json"
        given = ["--port", "0", "--scheduler-file", self.file]
        self.scheduler = self._start("scheduler", *given, prelude="sys.modules['warpmath'] = None")
        wait_until(lambda: self.file.exists() and self.file.read_text(), self.scheduler)
        self.address = json.loads(self.file.read_text())["address"]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for child in self._children:
            child.kill()
            child.wait()

    def add_worker(self, prelude=HASTY, wait=True):
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", self.folder]
        worker = self._start("worker", self.address, *options, prelude=prelude)
        return self.joined(worker) if wait else worker

    def joined(self, worker):
        assert wait_until(lambda: "Registered to" in worker.log.read_text(), worker)
        return worker

    def _start(self, *words, prelude):
        program = f"import sys\n{prelude}\nfrom dask.__main__ import main\nmain()"
        command = [sys.executable, "-c", program, *map(str, words), *_LOOPBACK, *self._options]
        with (log := self.folder / f"{len(self._children)}.log").open("w") as file:
            child = subprocess.Popen(command, stdout=file, stderr=file, env=self._environment)
        child.log = log
        self._children.append(child)
        return child
