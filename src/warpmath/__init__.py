"""Heavy mathematical computation on GPUs, with a fast CPU path.

The public interface is `__all__` here and in each engine's package. Every other name may change.
"""

import logging
from typing import TYPE_CHECKING

from warpmath import forks as forks  # Its hooks must be in place before any lazy import.
from warpmath import lazy
from warpmath.errors import DeviceError, InputError, OutputError, WarpmathError

__version__ = "0.1.0"
__all__ = [
    "Advice",
    "Bounds",
    "ClusterKeys",
    "Coverage",
    "DeviceCheck",
    "DeviceError",
    "DeviceStatus",
    "Factor",
    "Factorization",
    "Found",
    "InputError",
    "JournalStatus",
    "Measurement",
    "OutputError",
    "Progress",
    "SearchOptions",
    "SearchResult",
    "Status",
    "WarpmathError",
    "Work",
    "bench",
    "check_devices",
    "cluster_keys",
    "digits",
    "ecm",
    "engine",
    "factor",
    "factor_many",
    "factorial",
    "gemm",
    "list_devices",
    "mq",
    "status",
]

if TYPE_CHECKING:
    from warpmath import digits, ecm, engine, factorial, gemm, mq
    from warpmath.checking import DeviceCheck, check_devices
    from warpmath.devices.report import DeviceStatus, list_devices
    from warpmath.ecm.advice import Advice
    from warpmath.ecm.factoring import Factorization, factor, factor_many
    from warpmath.ecm.factors import Bounds, Factor
    from warpmath.ecm.parameters import Work
    from warpmath.jobs.cluster.keys import ClusterKeys, cluster_keys
    from warpmath.jobs.events import Found, Progress
    from warpmath.jobs.measurement import Measurement
    from warpmath.jobs.search import SearchOptions, SearchResult
    from warpmath.journals import Coverage, JournalStatus, Status, status
    from warpmath.measuring import bench
else:
    __getattr__, __dir__ = lazy.exports(
        __name__,
        {
            "Advice": "ecm.advice",
            "Bounds": "ecm.factors",
            "ClusterKeys": "jobs.cluster.keys",
            "Coverage": "journals",
            "DeviceCheck": "checking",
            "DeviceStatus": "devices.report",
            "Factor": "ecm.factors",
            "Factorization": "ecm.factoring",
            "Found": "jobs.events",
            "JournalStatus": "journals",
            "Measurement": "jobs.measurement",
            "Progress": "jobs.events",
            "SearchOptions": "jobs.search",
            "SearchResult": "jobs.search",
            "Status": "journals",
            "Work": "ecm.parameters",
            "bench": "measuring",
            "check_devices": "checking",
            "cluster_keys": "jobs.cluster.keys",
            "digits": "",
            "ecm": "",
            "engine": "",
            "factor": "ecm.factoring",
            "factor_many": "ecm.factoring",
            "factorial": "",
            "gemm": "",
            "list_devices": "devices.report",
            "mq": "",
            "status": "journals",
        },
    )

logging.getLogger(__name__).addHandler(logging.NullHandler())  # The library prints nothing.
