"""A Dask array or data frame as a source whose rows stay on the cluster."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamsim.design.levels import LabelCounts, check_level_count, parse_references, with_levels
from streamsim.design.parts import assign_roles
from streamsim.design.schema import Schema
from streamsim.interface.errors import DataError, StreamsimError, import_extra, naming
from streamsim.interface.options import Selection
from streamsim.interface.progress import silent
from streamsim.numerics.arrays import Ints
from streamsim.sources.census import take_census
from streamsim.sources.source import Source, open_source
from streamsim.tables.columns.lookup import Lookup
from streamsim.tables.inputs import open_tables, role_columns

_NAME = "the Dask collection"


def is_collection(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


class Collection(Source):
    """Workers read it through `part`; this process never does."""

    def __init__(
        self, data: Any, selection: Selection, arrays: Mapping[str, Any], client: Any
    ) -> None:
        if client is None or selection.rows or not all(map(is_collection, arrays.values())):
            raise StreamsimError(
                f"{_NAME} needs client=, takes no rows=, and takes y as a column or as a collection"
            )
        self._delayed, self._client, self._selection = (
            import_extra("dask", "dask").delayed,
            client,
            selection,
        )
        self._partitions = _partitions(data, arrays)
        surveys = self._gather(
            [self._delayed(_survey)(*part, vars(selection)) for part in self._partitions]
        )
        self._edges = np.cumsum([0, *(rows for rows, *_ in surveys)])
        _, schema, references, self.left_out, _ = surveys[0]
        counts: LabelCounts = defaultdict(Counter)
        with naming(_NAME):
            for *_, found in surveys:
                for name, labels in found.items():
                    counts[name].update(labels)
                    check_level_count(name, counts[name], name == schema.response)
            if not self._edges[-1]:
                raise DataError("there are no rows")
            self.schema = with_levels(schema, counts, references)
        self.name, self.start, self.stop = _NAME, 0, int(self._edges[-1])
        self.paths, self.chunk_rows, self.has_response = (), 1, True

    def part(self, rows: range) -> Any:
        """A delayed source of these rows. They are cut out where their partitions lie."""
        pieces = [
            self._delayed(_cut)(*partition, max(rows.start - start, 0), rows.stop - start)
            for partition, start, stop in zip(
                self._partitions, self._edges, self._edges[1:], strict=False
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
        pieces = self._gather(
            [
                self.part(range(start, stop)).kept(group)
                for group, start, stop in zip(groups, self._edges, self._edges[1:], strict=False)
                if len(group)
            ]
        )
        return {
            name: np.concatenate([piece[name] for piece in pieces])[np.argsort(order)]
            for name in pieces[0]
        }

    def reader_bytes(self, block_rows: int) -> int:
        return 0

    def check_unchanged(self) -> None:
        """There is no file to watch."""

    def close(self) -> None:
        """Nothing is open here."""

    def _opener(self, first_row: int) -> Any:
        selection, schema = self._selection, self.schema

        def open_part(*pieces: tuple[Any, dict[str, Any]]) -> Source:
            tables, roles = zip(*pieces, strict=True)
            arrays = {role: np.concatenate([piece[role] for piece in roles]) for role in roles[0]}
            return open_source(
                list(tables), selection, arrays=arrays, schema=schema, first_row=first_row
            )

        return open_part

    def _gather(self, tasks: list[Any]) -> list[Any]:
        return list(self._client.gather(self._client.compute(tasks)))


def _partitions(data: Any, arrays: Mapping[str, Any]) -> list[tuple[Any, dict[str, Any]]]:
    """Each partition's table and role arrays, delayed."""
    if hasattr(data, "chunks"):
        data = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
        for role, values in arrays.items():
            if not hasattr(values, "chunks") or values.shape != data.shape[:1]:
                raise StreamsimError(
                    f"{_NAME}: {role} must be a Dask array with a value for each row"
                )
        arrays = {role: values.rechunk(data.chunks[:1]) for role, values in arrays.items()}
    tables, *roles = (
        list(getattr(d := c.to_delayed(), "flat", d)) for c in (data, *arrays.values())
    )
    if any(len(role) != len(tables) for role in roles):
        raise StreamsimError(f"{_NAME}: y must be partitioned as the table is")
    return [
        (table, dict(zip(arrays, own, strict=True)))
        for table, *own in zip(tables, *roles, strict=True)
    ]


def _survey(
    data: Any, arrays: dict[str, Any], options: dict[str, Any]
) -> tuple[int, Schema, Any, dict[str, str], LabelCounts]:
    selection = Selection(**options)
    ((_, table),) = open_tables(data, selection)
    with naming(_NAME):
        (part,), schema = assign_roles(
            [(_NAME, table)], selection, role_columns(arrays, table), "required", None
        )
        references = parse_references(selection.reference, Lookup(table), schema)
        return (
            len(part.rows),
            schema,
            references,
            part.roles.left_out,
            take_census([part], schema, part.rows, silent),
        )


def _cut(data: Any, arrays: dict[str, Any], start: int, stop: int) -> tuple[Any, dict[str, Any]]:
    def rows(values: Any) -> Any:
        return getattr(values, "iloc", values)[start:stop]

    return rows(data), {role: rows(values) for role, values in arrays.items()}
