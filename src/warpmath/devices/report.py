"""What this machine offers, for `warpmath devices`."""

from dataclasses import dataclass

from warpmath.devices import cards, cpu
from warpmath.devices.selection import Selection
from warpmath.errors import DeviceError


@dataclass(frozen=True)
class DeviceStatus:
    device: str
    """As `device=` spells it."""
    usable: bool
    description: str
    advice: str | None = None
    """The step that would make it usable."""


def list_devices(*, device: str = "auto", threads: int | None = None) -> tuple[DeviceStatus, ...]:
    """The CPU and each NVIDIA card, with the step that would enable any that cannot be used.

    With `device`, only those that it names.
    """
    selection = Selection(device, threads)
    try:
        host = cpu.CpuDevice(selection.threads)
        details = f"{host.isa} kernels, {host.wave_items} threads, {host.compiler.name}"
        statuses = [DeviceStatus("cpu", True, f"{cpu.model_name()}: {details}")]
    except DeviceError as error:
        statuses = [DeviceStatus("cpu", False, cpu.model_name(), str(error))]
    found = cards.survey()
    for card in found.cards.values():
        details = (
            f"sm_{card.architecture}, {card.multiprocessors} multiprocessors, "
            f"{card.total_memory_bytes / 2**30:.0f} GiB"
        )
        statuses.append(DeviceStatus(card.label, True, f"{card.model}: {details}"))
    if found.advice:
        statuses.append(DeviceStatus("cuda", False, "NVIDIA GPU", found.advice))
    elif not found.cards:
        statuses.append(DeviceStatus("cuda", False, "no NVIDIA GPU was found"))
    return tuple(status for status in statuses if selection.includes(status.device))
