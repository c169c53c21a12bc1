"""pandas' fixed store: a matrix for each type, with its columns' names beside it."""

from dataclasses import replace
from functools import partial

import h5py
import numpy as np

from streamsim.interface.errors import DataError
from streamsim.tables.columns.cells import column_name, text_cells
from streamsim.tables.columns.table import INDEX_NOTE, Column, Table, typed_column
from streamsim.tables.hdf5.attributes import numbers, text
from streamsim.tables.hdf5.files import FileHandle
from streamsim.tables.hdf5.filters import filters_of, require_filters
from streamsim.tables.hdf5.store import DatasetStore
from streamsim.tables.layouts.pandas_types import with_recorded_type
from streamsim.tables.layouts.pickles import pickled

WRITER = "pandas"
_PICKLED = 'is pickled, and loading a pickle can run code. Write the frame with format="table"'


def claims(group: h5py.Group) -> bool:
    return text(group, "pandas_type") in ("frame", "series")


def table(file: FileHandle, path: str, group: h5py.Group) -> Table:
    if text(group, "pandas_type") == "series":
        columns = _block(file, path, group, "values", [path.rpartition("/")[2]])
        return Table(columns, path, "pandas series")
    columns = []
    for block in range(int(numbers(group, "nblocks")[0])):
        names = _names(group, f"block{block}_items")
        columns += _block(file, path, group, f"block{block}_values", names)
    order = {name: at for at, name in enumerate(_names(group, "axis0"))}
    columns.sort(key=lambda column: order[column.name])
    index = []
    if "axis1" in group and "index" not in order:
        index = [replace(c, note=INDEX_NOTE) for c in _block(file, path, group, "axis1", ["index"])]
    return Table(columns, path, "pandas fixed store", beside=index)


def _block(
    file: FileHandle, path: str, group: h5py.Group, key: str, names: list[str]
) -> list[Column]:
    dataset = group[key]
    if "shape" in dataset.attrs:  # pandas' stand-in for an empty array
        raise DataError("there are no rows")
    store = DatasetStore(file, f"{path.rstrip('/')}/{key}", dataset)
    if dataset.dtype.hasobject:
        return [Column(name, "unreadable", store, note=_PICKLED) for name in names]
    recorded = text(dataset, "value_type") or text(dataset, "kind")
    if dataset.id.get_type().get_class() == h5py.h5t.BITFIELD:
        recorded = "bool"
    like = typed_column("", store, dataset.dtype)
    if like.kind == "text":
        like = replace(like, decode=partial(text_cells, encoding=text(group, "encoding")))
    like = with_recorded_type(like, recorded, pickled(dataset, "tz"), pickled(dataset, "freq"))
    indices = range(len(names)) if dataset.ndim == 2 else [None]
    return [replace(like, name=name, index=at) for name, at in zip(names, indices, strict=True)]


def _names(group: h5py.Group, key: str) -> list[str]:
    encoding = text(group, "encoding")
    if text(group, f"{key}_variety") != "multi":
        return [column_name(name, encoding) for name in _values(group, key)]
    levels = [
        _values(group, f"{key}_level{level}")[_values(group, f"{key}_label{level}")]
        for level in range(int(numbers(group, f"{key}_nlevels")[0]))
    ]
    return [column_name(parts, encoding) for parts in zip(*levels, strict=True)]


def _values(group: h5py.Group, key: str) -> np.ndarray:
    dataset = group[key]
    if dataset.dtype.hasobject:
        raise DataError(f"the list of {group.name}'s column names {_PICKLED}")
    require_filters(filters_of(dataset), dataset.name)
    kind = text(dataset, "kind")
    if kind.startswith("datetime64"):
        times = dataset[:].view(kind if "[" in kind else "M8[ns]")
        return np.asarray(times.astype("M8[us]").astype(object))
    return np.asarray(dataset[:])
