"""Import a package's public names when they are first used, so that start-up stays short."""

import importlib
import sys
from collections.abc import Callable, Mapping


def exports(
    package: str, homes: Mapping[str, str]
) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """A module's `__getattr__` and `__dir__`.

    `homes` gives each name's module, or "" for a subpackage.
    """

    def get(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(f"{package}.{homes[name] or name}")
        return getattr(module, name) if homes[name] else module

    def names() -> list[str]:
        own = vars(sys.modules[package])
        return sorted({*homes, *own.get("__all__", ()), *(n for n in own if n.startswith("__"))})

    return get, names
