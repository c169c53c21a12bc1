"""A table as every layout describes it: named columns, each a place in a store."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np

from streamsim.interface.errors import DataError
from streamsim.tables.columns.cells import Cells, Coding, text_cells, truth_cells
from streamsim.tables.columns.limits import MAX_TABLE_COLUMNS
from streamsim.tables.columns.stores import DerivedStore, Store
from streamsim.tables.columns.workspace import Workspace

ColumnKind = Literal["number", "category", "text", "time", "unreadable"]
Decoder = Callable[[np.ndarray], Cells]
INDEX_NOTE = "the frame's index; name it in -x to use it"
HOLDS = {"number": "numbers", "text": "text", "category": "categories", "time": "times"}
_LISTED = 8


@dataclass(eq=False, slots=True)
class Column:
    name: str
    kind: ColumnKind
    store: Store
    fields: tuple[str, ...] = ()
    """The way into a record."""
    index: int | None = None
    """The position in a matrix, or in a record's array."""
    decode: Decoder | None = None
    """None for values that mean what they say."""
    note: str = ""
    """Why the column is unreadable, or is no predictor unless it is named."""
    path: str | None = None
    """The dataset that holds this column alone."""
    slot: tuple[np.dtype, int] | None = None
    """A plain field's type, and its first byte in the record."""
    zone: str = ""
    """The clocks that a time was read from: an IANA name or +HH:MM. The values are in UTC."""

    @property
    def sources(self) -> list[Column]:
        """The table's own columns that it is read from."""
        return [self]

    def within(self, stored: np.ndarray) -> np.ndarray:
        """The vector or matrix that holds this column, out of what its store read."""
        for name in self.fields:
            stored = stored[name]
        return stored

    def values_in(self, stored: np.ndarray) -> np.ndarray:
        values = self.within(stored)
        return values if self.index is None else values[:, self.index]

    def cells(self, stored: np.ndarray | Cells) -> Cells:
        if isinstance(stored, Cells):
            return stored
        values = self.values_in(stored)
        return self.decode(values) if self.decode else Cells(values)

    def is_blank(self) -> bool:
        """Whether it has no value at all, and so could be of any kind."""
        rows = range(self.store.rows)
        with Workspace(compiled=False) as workspace:
            self.store.check(workspace, rows, lambda row: False)
            pieces = (slice(at, min(at + 4096, len(rows))) for at in rows[::4096])
            return all(self.cells(self.store.read(workspace, p)).is_missing().all() for p in pieces)

    def all_cells(self) -> Cells:
        """The whole of a short column, such as a category's levels."""
        with Workspace(compiled=False) as workspace:
            self.store.check(workspace, range(self.store.rows), lambda row: False)
            return self.cells(self.store.read(workspace, slice(0, self.store.rows)))


@dataclass(eq=False)
class Table:
    columns: list[Column]
    path: str = ""
    """Where the table lies in its file; empty for a table in memory."""
    layout: str = ""
    named: bool = True
    """False if the columns are called x0, x1, … for want of names."""
    beside: list[Column] = field(default_factory=list)
    """Vectors next to a matrix: no predictors unless they are named."""
    response: Column | None = None
    """The response, where the file leaves no doubt."""
    elsewhere: dict[str, list[Column]] = field(default_factory=dict)
    """The columns of the file's vectors and matrices, by the path of their dataset."""
    problem: str = ""
    """Why the table cannot be read."""
    numbered: bool = True
    """False where the columns are not in the order that the user knows."""


def sources_of(columns: Iterable[Column]) -> list[Column]:
    return [source for column in columns for source in column.sources]


def typed_column(name: str, store: Store, dtype: np.dtype, **place: Any) -> Column:
    """A column of the kind that its stored type implies."""
    h5py_type: dict[str, Any] = dict(dtype.metadata or {})
    enum = h5py_type.get("enum")
    if enum and enum.keys() == {"FALSE", "TRUE", "NA"}:  # R's logical
        return Column(
            name, "number", store, decode=partial(truth_cells, missing=enum["NA"]), **place
        )
    if enum:
        return Column(name, "category", store, decode=Coding.of(enum.items()), **place)
    if dtype.kind in "fiub":
        return Column(name, "number", store, **place)
    if dtype.kind in "mM":
        return Column(name, "time", store, **place)
    if dtype.kind in "SUT" or h5py_type.get("vlen") in (str, bytes):
        return Column(name, "text", store, decode=text_cells, **place)
    what = {"c": "complex numbers", "O": "objects"}.get(dtype.kind, f"values of type {dtype}")
    return Column(name, "unreadable", store, note=f"holds {what}", **place)


def unreadable_column(
    name: str, why: str = "holds values that are neither numbers nor text", rows: int = 0
) -> Column:
    return Column(name, "unreadable", DerivedStore(rows), note=why)


def matrix_columns(
    store: Store, dtype: np.dtype, width: int, names: Sequence[str] | None = None
) -> list[Column]:
    if width > MAX_TABLE_COLUMNS:
        raise DataError(
            f"the matrix has {width:,} columns, more than the limit of {MAX_TABLE_COLUMNS:,}. "
            "If its rows run along the other axis, give --rows-axis"
        )
    names = [f"x{at}" for at in range(width)] if names is None else names
    like = typed_column("", store, dtype)
    return [
        Column(name, like.kind, store, (), at, like.decode, like.note)
        for at, name in enumerate(names)
    ]


def record_columns(store: Store, dtype: np.dtype, way: tuple[str, ...] = ()) -> Iterator[Column]:
    """A nested field is called outer.inner, and the items of an array field name_0, name_1, …"""
    name = ".".join(way)
    if dtype.names and dtype.fields:
        for inner in dtype.names:
            field, offset, *_ = dtype.fields[inner]
            for column in record_columns(store, field, (*way, inner)):
                if not (way or field.names or field.ndim or dtype.hasobject):
                    column.slot = field, offset
                yield column
    elif dtype.ndim == 1 and dtype.shape[0] <= MAX_TABLE_COLUMNS:
        for at in range(dtype.shape[0]):
            yield typed_column(f"{name}_{at}", store, dtype.base, fields=way, index=at)
    else:
        yield typed_column(name, store, dtype, fields=way)


def evident_response(columns: Sequence[Column], declared: str | None = None) -> Column | None:
    """The column that the file declares, or `y` unless it looks like a coordinate beside `x`."""
    by_name = {column.name: column for column in columns}
    if declared in by_name:
        return by_name[declared]
    return None if "x" in by_name and len(columns) > 2 else by_name.get("y")


def listing(names: Iterable[str]) -> str:
    """The first few names, for a message."""
    every = list(names)
    rest = len(every) - _LISTED
    return ", ".join(every[:_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")
