"""From what the user typed to a table's columns."""

import re
from collections import defaultdict

from streamsim.interface.errors import DataError, suggestion
from streamsim.tables.columns.table import Column, Table, listing


def absolute(path: str) -> str:
    return "/" + "/".join(step for step in path.split("/") if step not in ("", "."))


class Lookup:
    """Tries a column's name, a dataset's path, a number, then a name in any case or padding."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._every = table.columns + table.beside
        self._by_name: dict[str, list[Column]] = defaultdict(list)
        for column in self._every:
            self._by_name[column.name].append(column)

    def named(self, name: str) -> Column | None:
        """The column of a name that a model recorded, which is never a column's number."""
        found = self._by_name.get(name) or self._in_other_dataset(name) or self._loosely(name)
        return _single(name, found) if found else None

    def matches(self, typed: str) -> list[Column]:
        """Several columns if `typed` is the path of a matrix; none if it means nothing."""
        if typed in self._by_name:
            return [_single(typed, self._by_name[typed])]
        found = self._at_path(typed) or self._numbered(typed)
        if found:
            return found
        column = self.named(typed)
        return [column] if column else []

    def several(self, typed: str) -> list[Column]:
        found = self.matches(typed)
        if not found:
            raise self.unknown(typed)
        return found

    def one(self, typed: str) -> Column:
        found = self.several(typed)
        if len(found) > 1:
            raise DataError(f'"{typed}" has {len(found):,} columns, where one is needed')
        return found[0]

    def response(self, typed: str) -> Column:
        """As a response, `y` is the dataset /y even if a column of /X has that name too."""
        own = self.table.response
        return own if own and self._at_path(typed) == [own] else self.one(typed)

    def unknown(self, typed: str) -> DataError:
        width = len(self.table.columns)
        if re.fullmatch(r"-?[0-9]+", typed) and not self.table.numbered:
            return DataError(
                f"its columns go by name, not by number. They are {listing(self._by_name)}"
            )
        if re.fullmatch(r"-?[0-9]+", typed):
            return DataError(f"no column {typed}: the columns are numbered from 0 to {width - 1}")
        names = list(self._by_name)
        hint = suggestion(typed, [*names, *self.table.elsewhere])
        noun = "dataset" if typed.startswith("/") else "column"
        return DataError(f'no {noun} "{typed}".{hint or f" The columns are {listing(names)}"}')

    def _at_path(self, typed: str) -> list[Column]:
        table = self.table
        if not table.path:
            return []
        homes = ["", table.path, table.path.rpartition("/")[0]]
        for home in homes[:1] if typed.startswith("/") else reversed(homes):
            path = absolute(f"{home}/{typed}")
            if path == table.path:
                return table.columns
            own = [column for column in self._every if column.path == path]
            if own or path in table.elsewhere:
                return own or table.elsewhere[path]
        return []

    def _numbered(self, typed: str) -> list[Column]:
        columns = self.table.columns if self.table.numbered else []
        if re.fullmatch(r"-?[0-9]{1,9}", typed) and -len(columns) <= int(typed) < len(columns):
            return [columns[int(typed)]]
        return []

    def _in_other_dataset(self, name: str) -> list[Column]:
        if not name.startswith("/"):
            return []
        others = self.table.elsewhere.values()
        return [column for columns in others for column in columns if column.name == name]

    def _loosely(self, typed: str) -> list[Column]:
        folded = typed.strip().casefold()
        return [column for column in self._every if column.name.strip().casefold() == folded]


def _single(typed: str, found: list[Column]) -> Column:
    if len(found) > 1:
        names = listing(f'"{column.name}"' for column in found)
        raise DataError(f'"{typed}" could be any of {len(found)} columns: {names}')
    return found[0]
