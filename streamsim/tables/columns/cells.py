"""A stretch of one column, and its readings as numbers, as labels and in its own type."""

import contextlib
import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamsim.files.cells import MISSING_INTEGER
from streamsim.numerics.arrays import Bools, Floats, Ints

_MANY_CELLS, _HASH_BITS, _HASH_FACTOR = 1000, 15, np.uint64(0x9E3779B97F4A7C15)
_DURATION_UNITS = {
    "D": "d day",
    "h": "h hour",
    "m": "min minute",
    "s": "s second",
    "ms": "ms millisecond",
    "us": "us microsecond",
    "ns": "ns nanosecond",
}
_SMALL = 2**14


class Cells(NamedTuple):
    """With `labels`, the values are positions in them, and -1 is missing."""

    values: np.ndarray
    missing: Bools | None = None
    """What is missing besides NaN and NaT."""
    labels: Sequence[str] | None = None

    def without(self, sentinels: Sequence[str]) -> Cells:
        """These cells, with the values that stand for "missing" marked so."""
        if self.labels is not None:
            gone = [at for at, label in enumerate(self.labels) if label in sentinels]
            codes = np.where(np.isin(self.values, gone), -1, self.values) if gone else self.values
            return self._replace(values=codes)
        missing = self.missing
        for number in map(parse_number, sentinels if self.values.dtype.kind in "fiu" else ()):
            if number is not None:
                with np.errstate(over="ignore"):
                    hit = self.values == number
                missing = hit if missing is None else missing | hit
        return self._replace(missing=missing)

    def masked(self, mask: Bools) -> Cells:
        """These cells, missing also where the mask is true."""
        if self.labels is not None:
            return self._replace(values=np.where(mask, -1, self.values))
        if self.values.dtype.kind in "mM":
            return Cells(np.where(mask, np.array("NaT", self.values.dtype), self.values))
        return Cells(self.values, mask if self.missing is None else mask | self.missing)

    def take(self, codes: np.ndarray) -> Cells:
        """The cells at these positions, as a category's levels are. Any other code is missing."""
        count = len(self.values)
        at = np.where((codes >= 0) & (codes < count), codes, np.int64(count))
        if self.labels is not None:
            return self._replace(values=np.append(self.values, -1)[at])
        values = np.append(self.values, np.zeros(1, self.values.dtype))
        return Cells(values[at]).masked(np.append(self.is_missing(), True)[at])

    def is_missing(self) -> Bools:
        """Infinities count, since no model can use them."""
        if self.labels is not None:
            return self.values < 0
        unusable = ~np.isfinite(self.values)
        return unusable if self.missing is None else unusable | self.missing

    def numbers(self, out: Floats | None = None) -> Floats:
        """A copy in float64, with NaN for missing."""
        out = np.empty(len(self.values)) if out is None else out
        out[:] = self.values
        if self.missing is not None:
            out[self.missing] = np.nan
        return out

    def labelled(self, known: Sequence[str] = ()) -> tuple[np.ndarray, Sequence[str]]:
        """Codes and their labels, whatever the column holds. Times keep a `known` spelling."""
        if self.labels is not None:
            return self.values, self.labels
        present = ~self.is_missing()
        if present.all():
            distinct, codes = _distinct(self.values)
        else:
            codes = np.full(len(present), -1)
            distinct, codes[present] = _distinct(self.values[present])
        if distinct.dtype.kind in "iu":
            return codes, list(map(str, distinct.tolist()))
        spelling = {time_label(k): k for k in known} if distinct.dtype.kind in "mM" else {}
        return codes, [spelling.get(label, label) for label in map(label_of, distinct)]

    def positions_in(self, levels: Sequence[str]) -> Ints:
        """-1 for a cell that is missing or is none of the levels."""
        is_numeric = self.labels is None and self.values.dtype.kind in "iuf"
        if is_numeric and (table := _whole_levels(tuple(levels))) is not None:
            whole, is_odd = _as_whole(self.values)
            found: Ints = table.take(whole + 1, mode="clip")
            for gone in (is_odd, self.missing):
                if gone is not None:
                    found[gone] = -1
            return found
        codes, labels = self.labelled(levels)
        position = {level: at for at, level in enumerate(levels)}
        return np.array([*(position.get(label, -1) for label in labels), -1])[codes]

    def own_type(self) -> np.ndarray:
        """A copy for an output. Missing is "" in text and the smallest int64 in whole numbers."""
        if self.labels is not None:
            return np.array([*self.labels, ""], object)[self.values]
        dtype = self.values.dtype
        if dtype.kind == "m":
            return self.values.astype("m8[ns]").view(np.int64)
        if dtype.kind in "iu" and np.can_cast(dtype, np.int64):
            whole = self.values.astype(np.int64)
            return whole if self.missing is None else np.where(self.missing, MISSING_INTEGER, whole)
        if dtype.kind == "u" and self.missing is not None:  # no marker is spare, and floats round
            return np.where(self.missing, "", self.values.astype(str)).astype(object)
        if dtype.kind == "f" or self.missing is not None:
            return self.numbers()
        return self.values.astype(dtype.newbyteorder("="))


def _distinct(values: np.ndarray) -> tuple[np.ndarray, Ints]:
    """As np.unique, without a sort where the values are small whole numbers."""
    is_numeric = values.dtype.kind in "iubf" and len(values)
    if is_numeric and values.min() >= 0 and float(values.max()) < _SMALL:
        small, is_odd = _as_whole(values)
        if is_odd is None:
            seen = np.bincount(small) > 0
            return np.flatnonzero(seen).astype(values.dtype), (np.cumsum(seen) - 1).take(small)
    return np.unique(values, return_inverse=True)


def _as_whole(values: np.ndarray) -> tuple[Ints, Bools | None]:
    """And those that are not, if any."""
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    is_odd = whole != values if values.dtype.kind == "f" else None
    return whole, is_odd if is_odd is not None and is_odd.any() else None


@functools.lru_cache(64)
def _whole_levels(levels: tuple[str, ...]) -> Ints | None:
    """If all are small whole numbers: the position of each number from -1 to past the last."""
    numbers = [parse_number(level) for level in levels]
    whole = [n for n in numbers if isinstance(n, int) and 0 <= n < _SMALL]
    if tuple(map(str, whole)) != levels:
        return None
    table = np.full(max(whole, default=0) + 3, -1)
    table[np.array(whole, np.int64) + 1] = range(len(whole))
    return table


def parse_number(text: str) -> int | float | None:
    """Whole numbers stay exact, since IDs pass 2**53."""
    try:
        return int(text) if text.lstrip("+-").isdecimal() and len(text) < 21 else float(text)
    except ValueError:
        return None


def label_of(value: Any, encoding: str = "") -> str:
    """3 and 3.0 share a label, since a missing value turns a column of integers into floats."""
    if isinstance(value, bytes):
        stored = value.partition(b"\0")[0]
        try:
            return stored.decode(encoding or "utf-8")
        except UnicodeDecodeError, LookupError:
            return stored.decode("latin-1")
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, np.datetime64):  # the same in every unit
        return str(np.datetime_as_string(value, "auto"))
    if isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] not in ("Y", "M"):
        coarser = (value.astype(f"m8[{unit}]") for unit in _DURATION_UNITS)
        return str(next((same for same in coarser if same == value), value))
    return str(value)


def time_label(label: str) -> str:
    """As `label_of` spells the time or duration, if it is one. Version 1 kept the column's unit."""
    with contextlib.suppress(ValueError):
        if re.fullmatch(r"\d{4}-\d\d-\d\d(T[\d:.]+)?", label):
            return label_of(np.datetime64(label))
    return label if (duration := parse_duration(label)) is None else label_of(duration)


def parse_duration(text: str) -> np.timedelta64 | None:
    """A whole number and a unit, such as "90 min" or "2 days"."""
    match = re.fullmatch(r"([-+]?\d{1,18}) ?([a-z]+)", text.strip().lower())
    for unit, words in _DURATION_UNITS.items():
        if match and match[2] in (*words.split(), words.split()[1] + "s"):
            duration: np.timedelta64 = np.int64(match[1]).astype(f"m8[{unit}]")
            return duration
    return None


def column_name(name: Any, encoding: str = "") -> str:
    """The name of a column whose key is any object, or a tuple of a pandas MultiIndex."""
    if isinstance(name, tuple | list):
        return ".".join(filter(None, (label_of(level, encoding) for level in name)))
    return label_of(name, encoding) if isinstance(name, bytes) else str(name)


def is_absent(value: Any) -> bool:
    """Whether a Python object is None, NaN, NumPy's masked, or pandas' NA or NaT."""
    if value is None or type(value).__name__ in ("NAType", "MaskedConstant"):
        return True
    return not isinstance(value, np.ndarray) and value != value


def text_cells(values: np.ndarray, absent: str = "", encoding: str = "") -> Cells:
    """Empty text is missing, and so is the text `absent`."""
    if values.dtype.kind in "SU" and len(values) > _MANY_CELLS:
        values, position = _without_most_repeats(values)
        cells = _coded(values, absent, encoding)
        return cells._replace(values=cells.values.take(position))
    return _coded(values, absent, encoding)


def _without_most_repeats(values: np.ndarray) -> tuple[np.ndarray, Ints]:
    """Some of the values, and each one's place among them. Hashing spares a Python object each."""
    width = -(-values.dtype.itemsize // 8)
    words = values.astype(f"{values.dtype.kind}{width * (8 if values.dtype.kind == 'S' else 2)}")
    words = words.view(np.uint64).reshape(len(values), width)
    hashes = np.zeros(len(values), np.uint64)
    for column in words.T:
        hashes = (hashes + column) * _HASH_FACTOR
    bucket, own = (hashes >> np.uint64(64 - _HASH_BITS)).view(np.int64), np.arange(len(values))
    holder = np.empty(2**_HASH_BITS, np.int64)
    holder[bucket] = own
    twin = holder.take(bucket)
    for column in words.T:  # a value that shares its bucket with another stands for itself
        twin = np.where(column.take(twin) == column, twin, own)
    distinct = np.flatnonzero(twin == own)
    own[distinct] = np.arange(len(distinct))
    return values[distinct], own.take(twin)


def _coded(values: np.ndarray, absent: str, encoding: str) -> Cells:
    items = values.tolist()
    code_of = dict.fromkeys(items, -1)
    labels: list[str] = []
    for item in code_of:
        label = "" if is_absent(item) else label_of(item, encoding)
        if label and label != absent:
            code_of[item] = len(labels)
            labels.append(label)
    return Cells(np.fromiter(map(code_of.__getitem__, items), np.int64, len(items)), None, labels)


def marked_cells(values: np.ndarray, marker: int) -> Cells:
    """Integers, of which one value is the writer's mark for missing."""
    return Cells(values, values == marker)


def truth_cells(values: np.ndarray, missing: int | None = None) -> Cells:
    return Cells(values != 0, None if missing is None else values == missing)


def duration_cells(nanoseconds: np.ndarray) -> Cells:
    """Which may also be read as numbers."""
    return Cells(nanoseconds.astype(np.int64).view("m8[ns]"), nanoseconds == MISSING_INTEGER)


def time_cells(values: np.ndarray, dtype: str) -> Cells:
    return Cells(values.astype(np.int64).view(dtype))


@dataclass(frozen=True)
class Coding:
    """Decodes a stored category. A code that has no label is missing."""

    labels: tuple[str, ...]
    codes: tuple[int, ...] | None = None
    """Each label's code, in rising order, if not 0, 1, 2 and so on."""

    @staticmethod
    def of(pairs: Iterable[tuple[Any, int]]) -> Coding:
        """From labels and their codes. Two codes may share a label."""
        ordered = sorted(pairs, key=lambda pair: pair[1])
        return Coding(tuple(label_of(one) for one, _ in ordered), tuple(at for _, at in ordered))

    def __call__(self, values: np.ndarray) -> Cells:
        if self.codes is None:
            at, known = values.astype(np.int64), (values >= 0) & (values < len(self.labels))
        else:
            at, known = np.searchsorted(self.codes, values), np.isin(values, self.codes)
        return Cells(np.where(known, at, -1), None, self.labels)
