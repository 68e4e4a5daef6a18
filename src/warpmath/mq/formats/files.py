"""Write a file, compressed as its name says."""

import io
import os
from collections.abc import Iterable
from typing import BinaryIO

from warpmath.files import FilePath
from warpmath.files.outfile import replacing


def store(path: FilePath, chunks: Iterable[bytes]) -> None:
    """The file holds all of them, compressed as its suffix says, or else what it held before."""
    with replacing(path) as file, _packing(file, os.fspath(path)) as packed:
        packed.writelines(chunks)


def _packing(file: BinaryIO, name: str) -> BinaryIO | io.BufferedIOBase:
    import bz2
    import gzip
    import lzma

    match os.path.splitext(name)[1].lower():
        case ".bz2":
            return bz2.BZ2File(file, "wb")
        case ".gz":  # With no name and no date in it, equal systems give equal files.
            return gzip.GzipFile("", "wb", 6, file, mtime=0)
        case ".xz":
            return lzma.LZMAFile(file, "wb")
    return file
