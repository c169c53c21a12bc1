"""Independent streams of random numbers from one seed."""

import hashlib
import secrets

import numpy as np

from streamsim.numerics.arrays import Floats, Ints
from streamsim.sampling import kernels


def pick_seed() -> int:
    """Short enough to type again."""
    return secrets.randbelow(10**9)


def stream_key(*purpose: int | str) -> np.uint64:
    """The key of the stream that, say, (seed, "draw", round) names."""
    digest = hashlib.blake2b("/".join(map(str, purpose)).encode(), digest_size=8).digest()
    return np.uint64(int.from_bytes(digest, "little"))


def priorities(key: np.uint64, row: Ints, score: Floats | None = None) -> Floats:
    """score / U for each row. Without scores, the largest are a uniform sample."""
    out = np.empty(len(row))
    kernels.fill_priorities(key, row, np.ones(len(row)) if score is None else score, out)
    return out


def rows_below(key: np.uint64, span: range, threshold: float) -> Ints:
    """The rows whose U is below `threshold`, found without reading any."""
    out = np.empty(len(span), np.int64)
    return out[: kernels.fill_rows_below(key, span.start, threshold, out)].copy()
