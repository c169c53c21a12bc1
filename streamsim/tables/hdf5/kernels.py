"""HDF5's shuffle and Fletcher-32 filters, and scattered reads, without the GIL."""

import numpy as np

from streamsim.compiled.kernel import kernel
from streamsim.compiled.primitives import copy, read_at
from streamsim.compiled.signature import Bytes, IntVector

MODULUS = 2**16 - 1
# Items at a time: few enough to stay in the cache, and to keep the sums within 64 bits.
_TILE = 2048
# Copying this much takes about as long as one more call to the system.
_GAP_BYTES = 4096


@kernel
def unshuffle(shuffled: Bytes, item_bytes: int, out: Bytes) -> None:
    """The filter stores every item's first byte, then every second byte, and so on."""
    count = len(shuffled) // item_bytes
    for start in range(0, count, _TILE):
        stop = min(start + _TILE, count)
        tile = out[start * item_bytes : stop * item_bytes]
        for byte in range(item_bytes):
            plane = shuffled[byte * count + start : byte * count + stop]
            if item_bytes == 8:  # whole words, so that the loop is vectorised
                words, shift = tile.view(np.uint64), np.uint64(8 * byte)
                for i in range(len(plane)):
                    earlier = words[i] if byte else np.uint64(0)
                    words[i] = earlier | np.uint64(plane[i]) << shift
            else:
                spread = tile[byte::item_bytes]
                for i in range(len(plane)):
                    spread[i] = plane[i]
    for i in range(count * item_bytes, len(shuffled)):
        out[i] = shuffled[i]


@kernel
def fletcher32(data: Bytes) -> int:
    """The sum of the big-endian 16-bit words; above it, the sum of its running values."""
    plain, running = 0, 0
    for start in range(0, len(data) - 1, 2 * _TILE):
        tile = data[start : start + 2 * _TILE]
        count = len(tile) // 2
        running += count * plain
        for i in range(count):
            word = int(tile[2 * i]) * 256 + int(tile[2 * i + 1])
            plain += word
            running += (count - i) * word
        plain, running = plain % MODULUS, running % MODULUS
    if len(data) % 2:
        plain += int(data[-1]) * 256
        running += plain
    return running % MODULUS << 16 | plain % MODULUS


@kernel
def read_rows(
    file: int,
    offsets: IntVector,
    extent_rows: int,
    shift: int,
    rows: IntVector,
    spare: Bytes,
    out: Bytes,
) -> int:
    """How many of the rows were read. Each extent starts at its offset plus `shift`.

    Rows that lie close together are read at once, into `spare` if others lie between them.
    """
    size, done = len(out) // len(rows), 0
    gap, most = max(_GAP_BYTES // size, 1), len(spare) // size
    while done < len(rows):
        first, stop, is_dense = rows[done], done + 1, True
        extent, within = divmod(first, extent_rows)
        limit = first + min(most, extent_rows - within)
        while stop < len(rows) and rows[stop] < limit and 0 <= rows[stop] - rows[stop - 1] <= gap:
            is_dense &= rows[stop] - rows[stop - 1] == 1
            stop += 1
        run = (out[done * size :] if is_dense else spare)[: (rows[stop - 1] - first + 1) * size]
        if read_at(file, run, offsets[extent] + shift + within * size) != len(run):
            return done
        for at in range(stop if is_dense else done, stop):
            copy(run[(rows[at] - first) * size :], out[at * size :], size)
        done = stop
    return done
