"""Straight-line multi-word arithmetic for CUDA, as lists of PTX instructions.

C++ cannot name the carry flag, so each routine is one `asm` block. A test interprets the same
instruction lists in Python.

Products use two accumulators: one for the 64-bit partial products that start at even limb
positions, one for odd. Each half of a row is then one unbroken carry chain of mad.lo / mad.hi
pairs on aligned registers, and ptxas fuses every pair into a single IMAD.WIDE.X.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

Operand = str | int
Row = list[tuple[int, Operand, Operand]]
"""Partial products, each as (limb position, factor, factor), by rising position."""


class Instruction(NamedTuple):
    opcode: str
    target: str
    sources: tuple[Operand, ...]


@dataclass
class Routine:
    """A C++ function body. Inputs and outputs are named by their C++ expressions."""

    signature: str
    inputs: list[str] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)
    outputs: dict[str, str] = field(default_factory=dict)

    def words(self, array: str, count: int) -> list[str]:
        return [self.word(f"{array}[{i}]") for i in range(count)]

    def word(self, expression: str) -> str:
        self.inputs.append(expression)
        return expression

    def emit(self, opcode: str, *sources: Operand) -> str:
        target = f"t{len(self.instructions)}"
        self.instructions.append(Instruction(opcode, target, sources))
        return target

    def chain(self, operation: str, a: list[str], b: list[str]) -> list[str]:
        """Limbs of a + b or a - b. The carry or borrow is left in the flag."""
        return [
            self.emit(f"{operation}{'c' if i else ''}.cc.u32", x, y)
            for i, (x, y) in enumerate(zip(a, b, strict=True))
        ]

    def returns(self, limbs: list[str]) -> "Routine":
        self.outputs |= {f"r.limb[{i}]": limb for i, limb in enumerate(limbs)}
        return self

    def render(self) -> str:
        names: dict[Operand, str] = {
            expression: f"%{i}" for i, expression in enumerate([*self.outputs, *self.inputs])
        }
        lines = [f".reg .u32 t<{len(self.instructions)}>;"]
        for opcode, target, sources in self.instructions:
            operands = ", ".join(names.get(source, str(source)) for source in sources)
            lines.append(f"{opcode} {target}, {operands};")
        # Outputs are written last, because the compiler may give one an input's register.
        lines += [f"mov.u32 {names[output]}, {value};" for output, value in self.outputs.items()]
        body = "".join(f'      "{line}\\n"\n' for line in lines)
        written = ", ".join(f'"=r"({output})' for output in self.outputs)
        read = ", ".join(f'"r"({expression})' for expression in self.inputs)
        return (
            f"WM_INLINE Residue {self.signature} {{\n  Residue r;\n"
            f'  asm("{{\\n"\n{body}      "}}"\n      : {written}\n      : {read});\n'
            "  return r;\n}\n"
        )


def routines(limbs: int) -> dict[str, Routine]:
    """Everything that arith/kernels/field.h asks of a back end, for residues of `limbs` words."""
    return {
        "sum": _sum(limbs),
        "subtract": _subtract(limbs),
        "difference": _difference(limbs),
        "product": _product("product", limbs, rows=limbs),
        "short_product": _product("short_product", limbs, rows=1),
        "square": _square(limbs),
    }


def _sum(limbs: int) -> Routine:
    code = Routine("sum(const Residue& a, const Residue& b)")
    return code.returns(code.chain("add", code.words("a.limb", limbs), code.words("b.limb", limbs)))


def _subtract(limbs: int) -> Routine:
    code = Routine("subtract(const Residue& a, const Residue& b, Limb& borrow)")
    code.returns(code.chain("sub", code.words("a.limb", limbs), code.words("b.limb", limbs)))
    code.outputs["borrow"] = code.emit("subc.u32", 0, 0)
    return code


def _difference(limbs: int) -> Routine:
    code = Routine("difference(const Residue& a, const Residue& b, const Modulus& m)")
    raised = code.chain("add", code.words("a.limb", limbs), code.words("m.four_n", limbs))
    return code.returns(code.chain("sub", raised, code.words("b.limb", limbs)))


def _product(name: str, limbs: int, rows: int) -> Routine:
    code = Routine(f"{name}(const Residue& a, const Residue& b, const Modulus& m)")
    a, b = code.words("a.limb", limbs), code.words("b.limb", rows)
    return _montgomery(code, limbs, rows, lambda i: [(i + j, a[j], b[i]) for j in range(limbs)])


def _square(limbs: int) -> Routine:
    """a^2 = sum of a_i B^i (a_i B^i + 2 (a_{i+1} B^(i+1) + ...)), with B = 2^32.

    The spare bits let 2a fit, so rows take their doubled limbs from it and the square needs no
    more registers than a product. Each a_i is recovered from 2a when its row comes.
    """
    code = Routine("square(const Residue& a, const Modulus& m)")
    a: list[Operand] = [0, *code.words("a.limb", limbs)]
    twice: list[Operand] = [code.emit("shf.l.wrap.b32", a[j], a[j + 1], 1) for j in range(limbs)]

    def row(i: int) -> Row:
        above = twice[i + 1 :]
        limb = code.emit("shf.r.wrap.b32", twice[i], above[0] if above else 0, 1)
        if above:  # Its lowest bit came from a_i, which is not doubled in its own row.
            above[0] = code.emit("and.b32", above[0], 0xFFFFFFFE)
        return [(2 * i + j, factor, limb) for j, factor in enumerate([limb, *above])]

    return _montgomery(code, limbs, limbs, row)


def _montgomery(code: Routine, limbs: int, rows: int, row: Callable[[int], Row]) -> Routine:
    """(the sum of the rows + q N) / 2^(32 rows), with q chosen limb by limb to make that exact."""
    n, inverse = code.words("m.n", limbs), code.word("m.minus_inverse")
    accumulators: tuple[dict[int, Operand], ...] = ({}, {})

    def accumulate(products: Row, parity: int, top: int, carry: bool = False) -> None:
        sums, end = accumulators[parity], None
        for position, x, y in products:
            if position % 2 == parity:
                low = "madc.lo.cc.u32" if carry else "mad.lo.cc.u32"
                sums[position] = code.emit(low, x, y, sums.get(position, 0))
                sums[position + 1] = code.emit("madc.hi.cc.u32", x, y, sums.get(position + 1, 0))
                carry, end = True, position + 2
        if end == top:  # The spare bits keep the total below the limb after `top`.
            sums[top] = code.emit("addc.u32", sums.get(top, 0), 0)

    for i in range(rows):
        aligned, other, top = i % 2, 1 - i % 2, i + limbs
        products = row(i)
        accumulate(products, aligned, top)
        accumulate(products, other, top)
        lowest = accumulators[aligned][i]
        if i:  # Both accumulators have a limb here. Their carry enters the next chain.
            lowest = accumulators[aligned][i] = code.emit(
                "add.cc.u32", lowest, accumulators[other][i]
            )
        q = code.emit("mul.lo.u32", lowest, inverse)
        multiple: Row = [(i + j, q, n[j]) for j in range(limbs)]
        accumulate(multiple, other, top, carry=i > 0)
        accumulate(multiple, aligned, top)
    even, odd = ([str(sums[rows + j]) for j in range(limbs)] for sums in accumulators)
    return code.returns(code.chain("add", even, odd))
