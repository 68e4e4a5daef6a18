"""Named buffers on a device, which last from one unit to the next and grow on demand."""

from collections.abc import Hashable

from warpmath.devices.base import Buffer, Device


class Scratch:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._buffers: dict[Hashable, Buffer] = {}

    def room(self, name: Hashable, size_bytes: int, spare_bytes: int = 0) -> Buffer:
        """The buffer of this name. If it has to grow, it loses its contents and gains the spare."""
        if name in self._buffers and self._buffers[name].size_bytes < size_bytes:
            self._buffers.pop(name).free()
            size_bytes += spare_bytes
        if name not in self._buffers:
            self._buffers[name] = self._device.allocate(size_bytes)
        return self._buffers[name]

    def close(self) -> None:
        while self._buffers:
            self._buffers.popitem()[1].free()
