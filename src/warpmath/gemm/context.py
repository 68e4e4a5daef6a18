"""`Context`: the public face of a set of devices, their buffers and their counts."""

from typing import Any, Self

from warpmath.gemm import columns, operands
from warpmath.gemm.dispatcher import Dispatcher
from warpmath.gemm.operands import Array, Transpose
from warpmath.gemm.settings import Amount
from warpmath.gemm.worker import Usage


class Context:
    """Multiplies matrices on the chosen devices. Several threads may call it at once.

    `device_memory` and `pinned_memory` cap the buffers for each card, as bytes or as text such as
    "8GB". `cpu_threads` copy, and multiply on the CPU. A product of fewer than `min_flops` stays
    on the CPU.
    """

    def __init__(
        self,
        *,
        device: str = "auto",
        device_memory: Amount | None = None,
        pinned_memory: Amount | None = None,
        cpu_threads: int | None = None,
        min_flops: Amount | None = None,
    ) -> None:
        self._dispatcher = Dispatcher(device, device_memory, pinned_memory, cpu_threads, min_flops)
        self._pointer: Any = None

    def matmul(self, a: Array, b: Array, out: Array | None = None) -> Array:
        """a b, in `out` or in a new array."""
        return self.dgemm(1.0, a, b, 0.0, out)

    def dgemm(
        self,
        alpha: complex,
        a: Array,
        b: Array,
        beta: complex = 0.0,
        c: Array | None = None,
        trans_a: Transpose = False,
        trans_b: Transpose = False,
    ) -> Array:
        """c = alpha op(a) op(b) + beta c, in place. It returns c, or a new array without one."""
        given = alpha, a, b, beta, c, trans_a, trans_b
        request = operands.usual(*given) or operands.request(*given)
        self._dispatcher.multiply(request)
        return request.c if c is None else c

    def blas_dgemm(
        self,
        transa: Transpose,
        transb: Transpose,
        m: int,
        n: int,
        k: int,
        alpha: complex,
        a: Array,
        lda: int,
        b: Array,
        ldb: int,
        beta: complex,
        c: Array,
        ldc: int,
    ) -> Array:
        """BLAS's DGEMM: each array is memory that holds a column-major matrix. It returns c."""
        shape_a, shape_b, shape_c = columns.shapes(transa, transb, m, n, k)
        left, right = columns.view(a, "a", shape_a, lda), columns.view(b, "b", shape_b, ldb)
        self.dgemm(alpha, left, right, beta, columns.view(c, "c", shape_c, ldc), transa, transb)
        return c

    def c_dgemm(self) -> Any:
        """`blas_dgemm` as a ctypes function pointer, valid while this object lives. In C:

            int (*)(char transa, char transb, int64_t m, int64_t n, int64_t k, double alpha,
                    const double *a, int64_t lda, const double *b, int64_t ldb,
                    double beta, double *c, int64_t ldc)

        It returns 0, 2 for a bad argument, 1 for a failure, or 130 after Ctrl-C.
        """
        from warpmath.gemm import pointer

        self._pointer = pointer.to(self.blas_dgemm)
        return self._pointer

    def report(self) -> tuple[Usage, ...]:
        """What each device has done so far, the cards first. It may be read after `close`."""
        return self._dispatcher.report()

    def close(self) -> None:
        """Free the buffers, once any product in hand has ended."""
        self._dispatcher.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
