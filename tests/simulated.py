"""A card simulated on one CPU thread. It runs the very source that NVRTC would get."""

import re
from pathlib import Path

from warpmath.devices.cpu import CpuDevice

PRELUDE = Path(__file__).with_name("simulated.h").read_text()
ASM = re.compile(r'  asm\("\{\\n"\n(.*?)      "\}"\n      : (.*?)\n      : (.*?)\);\n', re.DOTALL)


def as_cpp(block):
    """An `asm` block as a table for `interpret`, which compiles far faster than code would."""
    outputs, inputs = (re.findall(r'"=?r"\((.*?)\)(?:, |$)', block[i]) for i in (2, 3))
    lines = [
        (opcode, text.split(", "))
        for opcode, text in re.findall(r'"([a-z.]+)\.[usb]32 (.*);', block[1])
    ]
    constants = sorted({name for _, names in lines for name in names if name.isdigit()})
    given = [f"%{i}" for i in range(len(outputs) + len(inputs))]
    places = {name: place for place, name in enumerate([*given, *constants])}
    program = []
    for opcode, names in lines:
        operands = [str(places.setdefault(name, len(places))) for name in names]
        operation = opcode.removesuffix(".cc").replace(".", "_")
        program.append(f"{{{operation}_, {opcode.endswith('.cc'):d}, {', '.join(operands)}}}")
    values = ", ".join(["0"] * len(outputs) + inputs + [f"{name}u" for name in constants])
    return (
        f"  static const Instruction program[] = {{{', '.join(program)}}};\n"
        f"  u32 values[{len(places)}] = {{{values}}};\n"
        f"  interpret(program, {len(program)}, values);\n"
        + "".join(f"  {output} = values[{place}];\n" for place, output in enumerate(outputs))
    )


class SimulatedCard:
    isa, label, name, wave_items = "cuda", "cuda:0", "cuda:0 (simulated)", 128
    model, architecture, multiprocessors, total_memory_bytes = "simulated", 90, 1, 1 << 30

    def __init__(self):
        self._cpu = CpuDevice(1)
        self.allocate, self.memory_bytes = self._cpu.allocate, self._cpu.memory_bytes

    def load(self, source):
        kernels = re.findall(r"\nWM_KERNEL\((\w+),", source)
        entries = "".join(f"SIMULATED_ENTRY({kernel})\n" for kernel in kernels)
        quick = '#pragma GCC optimize("O1")\n'
        return self._cpu.load(quick + PRELUDE + ASM.sub(as_cpp, source) + entries)
