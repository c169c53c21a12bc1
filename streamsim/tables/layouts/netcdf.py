"""netCDF-4 files: what their variables' attributes and dimensions mean for a table."""

import contextlib
from dataclasses import replace
from functools import partial

import h5py
import numpy as np

from streamsim.tables.columns import cf
from streamsim.tables.columns.cells import Cells, text_cells
from streamsim.tables.columns.table import Column
from streamsim.tables.hdf5.attributes import attribute, text
from streamsim.tables.hdf5.files import H5PY_ERRORS, FileHandle
from streamsim.tables.hdf5.store import DatasetStore

_TAIL_ROWS = 2**18


def wrote(file: h5py.File) -> bool:
    return "_NCProperties" in file.attrs or "_nc3_strict" in file.attrs


def is_bare_dimension(dataset: h5py.Dataset) -> bool:
    return text(dataset, "NAME").startswith("This is a netCDF dimension but not")


def dimensions(dataset: h5py.Dataset) -> tuple[h5py.Dataset, ...]:
    """The dataset that stands for each axis, if all have one."""
    if dataset.ndim == 1 and dataset.is_scale:
        return (dataset,)
    try:
        return tuple(axis[0] for axis in dataset.dims) if "DIMENSION_LIST" in dataset.attrs else ()
    except (*H5PY_ERRORS, IndexError):
        return ()


def written_rows(vector: h5py.Dataset) -> int:
    """The length, less the run of default fills that ends a variable of bytes."""
    end = len(vector)
    if vector.dtype.itemsize > 1 or "_FillValue" in vector.attrs or not _is_filled(vector):
        return end
    with contextlib.suppress(*H5PY_ERRORS):  # reported if the variable is used
        while end:
            start = max(end - _TAIL_ROWS, 0)
            written = np.flatnonzero(vector[start:end] != vector.fillvalue)
            if len(written):
                return start + int(written[-1]) + 1
            end = start
    return end


def _is_filled(dataset: h5py.Dataset) -> bool:
    default = cf.DEFAULT_FILLS.get(dataset.dtype.str[1:])
    return default is not None and bool(dataset.fillvalue == default)


def is_text(dataset: h5py.Dataset) -> bool:
    """A char variable, whose second axis counts characters."""
    return dataset.dtype == "S1" and dataset.ndim == 2 and "DIMENSION_LIST" in dataset.attrs


def text_column(file: FileHandle, path: str, dataset: h5py.Dataset) -> Column:
    decode = partial(_character_cells, text(dataset, "_Encoding"))
    store = DatasetStore(file, path, dataset)
    return Column(path.rpartition("/")[2], "text", store, decode=decode, path=path)


def _character_cells(encoding: str, characters: np.ndarray) -> Cells:
    return text_cells(cf.joined_characters(characters), "", encoding)


def interpret(column: Column, dataset: h5py.Dataset) -> Column:
    names, dtype = set(dataset.attrs), dataset.dtype
    if column.kind == "text" and "_FillValue" in names:
        return replace(column, decode=partial(text_cells, absent=text(dataset, "_FillValue")))
    is_coordinate = "CLASS" in names and text(dataset, "CLASS") == "DIMENSION_SCALE"
    is_variable = is_coordinate or "DIMENSION_LIST" in names
    # A byte has no value to spare, so its default fill may be data.
    has_default_fill = (
        is_variable and dtype.itemsize > 1 and (_is_filled(dataset) or wrote(dataset.file))
    )
    attributes = {name: attribute(dataset, name) for name in names & cf.ATTRIBUTES}
    if attributes or has_default_fill:
        enum = h5py.check_enum_dtype(dtype)
        column = cf.interpret(column, dtype, attributes, enum, has_default_fill and not enum)
    is_spare = is_coordinate and column.kind == "number"
    return replace(column, note=cf.COORDINATE_NOTE) if is_spare else column
