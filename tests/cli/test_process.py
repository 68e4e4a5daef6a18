"""Closed and full streams, and a fork in the middle of another thread's search."""

import os
import shlex
import subprocess
import sys

import pytest

WARPMATH, DROPIN = (f"{shlex.quote(sys.executable)} -m warpmath{x}" for x in ("", ".cli.dropin"))
COMMANDS = [
    f"{WARPMATH} factor 91",
    f"{WARPMATH} digits --below 100 --json",
    f"echo 91 | {DROPIN} -pm1 10",
]


def shell(line):
    return subprocess.run(["sh", "-c", line], capture_output=True, text=True, timeout=100)


@pytest.mark.parametrize(("stream", "cause"), [(">&-", "is closed"), (">/dev/full", "No space")])
@pytest.mark.parametrize("command", COMMANDS)
def test_an_output_that_cannot_be_written_is_an_error(command, stream, cause):
    if "full" in stream and not os.path.exists("/dev/full"):
        pytest.skip("it needs /dev/full")
    done = shell(f"{command} {stream}")
    assert done.returncode == 1 and cause in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr and "Exception" not in done.stderr


def test_the_other_streams_may_be_closed():
    done = shell(f"{WARPMATH} factor '2^128+1' --device cpu <&- 2>&-")
    assert done.returncode == 0 and "= 59649589127497217 *" in done.stdout


FORKS = """
import os, signal, threading, time
import warpmath as wm

def search():
    assert wm.ecm.run((2**127 - 1) * (2**107 - 1), 300, curves=8, device="cpu").complete

def keep_searching():
    while True:
        search()

threading.Thread(target=keep_searching, daemon=True).start()
for turn in range(20):  # The first ones meet the other thread's imports.
    time.sleep(0.003 * turn)
    if not (child := os.fork()):
        signal.alarm(60)
        search()
        os._exit(0)
    if os.waitpid(child, 0)[1]:
        os._exit(1)
os._exit(0)
"""


def test_a_child_forked_during_another_threads_search_can_search():
    words = [sys.executable, "-W", "ignore", "-c", FORKS]
    done = subprocess.run(words, capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stderr) == (0, "")
