"""The host's side of kernels/matrix.h: its carry chains, and a modulus's matrix."""

import numpy as np
from numpy.typing import NDArray

from warpmath.arith import ptx
from warpmath.arith.assembly import Operand, Routine

_BLOCK_LIMBS = 8  # kBlockLimbs


def of(n: int, limbs: int) -> NDArray[np.uint8]:
    """The bytes of each c_j, in the order that the threads of a warp load them."""
    blocks_in, blocks_out = (-(-count // _BLOCK_LIMBS) for count in (limbs - 1, limbs))
    n, size = int(n), 4 * _BLOCK_LIMBS
    weights = [pow(1 << 32, 1 - limbs, n)]
    while len(weights) < size * blocks_in:
        weights.append(256 * weights[-1] % n)
    data = b"".join(weight.to_bytes(size * blocks_out, "little") for weight in weights)
    # j is (block i, thread t, limb p of its two, byte b). A byte of c_j is (block o, limb g,
    # half h, byte e). Thread 4 g + t holds word 2 p + e of tile h, as devices/kernels/tile.h says.
    axes = np.frombuffer(data, np.uint8).reshape(blocks_in, 4, 2, 4, blocks_out, 8, 2, 2)
    ordered: NDArray[np.uint8] = np.einsum("itpboghe->oihgtpeb", axes).ravel()
    return ordered


def routines(limbs: int) -> list[Routine]:
    product = Routine("wide_product(const Residue& a, const Residue& b)", "Wide")
    square = Routine("wide_square(const Residue& a)", "Wide")
    return [
        _wide(product, limbs, ptx.product_rows(product, limbs, limbs)),
        _wide(square, limbs, ptx.square_rows(square, limbs)),
        _last_row(limbs),
    ]


def _wide(code: Routine, limbs: int, row: ptx.Rows) -> Routine:
    sums: tuple[ptx.Sums, ptx.Sums] = ({}, {})
    for i in range(limbs):
        products = row(i)
        for parity in (0, 1):
            ptx.accumulate(code, sums[parity], products, parity, i + limbs)
    total = [sums[0][0], *ptx.total_from(code, sums, 1, 2 * limbs - 1)]
    return code.returns(total[: limbs - 1], "low").returns(total[limbs - 1 :], "high")


def _last_row(limbs: int) -> Routine:
    """(high + lower + 2^16 upper + q N) / 2^32, with q chosen to make that exact."""
    code = Routine("last_row(const Wide& x, const Halves& sum, const Modulus& m)")
    n, inverse = code.words("m.n", limbs), code.word("m.minus_inverse")
    upper: list[Operand] = [0, *code.words("sum.upper", limbs), 0]
    shifted = [code.emit("shf.l.wrap.b32", upper[j], upper[j + 1], 16) for j in range(limbs + 1)]
    lower = [*code.words("sum.lower", limbs), 0]
    unshifted = code.chain("add", code.words("x.high", limbs + 1), lower)
    sums: tuple[ptx.Sums, ptx.Sums] = dict(enumerate(unshifted)), dict(enumerate(shifted))
    ptx.clear_limb(code, sums, 0, n, inverse)
    return code.returns(ptx.total_from(code, sums, 1, limbs))
