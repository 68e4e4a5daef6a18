"""Choosing devices, and the advice for a card that cannot be used, against a mock driver."""

import json
import os
import subprocess
from types import SimpleNamespace

import pytest
from gmpy2 import mpz

from warpmath import DeviceError
from warpmath.devices import cards, cxx
from warpmath.devices.selection import Selection
from warpmath.ecm import placement
from warpmath.ecm.lineup import Roster

from support import HARD, warpmath

DRIVER = """extern "C" {
int cuInit(unsigned) { return %d; }
int cuDriverGetVersion(int* out) { *out = %d; return 0; }
int cuDeviceGetCount(int* out) { *out = 1; return 0; }
int cuDeviceGet(int* out, int) { *out = 0; return 0; }
int cuDeviceGetAttribute(int* out, int key, int) { *out = key == 75 ? %d : 0; return 0; }
}"""


@pytest.fixture
def machine(tmp_path):
    def environment(cuda, capability=9, status=0, extra=False):
        library = ["-shared", "-fPIC", "-x", "c++", "-", "-o", tmp_path / "libcuda.so.1"]
        text = DRIVER % (status, cuda, capability)
        subprocess.run([*cxx.find().command, *library], input=text, text=True, check=True)
        if not extra:
            (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['cuda'] = None")
        paths = ("LD_LIBRARY_PATH", "PYTHONPATH")
        return {name: f"{tmp_path}:{os.environ.get(name, tmp_path)}" for name in paths}

    return environment


@pytest.mark.parametrize(
    ("driver", "advice"),
    [
        ({"cuda": 13000}, 'pip install "warpmath[cuda13]"'),
        ({"cuda": 12040}, 'pip install "warpmath[cuda12]"'),
        ({"cuda": 13000, "capability": 7}, 'pip install "warpmath[cuda12]"'),
        ({"cuda": 11080}, "driver is too old"),
        ({"cuda": 12040, "capability": 5}, "card is too old"),
        ({"cuda": 13000, "status": 803}, "did not start"),
    ],
    ids=str,
)
def test_one_line_of_advice(machine, driver, advice):
    environment = machine(**driver)
    listed = json.loads(warpmath("devices", "--json", **environment).stdout)["devices"]
    assert [entry["usable"] for entry in listed] == [True, False] and advice in listed[1]["advice"]
    for device, status in (("cuda", 1), ("auto", 3)):
        done = warpmath(
            "factor", HARD, "--device", device, "--quiet", "--time-limit", 1, **environment
        )
        notices = [x for x in done.stderr.splitlines() if "SIQS" not in x and "time limit" not in x]
        assert done.returncode == status and notices == [f"warpmath: {listed[1]['advice']}"]


def test_a_driver_older_than_the_installed_extra(machine, nvrtc):
    if nvrtc.version() < (13, 0):
        pytest.skip("needs the cuda13 extra")
    done = warpmath("factor", 91, "--device", "cuda", **machine(12080, extra=True))
    assert "driver is too old for the CUDA 13" in done.stderr and "[cuda12]" in done.stderr


def test_a_gpu_that_was_asked_for_must_exist(machine):
    done = warpmath("factor", 91, "--device", "cuda", **machine(13000, status=100))
    assert (done.returncode, done.stdout) == (1, "") and "no NVIDIA GPU" in done.stderr


@pytest.fixture
def three_cards(monkeypatch):
    found = cards.Survey({i: SimpleNamespace(label=f"cuda:{i}") for i in range(3)})
    monkeypatch.setattr(cards, "survey", lambda: found)


def placed(device, bits=500, curves=10**5):
    chosen = placement.devices_for(Selection(device, 4), Roster([mpz(2) ** bits - 3]), curves, 1e6)
    return " ".join(device.label for device in chosen)


def test_placement(three_cards, caplog):
    assert placed("auto") == placed("cuda", curves=1) == "cuda:0 cuda:1 cuda:2"
    assert placed("cuda:2,0", bits=32768) == "cuda:0 cuda:2"
    assert placed("all") == "cuda:0 cuda:1 cuda:2 cpu"
    assert placed("cpu") == placed("auto", curves=8) == "cpu" and not caplog.text
    assert placed("auto", bits=33787) == "cpu" and "runs on the CPU" in caplog.text
    with pytest.raises(DeviceError, match="up to 33,786 bits"):
        placed("cuda", bits=33787)
    with pytest.raises(DeviceError, match="no cuda:3"):
        placed("cuda:0,3")


def test_a_driver_is_all_that_a_gpu_user_needs(three_cards, monkeypatch):
    monkeypatch.setenv("CXX", "/no/compiler")
    assert placed("auto", curves=1).startswith("cuda")
