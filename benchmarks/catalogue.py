"""Every part of every script, with what it needs and roughly how long it takes."""

from typing import NamedTuple

# What a part may be given: the option that its script takes for it, and what it is.
PATHS = {
    "gmp-ecm": ("--gmp-ecm", "GMP-ECM's program `ecm`"),
    "gmp-ecm-gpu": ("--gmp-ecm-gpu", "GMP-ECM's program `ecm`, built with CGBN for the GPU"),
    "libfes": ("--libfes", "libfes-lite's program `speed`"),
    "mfsieve": ("--mfsieve", "mtsieve's program `mfsieve`"),
    "challenge-55": ("--file", "Fukuoka's challenge-1-55-0"),
    "challenge-60": ("--file", "Fukuoka's challenge-1-60-0"),
    "random-52": ("--file", "libfes-lite's random_52_quad.in"),
}
PEERS = ("gmp-ecm", "gmp-ecm-gpu", "libfes", "mfsieve")
CARD, CPU, EITHER = "card", "cpu", "either"


class Part(NamedTuple):
    name: str
    """SCRIPT:PART, and then what tells two runs of one part apart."""
    where: str
    seconds: int
    """On an H100 with 16 cores, compiling included."""
    needs: tuple[str, ...] = ()
    """Paths, and Python packages. Without one of them it is skipped."""
    peer: str | None = None
    """A path that it can do without."""
    words: str = ""
    """More arguments. Unless it is for the CPU, it also gets --device."""
    unit: str = "ratio"
    """Of the figures whose names give none."""


USUAL = (
    Part("curves:stage1", EITHER, 80),
    Part("curves:special", EITHER, 30),
    Part("curves:rival", CARD, 40, ("gmp-ecm-gpu",)),
    Part("curves:stage2", EITHER, 15),
    Part("curves:stretch", EITHER, 25),
    Part("curves:expected", EITHER, 40),
    Part("curves:checks", EITHER, 15),
    Part("curves:compile", EITHER, 10),
    Part("quadratic:exhaustive", CARD, 25),
    Part("quadratic:files:55", CARD, 15, ("challenge-55",)),
    Part("quadratic:peer", CPU, 30, peer="libfes"),
    Part("quadratic:auto", CPU, 10),
    Part("powers:published", CARD, 20),
    Part("powers:even", CARD, 20),
    Part("powers:window", EITHER, 10),
    Part("powers:thread", CPU, 5),
    Part("factorials:model", CARD, 25),
    Part("factorials:wide", EITHER, 25),
    Part("factorials:family:card", CARD, 15),
    Part("factorials:family:cpu", CPU, 40, peer="mfsieve", words="--threads 1"),
    Part("factorials:setup", EITHER, 5),
    Part("products:squares", CARD, 60, ("cupy",), unit="TFLOP/s"),
    Part("products:small", CPU, 5),
    Part("commands:factor", CARD, 80),
    Part("commands:short", CARD, 10),
    Part("commands:many", CARD, 60),
    Part("commands:startup", CPU, 5),
    Part("curves:peer", CPU, 100, ("gmp-ecm",)),
    Part("continuation:peer", CPU, 25, ("gmp-ecm",), words="--repeats 1"),
    Part("dropin:curves", CPU, 50, ("gmp-ecm",), words="--turns 1"),
)
# These run only if they are asked for.
FURTHER = (
    Part("products:shapes", CARD, 90, ("cupy",), unit="TFLOP/s"),
    Part("products:capped", CARD, 40, unit="TFLOP/s"),
    Part("products:ccsd", CARD, 150, ("pyscf",), unit="amplitude"),
    Part("quadratic:files:52", CARD, 30, ("random-52",)),
    Part("quadratic:files:60", CARD, 130, ("challenge-60",)),
    Part("powers:beyond", CARD, 75),
    Part("powers:sloane", CARD, 140),
    Part("factorials:trees", CPU, 80),
    Part("commands:memory", EITHER, 45, words="--memory-seconds 20"),
    Part("continuation:model", CPU, 60),
    Part("continuation:threads", CPU, 30),
    Part("dropin:card", CARD, 50, ("gmp-ecm",)),
    Part("dropin:numbers", CPU, 30, ("gmp-ecm",)),
    Part("dropin:single", CPU, 90, ("gmp-ecm",)),
    Part("dropin:methods", CPU, 80, ("gmp-ecm",)),
    Part("dropin:cold", CPU, 5),
    Part("scale:workers", CPU, 600, ("distributed",), unit="s"),
    Part("scale:coordinator", CPU, 30, ("distributed",)),
    Part("scale:thousand", CPU, 100, ("distributed",)),
    Part("scale:journals", CPU, 300),
    Part("scale:stops", EITHER, 70),
    Part("scale:kill", EITHER, 70, unit="s"),
    Part("scale:together", CARD, 40, unit="curves/s"),
)


def arguments(part: Part, device: str, paths: dict[str, str]) -> list[str]:
    """Those of `python`, in the project's folder."""
    script, name = part.name.split(":")[:2]
    words = [f"benchmarks/{script}.py", name, *part.words.split()]
    if part.where != CPU and script != "dropin":  # `warpmath-ecm` has -gpu.
        words += ["--device", device]
    for each in (*part.needs, part.peer):
        if each in paths:
            words += [PATHS[each][0], paths[each]]
    return words


def is_named(part: Part, names: list[str]) -> bool:
    return any(f"{part.name}:".startswith(f"{name}:") for name in names)
