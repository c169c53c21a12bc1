"""pandas' table store: one dataset of records, whose fields are blocks of columns."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import h5py

from streamsim.tables.columns.cells import Coding, label_of, text_cells
from streamsim.tables.columns.table import Column, Table, typed_column
from streamsim.tables.hdf5.attributes import attribute, text
from streamsim.tables.hdf5.files import FileHandle
from streamsim.tables.hdf5.filters import filters_of, require_filters
from streamsim.tables.hdf5.store import DatasetStore
from streamsim.tables.layouts.pandas_types import INDEX_NOTE, with_recorded_type
from streamsim.tables.layouts.pickled_names import column_name, parse_pickle

WRITER = "pandas"


def claims(group: h5py.Group) -> bool:
    return text(group, "pandas_type") in ("frame_table", "series_table")


def table(file: FileHandle, path: str, group: h5py.Group) -> Table:
    dataset = group["table"]
    store = DatasetStore(file, f"{path.rstrip('/')}/table", dataset)
    fields = [name for name in dataset.dtype.names if name != "index"]
    columns = [column for field in fields for column in _block(store, group, field)]
    axes = _unpickled(group, "non_index_axes")
    order = {column_name(name, ""): at for at, name in enumerate(axes[0][1] if axes else ())}
    columns.sort(key=lambda column: order.get(column.name, len(order)))
    levels = _unpickled(group, "levels") or ()
    columns = [replace(c, note=INDEX_NOTE) if c.name in levels else c for c in columns]
    return Table(columns, path, "pandas table store", beside=_index(store, group, order))


def _index(store: DatasetStore, group: h5py.Group, taken: dict[str, int]) -> list[Column]:
    dataset = group["table"]
    if "index" in taken or "index" not in dataset.dtype.names:
        return []
    index = typed_column("index", store, dataset.dtype["index"], fields=("index",))
    return [replace(with_recorded_type(index, text(dataset, "index_kind")), note=INDEX_NOTE)]


def _block(store: DatasetStore, group: h5py.Group, field: str) -> Iterator[Column]:
    dataset = group["table"]
    dtype, names = dataset.dtype[field], _unpickled(dataset, f"{field}_kind") or []
    for at in range(dtype.shape[0] if dtype.shape else 1):
        name = column_name(names[at] if at < len(names) else None, f"{field}_{at}")
        index = at if dtype.shape else None
        column = typed_column(name, store, dtype.base, fields=(field,), index=index)
        if text(dataset, f"{field}_meta") == "category":
            yield replace(column, kind="category", decode=_coding(group, field))
        elif column.kind == "text":
            absent = text(dataset, f"{field}_nan_rep") or text(group, "nan_rep")
            absent = "nan" if absent in ("", "N.") else absent  # "N." is a pickled None
            yield replace(column, decode=partial(text_cells, absent=absent))
        else:
            yield with_recorded_type(column, text(dataset, f"{field}_dtype"))


def _coding(group: h5py.Group, field: str) -> Coding:
    labels = group.get(f"meta/{field}/meta/table")
    if labels is None:  # a category without levels
        return Coding(())
    require_filters(filters_of(labels), labels.name)
    return Coding(tuple(map(label_of, labels.fields("values")[:].ravel())))


def _unpickled(node: h5py.HLObject, name: str) -> list[Any] | None:
    stored = attribute(node, name)
    try:
        value = parse_pickle(stored) if isinstance(stored, bytes) else None
    except (ValueError, LookupError, AttributeError):
        return None
    return value if isinstance(value, list) else None
