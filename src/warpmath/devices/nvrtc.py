"""Compile CUDA kernels to cubins with NVRTC, which needs neither a card nor a driver."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from cuda.bindings import nvrtc

from warpmath.devices import cache
from warpmath.errors import DeviceError

BLOCK_THREADS = 128  # One warp for each of a multiprocessor's four schedulers.


def version() -> tuple[int, int]:
    try:
        major, minor = _checked(nvrtc.nvrtcVersion())
    except RuntimeError as error:  # The bindings load the library at their first call.
        raise DeviceError("NVRTC is not installed") from error
    return major, minor


def architectures() -> list[int]:
    """The compute capabilities, such as 90, that this NVRTC compiles for."""
    return list(_checked(nvrtc.nvrtcGetSupportedArchs())[0])


def build(source: str, architecture: int) -> dict[str, bytes]:
    """A cubin for each kernel, cached. (A driver older than NVRTC would refuse its PTX.)"""
    options = _options(architecture)
    cache.dump(with_entries(source, kernel_names(source)), ".cu", ["nvrtc", *options])
    inputs = [source, *options, str(version())]

    def cubin(kernel: str) -> bytes:
        text = with_entries(source, [kernel])
        path = cache.fetch([kernel, *inputs], ".cubin", lambda: compile(text, architecture)[0])
        return path.read_bytes()

    kernels = kernel_names(source)
    with ThreadPoolExecutor(len(kernels)) as pool:
        return dict(zip(kernels, pool.map(cubin, kernels), strict=True))


def kernel_names(source: str) -> list[str]:
    return re.findall(r"\nWM_KERNEL\((\w+),", source)


def with_entries(source: str, kernels: list[str]) -> str:
    return source + "".join(f"WM_ENTRY({kernel})\n" for kernel in kernels)


def compile(source: str, architecture: int) -> tuple[bytes, str]:
    """A cubin, and the log that gives each kernel's registers and spills."""
    options = [option.encode() for option in _options(architecture)]
    (program,) = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], []))
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = _output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        text = log.rstrip(b"\0").decode(errors="replace")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise DeviceError(f"NVRTC could not compile for sm_{architecture}:\n{text[-2000:]}")
        return _output(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN), text
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _options(architecture: int) -> list[str]:
    target, block = f"--gpu-architecture=sm_{architecture}", f"-DWM_BLOCK_THREADS={BLOCK_THREADS}"
    return [target, block, "--std=c++17", "--ptxas-options=-v"]


def _output(program: Any, get_size: Any, get: Any) -> bytes:
    contents = bytearray(_checked(get_size(program))[0])
    _checked(get(program, contents))
    return bytes(contents)


def _checked(result: tuple[Any, ...]) -> tuple[Any, ...]:
    if result[0] != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise DeviceError(f"NVRTC failed: {result[0].name}")
    return result[1:]
