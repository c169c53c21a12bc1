"""A memory budget, and what each kind of work holds at its peak."""

import math
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamsim.interface.errors import DataError
from streamsim.interface.options import Method
from streamsim.numerics.short_rows import Layout
from streamsim.system.limits import available_bytes

MB = 2**20
# A number in a model's file, as Python floats and as text, twice each for the checksum.
_JSON_NUMBER_BYTES = 160
_JSON_NUMBER_CHARACTERS = 20
_DICTIONARY_BYTES = 32 * MB
_SCIPY_BYTES = 16 * MB
LABEL_BYTES = 600  # a sheet's line, as Python's objects


class Outputs(NamedTuple):
    """The files that are written within a budget."""

    table: Path | None = None
    model: Path | None = None
    plot: Path | None = None


@dataclass(frozen=True)
class Budget:
    given: int | None = None
    """Without one, half of what is available when that is first asked."""
    taken: int = 0
    """What a given budget must leave for the interpreter and its libraries."""
    outputs: Outputs = Outputs()  # noqa: RUF009

    @cached_property
    def room(self) -> int:
        return available_bytes() // 2 if self.given is None else self.given - self.taken

    def first_that_fits[Choice](
        self, choices: Iterable[Choice], need: Callable[[Choice], float]
    ) -> Choice:
        """Refuses, if none does, with the least that one needs."""
        least = math.inf
        for choice in choices:
            least = min(least, need(choice))
            if least <= self.room:
                return choice
        raise self.refusal(least)

    def refusal(self, need: float) -> DataError:
        limit = "half of the available memory" if self.given is None else "the memory budget"
        return DataError(
            f"this job needs {math.ceil((need + self.taken) / MB)} MB, more than {limit} "
            f"({(self.room + self.taken) // MB} MB). Raise --memory, or use fewer columns"
        )

    def writing_bytes(self, columns: int, rows: int, kept: int = 0) -> int:
        if not (path := self.outputs.table or self.outputs.plot):
            return 0
        from streamsim.files import hdf5_table, outputs, writers  # streams need no h5py

        is_coded = (
            path.suffix.lower() in outputs.HDF5_EXTENSIONS
        )  # its text, until that is too much
        dictionary = is_coded * min(min(rows, hdf5_table.MAX_LEVELS) * kept, _DICTIONARY_BYTES)
        return writers.writing_bytes(path, columns, rows) + dictionary

    def with_outputs(
        self, working: float, method: Method, rows: int, columns: int, kept: int = 0
    ) -> float:
        """The peak of work whose outcome, a model or a sample of `rows`, is then written."""
        if not any(self.outputs):
            return working
        writing = self.writing_bytes(columns + 4, rows, kept) + result_bytes(columns)
        if self.outputs.model:
            writing += (1 + has_curve(method)) * (columns + 50) ** 2 * _JSON_NUMBER_BYTES
        if self.outputs.table:
            writing += rows * (8 * (columns + 8) + kept) + converting_bytes(rows, kept)
        return max(working, writing)


def row_bytes(columns: Mapping[str, np.ndarray]) -> int:
    """Of one row of such columns, with their text, judged by the first few."""
    total = 0.0
    for column in columns.values():
        texts = column[:256] if column.dtype.hasobject else ()
        total += column.itemsize + sum(map(sys.getsizeof, texts)) / max(len(texts), 1)
    return math.ceil(total)


def sample_bytes(rows: int, columns: int, kept: int = 0) -> float:
    """The rows, a copy and a half as they are gathered or searched, and a fit's vectors."""
    return rows * (8 * (2.5 * columns + 24) + 3 * kept)


def comparison_bytes(rows: int, columns: int, budget: Budget) -> int:
    """A response-free fit has its rows twice, and six arrays of two estimators' influences.

    Its test of the two loads SciPy.
    """
    return rows * 8 * (8 * columns + 24) + bool(budget.taken) * _SCIPY_BYTES


def part_bytes(rows: int, columns: int) -> int:
    """One thread's temporaries for a part of a sum over rows."""
    return min(rows * 8 * (6 * columns + 200), max(12 * MB, 6 * 8 * 1024 * columns))


def matrix_bytes(method: Method, columns: int, threads: int) -> int:
    """A solver's square matrices, and the sums that wait to be merged."""
    count = 12 + 4 * threads + (2 + 2 * threads) * (method.folds or 0)
    return 8 * (columns + 50) ** 2 * count


def short_sums_bytes(layout: Layout, threads: int, has_smooths: bool) -> int:
    """The sums that wait to be merged, the square matrices, and the dense rows for plots."""
    side, matrices = layout.width + 50, 22 if has_smooths else 13
    return 16 * layout.matrix_slots * (2 * threads + 6) + 8 * side * (matrices * side + 2_000)


def converting_bytes(rows: int, kept: int) -> int:
    """A writer encodes a group's text and joins it, and its library copies that twice."""
    return min(rows, 2**14) * 4 * kept


def result_bytes(columns: int) -> int:
    """Its square matrices, and the freed memory that lies between its small objects."""
    return 3 * 8 * (columns + 50) ** 2 + 4 * MB


def model_file_bytes(size: int) -> int:
    """To read a model from a file of this size."""
    return size * _JSON_NUMBER_BYTES // _JSON_NUMBER_CHARACTERS


def stretch_bytes(columns: int) -> int:
    """The cross-products of a stretch's features, two for each column, and its pilot's."""
    return 8 * (2 * columns + 50) ** 2 + 8 * columns**2


def has_curve(method: Method) -> bool:
    return "knots" in method.parts.takes
