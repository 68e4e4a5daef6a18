"""The arithmetic of field.h and number.h against Python's integers, at every limb boundary."""

import math
import random
import struct
from itertools import groupby

import numpy as np
import pytest

from warpmath.arith import ptx
from warpmath.arith.layout import CUDA_MAX_BITS, SHORT_BITS, SPARE_BITS, Layout
from warpmath.devices import source

KERNEL = """
#include "arith/kernels/number.h"
struct Arguments { Modulus modulus; Table table; };
WM_KERNEL(exercise, Arguments) {
  const Modulus& m = args.modulus;
  const Table& t = args.table;
  const Residue a = t.load(0, item), b = t.load(1, item), c = t.load(2, item);
  const Number reduced = Number{a, &m} * constant(m.one, m);
  const Inversion w = invert(reduced);
  t.store(4, item, sum(a, b));
  t.store(5, item, difference(a, c, m));
  t.store(6, item, product(a, b, m));
  t.store(7, item, square(a, m));
  t.store(8, item, short_product(a, t.load(3, item), m));
  t.store(9, item, reduced.value);
  t.store(10, item, w.inverse.value);
  t.store(11, item, sum(w.gcd.value, w.error.value));
}
"""
SLOTS, COUNT = 12, 64


def boundaries(isa):
    """The shortest and longest modulus of each layout, up to the GPU's limit."""
    for layout, lengths in groupby(range(2, CUDA_MAX_BITS + 40), lambda b: Layout.choose(isa, b)):
        shortest, *_, longest = lengths
        if shortest <= CUDA_MAX_BITS:
            yield layout, shortest, longest


def moduli(shortest, longest, rng):
    top = 1 << longest
    return [(1 << shortest - 1) + 1, top - 1, rng.randrange(top // 2, top) | 1]


def short_radix(layout):
    return 1 << layout.limb_bits * -(-SHORT_BITS // layout.limb_bits)


def operands(layout, n, rng):
    """(a, b, c, short) within field.h's bounds. One draw in four is an edge value."""

    def draw(bound):
        ones = (1 << bound.bit_length() - 1) - 1
        edges = [0, 1, n - 1, n, n - layout.radix % n, bound - 1, ones, ones ^ ones >> 32]
        return rng.choice(edges) % bound if rng.random() < 0.25 else rng.randrange(bound)

    return draw(8 * n), draw(8 * n), draw(4 * n + 1), draw(short_radix(layout))


def check(layout, n, inputs, total, difference, product, square, short_product):
    a, b, c, short = inputs
    assert total == a + b
    assert difference == a - c + 4 * n
    assert product < 2 * n and (product * layout.radix - a * b) % n == 0
    assert square < 2 * n and (square * layout.radix - a * a) % n == 0
    assert short_product < a + n and (short_product * short_radix(layout) - a * short) % n == 0


def exercise(device, layout, shortest, longest):
    module = device.load(source.assemble("test", layout.headers() | {"test": KERNEL}))
    rng, groups = random.Random(longest), COUNT // layout.lanes
    for n in moduli(shortest, longest, rng):
        inputs = [operands(layout, n, rng) for _ in range(COUNT)]
        words = np.full((SLOTS, groups, layout.limbs, layout.lanes), 0x55, layout.word)
        words[:4] = [layout.from_integers(column, groups) for column in zip(*inputs, strict=True)]
        with device.allocate(words.nbytes) as buffer:
            buffer.write(words)
            table = struct.pack("3Q", buffer.address, words[0].size, words[0, 0].size)
            module.launch("exercise", COUNT // layout.item_lanes, layout.modulus(n), table)
            buffer.read_into(words)
        outputs = [layout.to_integers(slot, range(COUNT)) for slot in words[4:]]
        for given, *results, reduced, inverse, gcd in zip(inputs, *outputs, strict=True):
            check(layout, n, given, *results)
            assert reduced == given[0] % n
            assert gcd == math.gcd(reduced, n)
            assert gcd > 1 or inverse == layout.radix**2 * pow(reduced, -1, n) % n


@pytest.mark.parametrize("part", range(4))
def test_kernels_at_every_limb_boundary(each_isa, part):
    for case in list(boundaries(each_isa.isa))[part::4]:
        exercise(each_isa, *case)


def test_kernels_on_a_long_modulus(each_isa):
    if each_isa.isa == "cuda":
        pytest.skip("beyond the GPU's limit")
    exercise(each_isa, Layout.choose(each_isa.isa, 3550), 3540, 3550)


@pytest.mark.parametrize("isa", ["avx512ifma", "avx512", "avx2", "portable"])
@pytest.mark.parametrize("bits", [2, 204, 205, 893, 894, 3550, 3551, 50_000, 50_001, 1 << 22])
def test_a_layout_holds_its_modulus_and_its_columns(isa, bits):
    layout = Layout.choose(isa, bits)
    assert layout.radix >> bits >= 1 << SPARE_BITS
    if layout.isa == "avx512ifma":
        assert (4 * layout.limbs + 1) << 52 < 1 << 64
    else:
        column = 2 * layout.limbs * ((1 << layout.limb_bits) - 1) ** 2
        assert column + (column >> layout.limb_bits - 1) < 1 << (128 if layout.lanes == 1 else 64)


def interpret(routine, **arrays):
    """Run a PTX routine as the PTX manual defines its instructions."""
    values = {"m.minus_inverse": arrays.pop("minus_inverse")}
    for name, number in arrays.items():
        prefix = f"{name}.limb" if len(name) == 1 and name != "n" else f"m.{name}"
        values |= {f"{prefix}[{i}]": number >> 32 * i & 0xFFFFFFFF for i in range(40)}
    values = {name: values[name] for name in routine.inputs}
    flag = None
    for opcode, target, sources in routine.instructions:
        x, y, z = [*(values[s] if isinstance(s, str) else s for s in sources), None][:3]
        name, *modifiers = opcode.split(".")
        if name in ("mul", "mad", "madc"):
            x, y = x * y >> 32 if "hi" in modifiers else x * y & 0xFFFFFFFF, z or 0
        carry = flag if name.endswith("c") else 0
        if name in ("sub", "subc"):
            result = x - y - carry
        elif name == "shf":
            result = (y << 32 | x) << z >> 32 if "l" in modifiers else (y << 32 | x) >> z
        else:
            result = x & y if name == "and" else x + y + carry
        if "cc" in modifiers:
            flag = result >> 32 & 1
        values[target] = result & 0xFFFFFFFF
    outputs = {name: values[register] for name, register in routine.outputs.items()}
    borrow = outputs.pop("borrow", None)
    number = sum(limb << 32 * i for i, limb in enumerate(outputs.values()))
    return number if borrow is None else (number, borrow)


@pytest.mark.parametrize(("layout", "shortest", "longest"), list(boundaries("cuda")))
def test_ptx_at_every_limb_boundary(layout, shortest, longest):
    routines, rng = ptx.routines(layout.limbs), random.Random(longest)
    for n in moduli(shortest, longest, rng):
        modulus = {"n": n, "four_n": 4 * n, "minus_inverse": -pow(n, -1, 2**32) % 2**32}
        extreme = (8 * n - 1, 8 * n - 1, 4 * n, 2**32 - 1)
        for inputs in [extreme, *(operands(layout, n, rng) for _ in range(5))]:
            a, b, c, short = inputs
            seconds = {"sum": b, "difference": c, "product": b, "square": 0, "short_product": short}
            results = [
                interpret(routines[name], a=a, b=y, **modulus) for name, y in seconds.items()
            ]
            check(layout, n, inputs, *results)
            expected = ((a - b) % layout.radix, 0xFFFFFFFF * (a < b))
            assert interpret(routines["subtract"], a=a, b=b, **modulus) == expected
