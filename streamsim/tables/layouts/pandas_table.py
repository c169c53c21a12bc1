"""pandas' table store: one dataset of records, whose fields are blocks of columns."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import h5py

from streamsim.interface.errors import DataError
from streamsim.tables.columns.cells import Coding, text_cells
from streamsim.tables.columns.table import INDEX_NOTE, Column, Table, typed_column
from streamsim.tables.hdf5.attributes import text
from streamsim.tables.hdf5.files import FileHandle
from streamsim.tables.hdf5.store import DatasetStore
from streamsim.tables.layouts.pandas_types import with_recorded_type
from streamsim.tables.layouts.pickles import pickled, pickled_name

WRITER = "pandas"


def claims(group: h5py.Group) -> bool:
    return text(group, "pandas_type") in ("frame_table", "series_table")


def table(file: FileHandle, path: str, group: h5py.Group) -> Table:
    dataset = group["table"]
    axis, names = next(iter(pickled(group, "non_index_axes", list)), (1, []))
    if axis != 1:
        raise DataError(f"{path} is stored transposed. Write the frame again without axes=")
    store = DatasetStore(file, f"{path.rstrip('/')}/table", dataset)
    fields = [name for name in dataset.dtype.names if name != "index"]
    columns = [column for field in fields for column in _block(store, group, field)]
    order = {pickled_name(name, ""): at for at, name in enumerate(names)}
    columns.sort(key=lambda column: order.get(column.name, len(order)))
    levels = pickled(group, "levels", list)
    columns = [replace(c, note=INDEX_NOTE) if c.name in levels else c for c in columns]
    index = []
    if "index" not in order and "index" in dataset.dtype.names:
        index = [replace(c, name="index", note=INDEX_NOTE) for c in _block(store, group, "index")]
    return Table(columns, path, "pandas table store", beside=index)


def _block(store: DatasetStore, group: h5py.Group, field: str) -> Iterator[Column]:
    dataset = group["table"]
    dtype, names = dataset.dtype[field], pickled(dataset, f"{field}_kind", list)
    like = typed_column("", store, dtype.base, fields=(field,))
    if text(dataset, f"{field}_meta") == "category":
        like = _category(like, store, group, field)
    elif like.kind == "text":
        absent = text(dataset, f"{field}_nan_rep") or text(group, "nan_rep")
        absent = "nan" if absent in ("", "N.") else absent  # "N." is a pickled None
        like = replace(
            like, decode=partial(text_cells, absent=absent, encoding=text(group, "encoding"))
        )
    else:
        info = pickled(group, "info", dict).get(field) or {}
        recorded = text(dataset, "index_kind" if field == "index" else f"{field}_dtype")
        like = with_recorded_type(like, recorded, info.get("tz"), info.get("freq"))
    for at in range(dtype.shape[0] if dtype.shape else 1):
        name = pickled_name(names[at] if at < len(names) else None, f"{field}_{at}")
        yield replace(like, name=name, index=at if dtype.shape else None)


def _category(codes: Column, store: DatasetStore, group: h5py.Group, field: str) -> Column:
    """The levels are a series of their own."""
    key = f"meta/{field}/meta"
    if f"{key}/table" not in group:  # a category without levels
        return replace(codes, kind="category", decode=Coding(()))
    path = f"{store.path.removesuffix('table')}{key}/table"
    (levels,) = _block(DatasetStore(store.file, path, group[key]["table"]), group[key], "values")
    return replace(codes, kind="category", decode=levels.all_cells().take, zone=levels.zone)
