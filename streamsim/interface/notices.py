"""What the library says without stopping. It prints nothing itself."""

import sys
import warnings
from collections.abc import Iterable


def warn_of(notes: Iterable[str]) -> None:
    """As warnings that point to the caller's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("streamsim.", "contextlib")
    ):
        frame, level = frame.f_back, level + 1
    for note in notes:
        warnings.warn(note, stacklevel=level)
