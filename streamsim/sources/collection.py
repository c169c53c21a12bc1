"""A Dask array or data frame as a source whose rows stay on the cluster."""

import sys
from collections.abc import Mapping
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from streamsim.design.levels import Census
from streamsim.interface.errors import DataError, StreamsimError, import_extra, naming
from streamsim.interface.options import Selection
from streamsim.numerics.arrays import Ints
from streamsim.sources.census import take_census, with_spellings
from streamsim.sources.placement import Placement, place
from streamsim.sources.source import LocalSource, Source, open_source
from streamsim.tables.columns.fingerprints import digest, fingerprints
from streamsim.tables.inputs import open_table

_NAME = "the Dask collection"


class _Partition(NamedTuple):
    table: Any
    arrays: dict[str, Any]


class _Survey(NamedTuple):
    rows: int
    digest: bytes
    census: Census


def is_collection(data: Any) -> bool:
    return hasattr(data, "__dask_graph__") and type(data).__module__.startswith("dask")


class Collection(Source):
    """Workers read it through `part`; this process never does.

    Each pass computes the partitions again, and a shuffle or a query may then order their rows
    differently. The workers keep a fingerprint of each row, to restore the first order.
    """

    def __init__(
        self,
        data: Any,
        selection: Selection,
        arrays: Mapping[str, Any],
        client: Any,
        has_classes: bool = False,
    ) -> None:
        if client is None or selection.rows or not all(map(is_collection, arrays.values())):
            raise StreamsimError(
                f"{_NAME} needs client=, takes no rows=, and takes y as a column or as a collection"
            )
        self._delayed = delayed = import_extra("dask", "dask").delayed
        self._client, self._selection, options = client, selection, vars(selection)
        options = options | {"has_classes": has_classes}
        partitions = _partitions(data, arrays)
        both = [delayed(_survey, nout=2)(*partition, options) for partition in partitions]
        futures = client.compute([half for pair in both for half in pair])
        found = zip(partitions, client.gather(futures[::2]), futures[1::2], strict=True)
        surveys, self._partitions = [], []
        for partition, survey, order in found:
            if survey is not None:
                surveys.append(survey)
                self._partitions.append(
                    delayed(_in_order)(*partition, options, order, survey.digest)
                )
        with naming(_NAME):
            if not surveys:
                raise DataError("there are no rows")
            census = reduce(Census.merged, (survey.census for survey in surveys))
            self._edges = np.cumsum([0, *(survey.rows for survey in surveys)])
            super().__init__(_NAME, range(self._edges[-1]), census, census.settled())

    def part(self, rows: range) -> Any:
        """A delayed source of these rows. They are cut out where their partitions lie."""
        pieces = [
            self._delayed(_rows)(partition, slice(max(rows.start - start, 0), rows.stop - start))
            for partition, (start, stop) in zip(
                self._partitions, pairwise(self._edges), strict=True
            )
            if max(start, rows.start) < min(stop, rows.stop)
        ]
        return self._delayed(self._opener(rows.start))(*pieces)

    def kept(self, rows: slice | Ints) -> dict[str, np.ndarray]:
        if not self._selection.keep:
            return {}
        assert not isinstance(rows, slice)
        order = np.argsort(rows)
        groups = np.split(rows[order], np.searchsorted(rows[order], self._edges[1:-1]))
        tasks = [
            self.part(range(start, stop)).kept(group)
            for group, (start, stop) in zip(groups, pairwise(self._edges), strict=True)
            if len(group)
        ]
        pieces = self._client.gather(self._client.compute(tasks))
        return {
            name: np.concatenate([piece[name] for piece in pieces])[np.argsort(order)]
            for name in pieces[0]
        }

    def _opener(self, first_row: int) -> Any:
        selection, schema = self._selection, self.schema

        def open_part(*pieces: _Partition) -> LocalSource:
            tables, roles = zip(*pieces, strict=True)
            arrays = {role: _joined([piece[role] for piece in roles]) for role in roles[0]}
            return open_source(
                list(tables), selection, arrays=arrays, schema=schema, first_row=first_row
            )

        return open_part


def _partitions(data: Any, arrays: Mapping[str, Any]) -> list[_Partition]:
    """Each partition's table and role arrays, delayed."""
    if hasattr(data, "chunks"):
        data = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
        arrays = {role: _chunked_like(data, role, values) for role, values in arrays.items()}
    # Optimized apart, X and y would each get a copy of the steps they share, such as a shuffle.
    tables, *roles = (
        list(getattr(delayed := one.to_delayed(optimize_graph=not arrays), "flat", delayed))
        for one in (data, *arrays.values())
    )
    if any(len(role) != len(tables) for role in roles):
        raise StreamsimError(f"{_NAME}: y must be partitioned as the table is")
    return [
        _Partition(table, dict(zip(arrays, own, strict=True)))
        for table, *own in zip(tables, *roles, strict=True)
    ]


def _chunked_like(data: Any, role: str, values: Any) -> Any:
    """Chunks of unknown sizes are paired as they are, and their lengths compared later."""
    if not hasattr(values, "chunks") or np.isnan([data.shape[0], values.shape[0]]).any():
        return values
    if values.shape not in (data.shape[:1], (data.shape[0], 1)):
        raise StreamsimError(f"{_NAME}: {role} must be a Dask array with a value for each row")
    return values.rechunk({0: data.chunks[0]})


def _placed(data: Any, arrays: dict[str, Any], options: dict[str, Any]) -> Placement:
    options = dict(options)
    has_classes, selection = options.pop("has_classes"), Selection(**options)
    with naming(_NAME):
        tables = [(_NAME, open_table(data, selection))]
        return place(tables, selection, arrays, has_classes=has_classes)


def _survey(
    data: Any, arrays: dict[str, Any], options: dict[str, Any]
) -> tuple[_Survey | None, Any]:
    """What the client needs to know, and the rows' fingerprints. Empty columns show no kinds."""
    if not any(map(len, (data, *arrays.values()))):
        return None, None
    placed = with_spellings(_placed(data, arrays, options), {})
    with naming(_NAME):
        order = fingerprints(placed.parts[0].roles.columns, len(placed.rows))
    return _Survey(len(order), digest(order), take_census(placed)), order


def _in_order(
    data: Any, arrays: dict[str, Any], options: dict[str, Any], first: np.ndarray, expected: bytes
) -> _Partition:
    """The partition with its rows as they were surveyed."""
    partition, now = _Partition(data, arrays), first[:0]
    if len(data):
        (part,) = _placed(data, arrays, options).parts
        now = fingerprints(part.roles.columns, len(part.rows))
    if digest(now) == expected:
        return partition
    # Fingerprints that were lost with a worker have been computed again, perhaps in a new order.
    if digest(first) != expected or not np.array_equal(np.sort(now), np.sort(first)):
        raise StreamsimError(
            f"{_NAME} gives other rows each time it is computed. Call .persist() on it first, "
            "and take X and y from the result"
        )
    places = np.empty(len(first), np.int64)
    places[np.argsort(first)] = np.argsort(now)
    return _rows(partition, places)


def _rows(partition: _Partition, rows: slice | Ints) -> _Partition:
    def cut(values: Any) -> Any:
        return getattr(values, "iloc", values)[rows]

    table, arrays = partition
    return _Partition(cut(table), {role: cut(values) for role, values in arrays.items()})


def _joined(pieces: list[Any]) -> Any:
    """With their masks and types."""
    if hasattr(pieces[0], "iloc"):
        return sys.modules["pandas"].concat(pieces)
    return np.ma.concatenate(pieces)
