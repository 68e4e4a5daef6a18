"""A device on another machine, as far as a planner needs to know it."""

from dataclasses import dataclass
from typing import NoReturn

from warpmath.devices.base import Argument, Device


@dataclass
class RemoteDevice:
    label: str
    """On its own machine."""
    name: str
    isa: str
    wave_items: int
    free_bytes: int
    gpu_obstacle: str | None = None
    """Why no GPU can run the job that it was chosen for."""

    @staticmethod
    def of(device: Device, address: str) -> "RemoteDevice":
        name = f"{device.name} at {address}"
        return RemoteDevice(
            device.label, name, device.isa, device.wave_items, device.memory_bytes()
        )

    def memory_bytes(self) -> int:
        return self.free_bytes

    def load(self, source: str) -> "RemoteDevice":
        """Its own machine compiles for it."""
        return self

    def allocate(self, size_bytes: int) -> NoReturn:
        raise TypeError(f"{self.name} takes only whole units")

    def launch(self, kernel: str, items: int | range, *arguments: Argument) -> NoReturn:
        raise TypeError(f"{self.name} takes only whole units")
