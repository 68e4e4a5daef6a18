"""A real Dask scheduler and workers, each a process on the loopback interface."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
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


class Shell:
    """Runs a user's own command lines, with the head node and its port moved to loopback."""

    def __init__(self, folder):
        self.folder, self._children = folder, []
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        (folder / "bin").mkdir()
        self.install("hostname", "echo 127.0.0.1")
        self.install("warpmath", f'exec "{sys.executable}" -m warpmath "$@"')
        self.install(
            "dask",
            f'if [ "$1" = scheduler ]; then set -- "$@" --port {self.port}; fi\n'
            f'exec "{sys.executable}" -m dask "$@" --host 127.0.0.1',
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for child in self._children:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.communicate()

    def install(self, name, script):
        (program := self.folder / "bin" / name).write_text(f"#!/bin/bash\n{script}\n")
        program.chmod(0o755)

    def start(self, *lines):
        script = "\n".join(lines).replace(f"//{socket.gethostname()}:", "//127.0.0.1:")
        home = dict.fromkeys(["HOME", "TMPDIR"], str(self.folder))
        child = subprocess.Popen(
            ["bash", "-c", script.replace(":8786", f":{self.port}")],
            cwd=self.folder,
            env=os.environ | home | {"PATH": f"{self.folder}/bin:{os.environ['PATH']}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self._children.append(child)
        return child
