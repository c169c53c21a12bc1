"""The callback through which the library, which prints nothing, reports progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called with a stage's name, the rows done so far, and the rows in all (None if unknown)."""


def silent(stage: str, done: int, total: int | None) -> None:
    """The default progress callback."""
