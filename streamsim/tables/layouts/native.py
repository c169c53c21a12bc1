"""The layout that `streamsim import`, `sample` and `predict` write."""

from functools import partial

import h5py
import numpy as np

from streamsim.files.cells import MISSING_INTEGER
from streamsim.interface.errors import DataError
from streamsim.tables.columns.cells import (
    Cells,
    Coding,
    duration_cells,
    label_of,
    marked_cells,
    time_cells,
)
from streamsim.tables.columns.table import INDEX_NOTE, Column, Decoder, Table, typed_column
from streamsim.tables.hdf5.attributes import numbers, text, texts
from streamsim.tables.hdf5.files import FileHandle
from streamsim.tables.hdf5.store import DatasetStore

WRITER = "streamsim"
_VERSION = 1


def _truths(values: np.ndarray) -> Cells:
    return Cells(values == 1, np.isnan(values) if values.dtype.kind == "f" else None)


_MEANINGS: dict[str, Decoder] = {"truth": _truths, "nanoseconds": duration_cells}


def claims(group: h5py.Group) -> bool:
    return "streamsim_table" in group.attrs


def table(file: FileHandle, path: str, group: h5py.Group) -> Table:
    version = max(numbers(group, "streamsim_table"), default=_VERSION)
    if version > _VERSION:
        raise DataError(
            f"a newer streamsim wrote this table (format {version}). Upgrade to read it"
        )
    names = texts(group, "columns")
    columns = [_column(file, path, group, at, name) for at, name in enumerate(names)]
    for at, column in enumerate(columns):
        if text(group[f"columns/{at}"], "role") == "index":
            column.note = INDEX_NOTE
    return Table(columns, path, "streamsim table")


def _column(file: FileHandle, path: str, group: h5py.Group, at: int, name: str) -> Column:
    dataset = group[f"columns/{at}"]
    store = DatasetStore(file, f"{path.rstrip('/')}/columns/{at}", dataset)
    kind = text(dataset, "kind")
    if kind == "category":
        labels = tuple(map(label_of, group[f"levels/{at}"][:]))
        return Column(name, "category", store, decode=Coding(labels))
    if kind == "time":
        unit = text(dataset, "unit") or "ns"
        decode = partial(time_cells, dtype=f"datetime64[{unit}]")
        return Column(name, "time", store, decode=decode, zone=text(dataset, "zone"))
    if decode_number := _MEANINGS.get(text(dataset, "meaning")):
        return Column(name, "number", store, decode=decode_number)
    if dataset.dtype.kind == "i":
        return Column(name, "number", store, decode=partial(marked_cells, marker=MISSING_INTEGER))
    return typed_column(name, store, dataset.dtype)
