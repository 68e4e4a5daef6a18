"""Find the NVIDIA cards, or say which one step would make them usable.

The driver is asked through ctypes, so that advice can be given before any extra is installed.
"""

import contextlib
import ctypes
import os
import platform
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from warpmath.errors import DeviceError

if TYPE_CHECKING:
    from warpmath.devices.cuda import CudaDevice

_DRIVER_RELEASES = {12: 525, 13: 580}  # The first driver for each major version of CUDA.
_OLDEST_ARCHITECTURES = {12: 60, 13: 75}
_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
_STUB_LIBRARY = 34  # CUDA_ERROR_STUB_LIBRARY
_CAPABILITY_ATTRIBUTES = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"


@dataclass(frozen=True)
class Survey:
    cards: dict[int, "CudaDevice"] = field(default_factory=dict)
    """The usable cards, by number."""
    advice: str | None = None
    """One line on why a card that is present cannot be used, and what to do."""


@cache
def survey() -> Survey:
    # The driver's own order is fastest first. nvidia-smi goes by bus, and so do we.
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    try:
        cuda_major, architectures = _ask_driver()
        return _open(cuda_major, architectures) if architectures else Survey()
    except DeviceError as error:
        return Survey(advice=str(error))


def _ask_driver() -> tuple[int, list[int]]:
    """The driver's major version of CUDA, and each card's compute capability, such as 90."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if platform.system() == "Windows" else "libcuda.so.1")
        status = driver.cuInit(0)
    except OSError:
        status = _STUB_LIBRARY
    if status == _STUB_LIBRARY and _card_on_bus():
        raise DeviceError(
            "an NVIDIA card is present but its driver is not: "
            f"install release {_DRIVER_RELEASES[12]} or later"
        )
    if status in (_NO_DEVICE, _STUB_LIBRARY):
        return 0, []
    if status != 0:
        raise DeviceError(f"the NVIDIA driver did not start (CUDA error {status}): see nvidia-smi")

    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        if status := getattr(driver, function)(ctypes.byref(answer), *arguments):
            raise DeviceError(f"the NVIDIA driver failed in {function} (CUDA error {status})")
        return answer.value

    def architecture(index: int) -> int:
        card = ask("cuDeviceGet", index)
        major, minor = (ask("cuDeviceGetAttribute", key, card) for key in _CAPABILITY_ATTRIBUTES)
        return 10 * major + minor

    architectures = [architecture(index) for index in range(ask("cuDeviceGetCount"))]
    return ask("cuDriverGetVersion") // 1000, architectures


def _card_on_bus() -> bool:
    with contextlib.suppress(OSError):
        return any(
            (device / "vendor").read_text().startswith(_NVIDIA_VENDOR)
            and (device / "class").read_text().startswith(_DISPLAY_CLASS)
            for device in Path("/sys/bus/pci/devices").iterdir()
        )
    return False


def _open(cuda_major: int, architectures: list[int]) -> Survey:
    if cuda_major < 12:
        raise DeviceError(
            f"the NVIDIA driver is too old: it supports CUDA {cuda_major} and warpmath needs 12; "
            f"install release {_DRIVER_RELEASES[12]} or later"
        )
    if max(architectures) < _OLDEST_ARCHITECTURES[12]:
        raise DeviceError("the NVIDIA card is too old: warpmath needs compute capability 6.0")
    newest_serves = cuda_major >= 13 and min(architectures) >= _OLDEST_ARCHITECTURES[13]
    install = f'pip install "warpmath[cuda{13 if newest_serves else 12}]"'
    try:
        from warpmath.devices import cuda, nvrtc

        nvrtc_major, supported = nvrtc.version()[0], nvrtc.architectures()
    except (ImportError, DeviceError):
        raise DeviceError(f"an NVIDIA card is present; to use it, run: {install}") from None
    if nvrtc_major > cuda_major:
        raise DeviceError(
            f"the NVIDIA driver is too old for the CUDA {nvrtc_major} packages that are installed: "
            f"it supports CUDA {cuda_major}; update it, or run: {install}"
        )
    cards, advice = {}, None
    for index, architecture in enumerate(architectures):
        if architecture >= _OLDEST_ARCHITECTURES[12] and architecture in supported:
            cards[index] = cuda.CudaDevice(index)
        else:
            step = install.replace("install", "install --upgrade")
            advice = f"cuda:{index} (sm_{architecture}) is not served by this NVRTC; try: {step}"
    return Survey(cards, advice)
