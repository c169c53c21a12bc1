"""vaex: a group for each column, with its values, a mask, and Arrow's layout for text."""

from dataclasses import replace
from functools import partial

import h5py
import numpy as np

from streamsim.numerics.arrays import Bools
from streamsim.tables.columns.cells import text_cells, time_cells
from streamsim.tables.columns.derived import masked
from streamsim.tables.columns.stores import DerivedStore, Rows, Store, Wanted, row_numbers
from streamsim.tables.columns.table import Column, Table, typed_column, unreadable_column
from streamsim.tables.columns.workspace import Workspace
from streamsim.tables.hdf5.attributes import text
from streamsim.tables.hdf5.files import FileHandle
from streamsim.tables.hdf5.store import DatasetStore

WRITER = "vaex"


class _Bitmap(DerivedStore):
    """Reads as a mask. A set bit stands for a value that is present."""

    def read(self, workspace: Workspace, rows: Rows, wanted: Wanted = None) -> Bools:
        byte, bit = np.divmod(row_numbers(rows), 8)
        return np.asarray(self.inner[0].read(workspace, byte) >> bit & 1 == 0)


class _Strings(DerivedStore):
    """All the text in one run of bytes, and where each row's begins."""

    def __init__(self, starts: Store, characters: Store) -> None:
        super().__init__(starts.rows - 1, starts, characters)
        self.holds_objects = True

    def read(self, workspace: Workspace, rows: Rows, wanted: Wanted = None) -> np.ndarray:
        starts, characters = self.inner
        row = row_numbers(rows)
        first = starts.read(workspace, row).astype(np.int64)
        lengths = starts.read(workspace, row + 1) - first
        ends = np.cumsum(lengths)
        places = np.repeat(first - ends + lengths, lengths) + np.arange(lengths.sum())
        joined = characters.read(workspace, places).tobytes()
        spans = zip((ends - lengths).tolist(), ends.tolist(), strict=True)
        return np.array([joined[start:end] for start, end in spans], object)


def claims(group: h5py.Group) -> bool:
    return text(group, "type") == "table" and isinstance(group.get("columns"), h5py.Group)


def table(file: FileHandle, path: str, group: h5py.Group) -> Table:
    home = group["columns"]
    listed = [name for name in text(home, "column_order").split(",") if name and name in home]
    columns = [
        _column(
            file, f"{path.rstrip('/')}/columns/{key}", home[key], text(home[key], "alias") or key
        )
        for key in dict.fromkeys([*listed, *home])
    ]
    return Table(columns, path, "vaex table")


def _column(file: FileHandle, path: str, group: h5py.Group, name: str) -> Column:
    def store(key: str) -> DatasetStore:
        return DatasetStore(file, f"{path}/{key}", group[key])

    if "data" not in group or group["data"].ndim != 1:
        note = "is in a form that only vaex reads. Export it as plain numbers or text"
        return unreadable_column(name, note)
    recorded = text(group["data"], "dtype")
    column = typed_column(name, store("data"), group["data"].dtype)
    if "indices" in group:
        column = Column(name, "text", _Strings(store("indices"), store("data")), decode=text_cells)
    elif recorded.startswith(("datetime64", "timedelta64")):
        column = replace(column, kind="time", decode=partial(time_cells, dtype=recorded))
    elif recorded == "utf32":
        return replace(column, kind="unreadable", note="holds text in vaex's old UTF-32 form")
    if "null_bitmap" in group:
        return masked(column, _Bitmap(column.store.rows, store("null_bitmap")))
    return masked(column, store("mask")) if "mask" in group else column
