"""One dataset as columns: a vector, a matrix or an array of records."""

import json
from dataclasses import replace

import h5py

from streamsim.interface.errors import DataError
from streamsim.tables.columns.derived import flattened
from streamsim.tables.columns.table import (
    Column,
    Table,
    matrix_columns,
    record_columns,
    typed_column,
)
from streamsim.tables.hdf5.attributes import texts
from streamsim.tables.hdf5.files import FileHandle
from streamsim.tables.hdf5.store import DatasetStore
from streamsim.tables.layouts import anndata, astropy, matlab, netcdf, rhdf5

_NAME_ATTRIBUTES = ("columns", "column_names", "feature_names", "colnames")


def is_vector(dataset: h5py.Dataset) -> bool:
    """A matrix of one row or column counts, unless it names its columns."""
    if dataset.dtype.names or dataset.ndim not in (1, 2):
        return False
    return dataset.ndim == 1 or (1 in dataset.shape and not _name_lists(dataset))


def vector_column(file: FileHandle, path: str, dataset: h5py.Dataset) -> Column:
    store = DatasetStore(file, path, dataset, int(dataset.shape[-1] != 1))
    index = 0 if dataset.ndim == 2 else None
    name = path.rpartition("/")[2]
    return _interpreted(typed_column(name, store, dataset.dtype, index=index, path=path), dataset)


def record_table(file: FileHandle, path: str, dataset: h5py.Dataset) -> Table:
    columns = record_columns(DatasetStore(file, path, dataset), dataset.dtype)
    layout = "PyTables table" if texts(dataset, "CLASS") == ["TABLE"] else "compound dataset"
    interpreted = [rhdf5.interpret(column, dataset) for column in columns]
    return Table(astropy.with_masks(interpreted, dataset.dtype), path, layout)


def matrix_table(
    file: FileHandle, path: str, dataset: h5py.Dataset, rows_axis: int | None, rows: int | None
) -> Table:
    """`rows` is the length of the response, which can tell the axes apart."""
    axis = _rows_axis(dataset, rows) if rows_axis is None else rows_axis
    store, width = DatasetStore(file, path, dataset, axis), dataset.shape[1 - axis]
    lists = _name_lists(dataset)
    names = next((names for names in lists if len(names) == width), None)
    layout = "matrix, stored transposed" if axis else "matrix"
    if lists and names is None:
        problem = f"{path} has {width:,} columns, but its attribute names {len(lists[0]):,}"
        return Table([], path, layout, problem=problem)
    try:
        columns = matrix_columns(store, dataset.dtype, width, names)
    except DataError as error:
        return Table([], path, layout, problem=f"{path}: {error}")
    like = _interpreted(typed_column("", store, dataset.dtype), dataset)
    columns = [replace(like, name=column.name, index=column.index) for column in columns]
    return Table(columns, path, layout, named=names is not None)


def grid_column(file: FileHandle, path: str, dataset: h5py.Dataset) -> Column:
    """A matrix as one long column."""
    name, store = path.rpartition("/")[2], DatasetStore(file, path, dataset)
    column = _interpreted(typed_column(name, store, dataset.dtype, path=path), dataset)
    return flattened(column, dataset.shape[1])


def _rows_axis(dataset: h5py.Dataset, rows: int | None) -> int:
    usual = int(matlab.wrote(dataset) or rhdf5.wrote(dataset))
    length, width = dataset.shape[usual], dataset.shape[1 - usual]
    named = [len(names) for names in _name_lists(dataset)]
    if named:
        return 1 - usual if width not in named and length in named else usual
    return 1 - usual if rows == width != length else usual


def _name_lists(dataset: h5py.Dataset) -> list[list[str]]:
    """Each way to read the attribute that names the columns: a list, or one text with commas."""
    names = next(filter(None, (texts(dataset, name) for name in _NAME_ATTRIBUTES)), [])
    names = names or anndata.column_names(dataset)
    if len(names) != 1:
        return [names] if names else []
    try:
        listed = json.loads(names[0])
    except ValueError:
        listed = None
    parts = listed if isinstance(listed, list) else names[0].split(",")
    return [[str(part).strip() for part in parts], names]


def _interpreted(column: Column, dataset: h5py.Dataset) -> Column:
    return rhdf5.interpret(netcdf.interpret(column, dataset), dataset)
