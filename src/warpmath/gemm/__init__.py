"""Matrix products of any size, from host memory or disk, through the GPUs."""

from typing import TYPE_CHECKING

from warpmath import lazy

__all__ = [
    "Context",
    "Result",
    "Usage",
    "accelerate",
    "blas_dgemm",
    "c_dgemm",
    "dgemm",
    "matmul",
    "multiply_files",
]

if TYPE_CHECKING:
    from warpmath.gemm.context import Context
    from warpmath.gemm.coupled import accelerate
    from warpmath.gemm.files import Result, multiply_files
    from warpmath.gemm.shared import blas_dgemm, c_dgemm, dgemm, matmul
    from warpmath.gemm.worker import Usage
else:
    __getattr__, __dir__ = lazy.exports(
        __name__,
        {
            "Context": "context",
            "Result": "files",
            "Usage": "worker",
            "accelerate": "coupled",
            "blas_dgemm": "shared",
            "c_dgemm": "shared",
            "dgemm": "shared",
            "matmul": "shared",
            "multiply_files": "files",
        },
    )
