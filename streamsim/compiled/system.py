"""Calls to the system from inside a kernel. The compiler swaps in the C library's own."""

import os

from streamsim.compiled.kernel import step
from streamsim.compiled.signature import Bytes


@step
def read_at(file: int, out: Bytes, offset: int) -> int:
    return os.preadv(file, [out.data], offset)


@step
def copy(source: Bytes, target: Bytes, count: int) -> None:
    target[:count] = source[:count]
