"""netCDF's conventions: masked and packed values, flags, times and dimensions."""

from dataclasses import dataclass, replace

import h5py
import numpy as np

from streamsim.tables.columns.cells import Cells, Coding
from streamsim.tables.columns.table import Column
from streamsim.tables.hdf5.attributes import numbers, text

_PACKING = {"_FillValue", "missing_value", "valid_min", "valid_max", "valid_range"}
_PACKING |= {"scale_factor", "add_offset", "_Unsigned"}
# What netCDF stores where nothing was written, if a variable names no fill value of its own.
_DEFAULT_FILLS = {
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.9692099683868690e36,
    "f8": 9.9692099683868690e36,
}


@dataclass(frozen=True)
class Packing:
    """The marks and bounds apply to the stored values, before they are scaled."""

    dtype: np.dtype
    marks: tuple[np.generic, ...]
    least: np.ndarray
    most: np.ndarray
    scale: float
    offset: float

    def __call__(self, stored: np.ndarray) -> Cells:
        values = stored.astype(self.dtype, copy=False)
        missing = np.zeros(len(values), bool)
        for compare, limits in (
            (np.equal, self.marks),
            (np.less, self.least),
            (np.greater, self.most),
        ):
            for limit in limits:
                missing |= compare(values, limit)
        if (self.scale, self.offset) != (1, 0):
            values = values.astype(np.float64) * self.scale + self.offset
        return Cells(values, missing)


def wrote(file: h5py.File) -> bool:
    return "_NCProperties" in file.attrs or "_nc3_strict" in file.attrs


def is_bare_dimension(dataset: h5py.Dataset) -> bool:
    return text(dataset, "NAME").startswith("This is a netCDF dimension but not")


def interpret(column: Column, dataset: h5py.Dataset) -> Column:
    if column.kind != "number":
        return column
    flags, meanings = numbers(dataset, "flag_values"), text(dataset, "flag_meanings").split()
    if len(flags) and len(flags) == len(meanings):
        coding = Coding.of(dict(zip(meanings, flags.tolist(), strict=True)))
        return replace(column, kind="category", decode=coding)
    if " since " in text(dataset, "units"):
        column = replace(column, kind="time")
    elif text(dataset, "CLASS") == "DIMENSION_SCALE":
        column = replace(column, note="a coordinate; name it in -x to use it")
    packing = _packing(dataset)
    return replace(column, decode=packing) if packing else column


def _packing(dataset: h5py.Dataset) -> Packing | None:
    stored = dataset.dtype
    default_fill = _DEFAULT_FILLS.get(stored.str[1:]) if "DIMENSION_LIST" in dataset.attrs else None
    if default_fill is None and _PACKING.isdisjoint(dataset.attrs):
        return None
    unsigned = stored.kind == "i" and text(dataset, "_Unsigned").lower() == "true"
    dtype = np.dtype(f"u{stored.itemsize}") if unsigned else stored

    def limits(name: str) -> np.ndarray:
        values = numbers(dataset, name)
        with np.errstate(over="ignore"):
            same_kind = values.dtype.kind == stored.kind
            return values.astype(dtype) if same_kind and (unsigned or dtype.kind == "f") else values

    marks = [*limits("_FillValue"), *limits("missing_value")]
    if default_fill is not None and "_FillValue" not in dataset.attrs:
        marks.append(np.array(default_fill, stored).astype(dtype)[()])
    bounds = limits("valid_range")
    least, most = (
        np.split(bounds, 2) if len(bounds) == 2 else map(limits, ("valid_min", "valid_max"))
    )
    scale, offset = (
        [*numbers(dataset, "scale_factor"), 1][0],
        [*numbers(dataset, "add_offset"), 0][0],
    )
    return Packing(dtype, tuple(marks), least, most, float(scale), float(offset))
