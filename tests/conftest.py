import os
import shutil
import tempfile

import pytest
from hypothesis import settings

from warpmath.devices import cards, cxx
from warpmath.devices.cpu import CpuDevice

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """One empty kernel cache for the run and its workers, unless WARPMATH_CACHE names one."""
    if "WARPMATH_CACHE" not in os.environ:
        folder = os.environ["WARPMATH_CACHE"] = tempfile.mkdtemp(prefix="warpmath-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder))


def first_card():
    found = cards.survey()
    if not found.cards:
        pytest.skip(found.advice or "no NVIDIA GPU")
    return next(iter(found.cards.values()))


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """The CPU with its best instructions, and a GPU."""
    return CpuDevice(2) if request.param == "cpu" else first_card()


@pytest.fixture(params=[*cxx.ISA_MACROS, "cuda"])
def each_isa(request):
    """A device for every form of the kernels."""
    if request.param == "cuda":
        return first_card()
    if request.param not in cxx.find().isas:
        pytest.skip(f"this CPU lacks {request.param}")
    return CpuDevice(2, request.param)


@pytest.fixture
def gmp_ecm():
    return shutil.which("ecm") or pytest.skip("GMP-ECM's `ecm` is not installed")


@pytest.fixture
def pari():
    return shutil.which("gp") or pytest.skip("PARI's `gp` is not installed")


@pytest.fixture
def nvrtc():
    pytest.importorskip("cuda.bindings", reason="the cuda12 or cuda13 extra is not installed")
    from warpmath.devices import nvrtc

    return nvrtc
