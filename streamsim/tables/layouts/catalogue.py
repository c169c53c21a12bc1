"""Walks a file and lists the tables in it. A writer that marks its groups is one line here."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

import h5py

from streamsim.interface.errors import DataError
from streamsim.interface.options import Selection
from streamsim.tables.columns.derived import padded
from streamsim.tables.columns.lookup import absolute
from streamsim.tables.columns.table import Column, Table, evident_response, unreadable_column
from streamsim.tables.hdf5.attributes import text
from streamsim.tables.hdf5.files import H5PY_ERRORS, FileHandle, one_line
from streamsim.tables.layouts import (
    anndata,
    astropy,
    matlab,
    native,
    netcdf,
    pandas_fixed,
    pandas_table,
    rhdf5,
    vaex,
)
from streamsim.tables.layouts.datasets import (
    grid_column,
    is_vector,
    matrix_table,
    record_table,
    vector_column,
)

# Each has WRITER, claims(group) and table(file, path, group).
_GROUP_LAYOUTS = (native, pandas_table, pandas_fixed, vaex)
_RESPONSE_NAMES = ("y", "Y", "target", "targets", "label", "labels", "response")
_DEEPEST_GROUP = 100
GRID = "one row a grid point"


@dataclass
class Catalogue:
    file: FileHandle
    writer: str = ""
    tables: list[Table] = field(default_factory=list)
    """With those that cannot be read, which carry their problem."""
    vectors: dict[str, Column] = field(default_factory=dict)
    matrices: dict[str, h5py.Dataset] = field(default_factory=dict)
    """Valid while the file is open."""


def list_tables(file: FileHandle, root: h5py.File, selection: Selection) -> Catalogue:
    found = Catalogue(file, "netCDF-4" * netcdf.wrote(root) or "anndata" * anndata.wrote(root))
    _visit(found, "/", root, set())
    if found.writer == "netCDF-4":
        _follow_dimensions(found, root)
    declared = text(root, "response")
    by_group: dict[str, list[Column]] = defaultdict(list)
    for path, column in found.vectors.items():
        by_group[_parent(path)].append(column)
    for table in found.tables:
        table.response = evident_response(table.columns, declared)
    beside = set()
    for path, dataset in found.matrices.items():
        table = _with_response(found, path, dataset, selection, declared)
        rows = table.columns[0].store.rows if table.columns else None
        used = {column.path for column in table.beside}
        taken = {column.name for column in table.columns + table.beside}
        for column in by_group[_parent(path)]:
            if column.store.rows == rows and column.path not in used:
                table.beside.append(_named_by_path(column) if column.name in taken else column)
        beside |= {column.path for column in table.beside}
        found.tables.append(table)
    for path, columns in by_group.items():
        lengths = [column.store.rows for column in columns if column.path not in beside]
        # Stray vectors next to a matrix, such as its coefficients, make no table.
        if lengths and (len(set(lengths)) < len(lengths) or not found.matrices):
            columns = columns + _unreadable_in(found, path)
            response = evident_response(columns, declared)
            found.tables.append(Table(columns, path, "one dataset a column", response=response))
    return found


def other_datasets(found: Catalogue) -> dict[str, list[Column]]:
    """Every vector's and matrix's columns, under names that hold in the whole file."""
    columns = {path: [_named_by_path(column)] for path, column in found.vectors.items()}
    for table in found.tables:
        if table.path in found.matrices or table.layout == "pandas series":
            columns[table.path] = [replace(c, name=f"{table.path}/{c.name}") for c in table.columns]
    return columns


def _visit(found: Catalogue, path: str, node: h5py.HLObject, above: set[h5py.Group]) -> None:
    try:
        if matlab.wrote(node):
            found.writer = "MATLAB"
        if problem := matlab.problem(node, path):
            found.tables.append(Table([], path, matlab.layout(node), problem=problem))
        elif column := anndata.column(found.file, path, node):
            found.vectors[path] = column
        elif isinstance(node, h5py.Dataset):
            add_dataset(found, path, node)
        elif isinstance(node, h5py.Group):
            _visit_group(found, path, node, above)
    except DataError as error:
        found.tables.append(Table([], path, problem=str(error)))
    except (*H5PY_ERRORS, IndexError) as error:
        found.tables.append(Table([], path, problem=f"cannot read {path}: {one_line(error)}"))


def _visit_group(found: Catalogue, path: str, group: h5py.Group, above: set[h5py.Group]) -> None:
    for layout in _GROUP_LAYOUTS:
        if layout.claims(group):
            found.writer = layout.WRITER
            found.tables.append(layout.table(found.file, path, group))
            if layout not in (pandas_table, pandas_fixed):
                return
            # pandas lets one frame's key lie inside another's.
            keys = [k for k in group if k != "meta" and isinstance(group.get(k), h5py.Group)]
            break
    else:
        keys = anndata.keys(group)
    if "PYTABLES_FORMAT_VERSION" in group.attrs:
        found.writer = found.writer or "PyTables"
    if group in above or len(above) > _DEEPEST_GROUP:  # links can form a loop
        return
    for key in keys:
        if not isinstance(key, str) or key.startswith("_i_"):  # not UTF-8, or a PyTables index
            continue
        inner = absolute(f"{path}/{key}")
        try:
            node = None if matlab.is_internal(inner) else group[key]
        except H5PY_ERRORS as error:
            found.tables.append(
                Table([], inner, problem=_why_unreachable(group, key, inner, error))
            )
            continue
        if node is not None:
            _visit(found, inner, node, above | {group})


def _why_unreachable(group: h5py.Group, key: str, path: str, error: Exception) -> str:
    link = group.get(key, getlink=True)
    if isinstance(link, h5py.ExternalLink):
        return f"{path} links to {link.path} in {link.filename}, which is missing or unreadable"
    if isinstance(link, h5py.SoftLink):
        return f"{path} links to {link.path}, which is missing"
    return f"{path} is corrupt: {one_line(error)}"


def add_dataset(found: Catalogue, path: str, dataset: h5py.Dataset) -> None:
    if not dataset.shape or netcdf.is_bare_dimension(dataset) or path.endswith(astropy.META):
        return
    if rhdf5.wrote(dataset):
        found.writer = "R (rhdf5)"
    if dataset.dtype.names and dataset.ndim == 1:
        found.tables.append(record_table(found.file, path, dataset))
    elif dataset.ndim > 2 or dataset.dtype.names:
        most = 1 if dataset.dtype.names else 2
        raise DataError(f"{path} has {dataset.ndim} dimensions, where a table has at most {most}")
    elif netcdf.is_text(dataset):
        found.vectors[path] = netcdf.text_column(found.file, path, dataset)
    elif is_vector(dataset) and not (dataset.ndim == 2 and path.endswith("/X")):
        found.vectors[path] = vector_column(found.file, path, dataset)
    else:
        found.matrices[path] = dataset


def _follow_dimensions(found: Catalogue, root: h5py.File) -> None:
    """Drop cell bounds, pad what is short of its dimension, and list the grids."""
    datasets = {path: root[path] for path in (*found.vectors, *found.matrices)}
    for path, dataset in datasets.items():
        for bounds in filter(None, (text(dataset, "bounds"), text(dataset, "climatology"))):
            found.matrices.pop(absolute(f"{_parent(path)}/{bounds}"), None)
    axes = {path: netcdf.dimensions(dataset) for path, dataset in datasets.items()}
    lengths: dict[h5py.Dataset, int] = {}
    grids = defaultdict(list)
    for path, own in axes.items():
        for axis, length in zip(own, datasets[path].shape, strict=False):
            lengths[axis] = max(lengths.get(axis, 0), length)
        if own and path in found.matrices and datasets[path].size:
            grids[own].append(grid_column(found.file, path, datasets[path]))
    for path, column in found.vectors.items():
        if axes[path] and column.store.rows == len(datasets[path]):
            written = netcdf.written_rows(datasets[path])
            found.vectors[path] = padded(column, written, lengths[axes[path][0]])
    for own, columns in grids.items():
        if len(columns) > 1:
            path = f"{own[0].name}+{own[1].name.rpartition('/')[2]}"
            found.tables.append(Table(columns, path, GRID))


def _with_response(
    found: Catalogue, path: str, dataset: h5py.Dataset, selection: Selection, declared: str
) -> Table:
    own = _response_vector(found, path, declared)
    places = (absolute(f"{home}/{selection.y}") for home in (_parent(path), ""))
    guide = next(filter(None, map(found.vectors.get, places)), own)
    rows = guide.store.rows if guide else None
    table = matrix_table(found.file, path, dataset, selection.rows_axis, rows)
    if own is None:
        table.response = evident_response(table.columns, declared)
        return table
    taken = {column.name for column in table.columns}
    name = next(name for name in (declared, own.name, own.path) if name and name not in taken)
    table.response = replace(own, name=name)
    table.beside.append(table.response)
    return table


def _response_vector(found: Catalogue, path: str, declared: str) -> Column | None:
    """y for X and y_train for X_train; for a file's only matrix, its only vector of such a name."""
    home, _, name = path.rpartition("/")
    if match := re.fullmatch(r"[Xx]([_\W].*|\d*|train|test)", name):
        for letter in "yY":
            if partner := found.vectors.get(f"{home}/{letter}{match[1]}"):
                return partner
    if len(found.matrices) > 1:
        return None
    named = [c for c in found.vectors.values() if c.name == declared]
    named = named or [c for c in found.vectors.values() if c.name in _RESPONSE_NAMES]
    return named[0] if len(named) == 1 else None


def _unreadable_in(found: Catalogue, group: str) -> list[Column]:
    """A broken link among a group's columns must not just vanish from the model."""
    broken = (t for t in found.tables if t.problem and t.path != "/" and _parent(t.path) == group)
    return [
        unreadable_column(t.path.rpartition("/")[2], f"is unusable: {t.problem}") for t in broken
    ]


def _named_by_path(column: Column) -> Column:
    return replace(column, name=column.path or column.name)


def _parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"
