"""anndata: a frame's categories and nullable columns are groups, and X is named by var."""

from dataclasses import replace

import h5py

from streamsim.interface.errors import DataError
from streamsim.tables.columns.cells import label_of
from streamsim.tables.columns.derived import masked
from streamsim.tables.columns.table import Column, typed_column
from streamsim.tables.hdf5.attributes import attribute, text, texts
from streamsim.tables.hdf5.files import FileHandle
from streamsim.tables.hdf5.store import DatasetStore


def wrote(file: h5py.File) -> bool:
    return text(file, "encoding-type") == "anndata"


def keys(group: h5py.Group) -> list[str]:
    """A frame's columns in their order. Any other group's members."""
    if text(group, "encoding-type") != "dataframe":
        return list(group)
    return list(dict.fromkeys([*texts(group, "column-order"), *group]))


def column(file: FileHandle, path: str, node: h5py.HLObject) -> Column | None:
    """The column that this group or dataset encodes, unless it is a plain one."""

    def plain(dataset: h5py.Dataset, at: str) -> Column:
        store = DatasetStore(file, at, dataset)
        return typed_column(path.rpartition("/")[2], store, dataset.dtype, path=path)

    def category(codes: Column, levels: h5py.Dataset) -> Column:
        decode = plain(levels, levels.name).all_cells().take
        return replace(codes, kind="category", decode=decode)

    if isinstance(node, h5py.Dataset):
        levels = attribute(node, "categories") if "categories" in node.attrs else None
        is_coded = isinstance(levels, h5py.Reference)  # as before anndata 0.8
        return category(plain(node, path), node.file[levels]) if is_coded else None
    encoding = text(node, "encoding-type")
    if encoding == "categorical":
        return category(plain(node["codes"], f"{path}/codes"), node["categories"])
    if encoding.startswith("nullable-"):
        mask = DatasetStore(file, f"{path}/mask", node["mask"])
        return masked(plain(node["values"], f"{path}/values"), mask)
    if encoding in ("csr_matrix", "csc_matrix"):
        raise DataError(
            f"{path} is a sparse matrix. Write the columns that you need as a dense one"
        )
    return None


def column_names(matrix: h5py.Dataset) -> list[str]:
    """Those of X and its layers."""
    is_layer = matrix.name == "/X" or (matrix.name or "").startswith("/layers/")
    if not (is_layer and "encoding-type" in matrix.attrs and "var" in matrix.file):
        return []
    index = matrix.file["var"].get(text(matrix.file["var"], "_index") or "_index")
    index = index.get("values") if isinstance(index, h5py.Group) else index
    return [] if index is None else list(map(label_of, index[:]))
