"""CSV, TSV and Parquet as Arrow batches of integers, floats, truth values, times and text."""

import contextlib
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from streamsim.interface.errors import DataError, StreamsimError, naming, printable, suggestion
from streamsim.system.atomic import PathLike
from streamsim.tables.text.arrow import Batch, pa
from streamsim.tables.text.delimited import RawBatch, read_delimited
from streamsim.tables.text.dialect import ROW_NAMES, Dialect
from streamsim.tables.text.parquet import read_parquet
from streamsim.tables.text.spellings import EMPTY, MISSING_WORDS
from streamsim.tables.text.streams import PARQUET, STANDARD_INPUT, open_text
from streamsim.tables.text.widening import WideningColumn


class TableReader:
    """Remembers each column's type, so that a second reading has the final types throughout."""

    def __init__(
        self, dialect: Dialect, missing: Sequence[str], text: Collection[str] = ()
    ) -> None:
        self.columns: dict[str, WideningColumn] = {}
        self._dialect, self._text = dialect, text
        self._missing = [str(word).strip() for word in missing]
        self._first_source = ""
        self._unstored: set[str] = set()

    def cells(self, paths: Sequence[PathLike]) -> Iterator[tuple[str, RawBatch]]:
        """Untyped batches, each with the name of its file."""
        found = False
        sources = ["standard input" if path == STANDARD_INPUT else str(path) for path in paths]
        given = [
            name for name, value in vars(self._dialect).items() if value != getattr(Dialect, name)
        ]
        with naming(sources[0]), _reading(self._dialect.encoding):
            if given and all(path != STANDARD_INPUT and _is_parquet(Path(path)) for path in paths):
                raise DataError(f"--{given[0].replace('_', '-')} is for text, not for Parquet")
        for path, source in zip(paths, sources, strict=True):
            with naming(source), _reading(self._dialect.encoding):
                for cells in self._read(str(path)):
                    found = True
                    yield source, cells
        if not found:
            raise StreamsimError(f"{', '.join(sources)}: there are column names but no rows")

    def typed(self, source: str, cells: RawBatch) -> Batch:
        """With the columns in the first file's order, but for empty ones that have no name."""
        names = [name or f"column_{position}" for position, name in enumerate(cells.names)]
        unnamed = {name for name, given in zip(names, cells.names, strict=True) if not given}
        by_name = dict(zip(names, cells.columns, strict=True))
        arrays = {}
        self._unstored |= {
            i["name"] for i in cells.index_columns if isinstance(i, dict) and i["name"]
        }
        with naming(source):
            self._match(names, source)
            for name, column in self.columns.items():
                if cells.lines is None:
                    array = column.from_typed(by_name[name])
                    column.is_index |= name in cells.index_columns
                else:
                    array = column.from_text(by_name[name], cells.decimal, source, cells.lines)
                if column.type != EMPTY or name not in unnamed:
                    arrays[name] = array
        return pa.RecordBatch.from_arrays(list(arrays.values()), names=list(arrays))

    def notes(self) -> list[str]:
        return [note for column in self.columns.values() if (note := column.note())] + [
            f'The index "{printable(str(name))}" is left out, since pandas stored only its range. '
            "To keep it, write the file with index=True."
            for name in sorted(self._unstored - self.columns.keys(), key=str)
        ]

    def _match(self, names: list[str], source: str) -> None:
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise DataError(f'{count} columns are named "{printable(name)}". Rename all but one')
        if not self.columns:
            for name in sorted(set(self._text) - set(names)):
                raise DataError(f'no column "{name}".{printable(suggestion(name, names))}')
            text = {*self._text, ROW_NAMES}
            self.columns = {n: WideningColumn(n, self._missing, n in text) for n in names}
            self._first_source = source
        extra = set(names) - self.columns.keys()
        for name in sorted(self.columns.keys() - set(names)):
            hint = suggestion(name, extra)
            raise DataError(printable(f'no column "{name}", which {self._first_source} has.{hint}'))
        for name in sorted(extra):
            raise DataError(
                printable(f'it has a column "{name}", which {self._first_source} lacks')
            )

    def _read(self, path: str) -> Iterator[RawBatch]:
        if path != STANDARD_INPUT and _is_parquet(Path(path)):
            yield from read_parquet(path)
        else:
            with open_text(path, self._dialect.encoding) as stream:
                yield from read_delimited(stream, self._dialect, (*MISSING_WORDS, *self._missing))


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(PARQUET)) == PARQUET or path.suffix.lower() == ".parquet"


@contextlib.contextmanager
def _reading(encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise DataError(
            f"it is not {encoding} text. Give its --encoding, such as cp1252 or utf-16"
        ) from None
    except (
        OSError,
        EOFError,
        NotImplementedError,
        zlib.error,
        zipfile.BadZipFile,
        pa.ArrowException,
    ) as error:
        cause = getattr(error, "strerror", None) or f"it is cut short or damaged ({error})"
        raise DataError(f"cannot read it: {printable(cause)}") from None
