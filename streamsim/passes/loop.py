"""The one loop: read a block, feed it to each reducer, and tally its rows."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from streamsim.interface.errors import DataError
from streamsim.models.model import TOO_LARGE
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import add
from streamsim.passes.plan import Span
from streamsim.sources.source import LocalSource
from streamsim.tables.columns.stores import Rows


class Tally(NamedTuple):
    """What became of the rows that were read."""

    used: int = 0
    dropped: int = 0
    filtered: int = 0
    missing: Counter[str] = Counter()  # noqa: RUF012
    """Missing values by column."""

    @staticmethod
    def from_state(state: dict[str, Any]) -> Tally:
        return Tally(**state)._replace(missing=Counter(state["missing"]))


@dataclass
class Reducer(ABC):
    """Keeps something small of the rows."""

    @abstractmethod
    def absorb(self, block: Block) -> int:
        """Returns how many of the rows were complete."""

    @abstractmethod
    def merge(self, later: Self) -> None: ...

    def fresh(self, rows: range) -> Self:
        """A twin for a task that reads these rows, with only what the constructor takes."""
        return replace(self)

    def blocks(self, span: Span) -> Iterable[Rows]:
        """What to read. A reducer that picks out rows has its pass to itself, and no tally."""
        return span.blocks()


@dataclass
class Pass:
    reducers: Sequence[Reducer]
    names_causes: bool = True
    """Whether to find the columns that made rows incomplete, which reads those blocks again."""
    short: bool = False
    """Whether the reducers take short rows."""
    tally: Tally = field(default_factory=Tally)

    def read(self, source: LocalSource, span: Span) -> Self:
        for rows in self.reducers[0].blocks(span):
            block = source.read(rows, self.short)
            used = min([reducer.absorb(block) for reducer in self.reducers])
            if isinstance(rows, slice):
                dropped = len(block) - block.filtered - used
                causes = source.missing_counts(rows) if dropped and self.names_causes else {}
                self.tally = add(self.tally, Tally(used, dropped, block.filtered, Counter(causes)))
        if self.names_causes and self.tally.missing.total() < self.tally.dropped:
            raise DataError(TOO_LARGE)  # the others overflowed
        return self

    def fresh(self, rows: range) -> Pass:
        return Pass([one.fresh(rows) for one in self.reducers], self.names_causes, self.short)

    def merge(self, later: Pass) -> Self:
        for ours, theirs in zip(self.reducers, later.reducers, strict=True):
            ours.merge(theirs)
        self.tally = add(self.tally, later.tally)
        return self
