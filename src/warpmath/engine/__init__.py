"""Your own search, with warpmath's devices, journal, shards and cluster.

examples/wieferich.py is a whole one, and docs/architecture.md walks through it.
"""

from warpmath.devices.base import Buffer, Device, Module
from warpmath.engine.contract import Job, Worker
from warpmath.engine.searching import Result, run
from warpmath.engine.source import kernel_source
from warpmath.errors import CheckError

__all__ = [
    "Buffer",
    "CheckError",
    "Device",
    "Job",
    "Module",
    "Result",
    "Worker",
    "kernel_source",
    "run",
]
