"""MATLAB v7.3: matrices are stored transposed, and objects cannot be read."""

import h5py

from streamsim.tables.hdf5.attributes import text

TABLE = "MATLAB table"
_NUMERIC = ("double", "single", "logical", "int", "uint")


def wrote(node: h5py.HLObject) -> bool:
    return "MATLAB_class" in node.attrs


def is_internal(path: str) -> bool:
    return path in ("/#refs#", "/#subsystem#")


def layout(node: h5py.HLObject) -> str:
    return f"MATLAB {text(node, 'MATLAB_class')}"


def problem(node: h5py.HLObject, path: str) -> str:
    """Why a variable is no table, though its dataset may look like numbers."""
    kind = text(node, "MATLAB_class")
    if "MATLAB_sparse" in node.attrs:
        return f"{path} is a sparse matrix. In MATLAB, save full(…) of it"
    if not kind or isinstance(node, h5py.Group):
        return ""
    if "MATLAB_empty" in node.attrs:
        return f"{path} is empty"
    if node.dtype.names:
        return f"{path} holds complex numbers"
    if kind.startswith(_NUMERIC) and "MATLAB_object_decode" not in node.attrs:
        return ""
    how = " (table2array makes one)" * (kind == "table")
    return f"{path} is a MATLAB {kind} object. In MATLAB, save a numeric matrix instead{how}"
