"""Words among numbers: a stray one must not quietly turn a predictor into text."""

import numpy as np

from streamsim.interface.errors import StreamsimError, printable
from streamsim.numerics.arrays import Ints
from streamsim.tables.text import spellings
from streamsim.tables.text.arrow import Array, is_true, is_valid, pc

_FEW_WORDS = 3


class Words:
    """Tells a column of text from a column of numbers that holds a few words."""

    def __init__(self, name: str, counting: bool) -> None:
        self.counting = counting
        self.numbers = 0
        self._name = printable(name)
        self._words = 0
        self._distinct: set[str] = set()
        self._first = self._place = ""
        self._looks_numeric = False

    def count(self, cells: Array, decimal: str | None, source: str, lines: Ints) -> None:
        if not self.counting:
            return
        coded = cells.dictionary_encode()
        labels = coded.dictionary
        numeric = pc.match_substring_regex(
            spellings.plain_numbers(labels, decimal), spellings.NUMBER
        )
        is_word = is_valid(cells)
        if numeric.true_count:
            is_word = is_word & ~is_true(numeric.take(coded.indices))
        words = int(np.count_nonzero(is_word))
        self._words += words
        self.numbers += len(cells) - cells.null_count - words
        if not words:
            return
        distinct = labels.filter(pc.invert(numeric))
        self._distinct.update(distinct[: _FEW_WORDS + 1].to_pylist())
        if not self._place:
            first = int(is_word.argmax())
            self._first = printable(cells[first].as_py()[:60])
            self._place = f'{source}, line {lines[first]}: column "{self._name}"'
            self._looks_numeric = _all_match(distinct, spellings.LOOKALIKE)
            if _all_match(distinct, spellings.OTHER_MARK):
                raise StreamsimError(
                    f'{self._place} has "{self._first}", whose decimal mark is in doubt. '
                    f"Give --decimal . or --decimal , or, if it is no number, {self._as_text}"
                )
        if len(self._distinct) > _FEW_WORDS and not self.numbers:
            self.counting = False

    def refuse_strays(self, even_many: bool = False) -> None:
        are_stray = self.numbers >= self._words and len(self._distinct) <= _FEW_WORDS
        if self._words and self.numbers and (are_stray or even_many):
            raise StreamsimError(
                f'{self._place} holds numbers, but also "{self._first}". If that stands for a '
                f"missing value, give --missing '{self._first}'; if the column is text, "
                f"{self._as_text}"
            )

    def note(self) -> str | None:
        """Why a column that looks like numbers or dates is text."""
        if self._looks_numeric or 0 < self._words < 10 * self.numbers:
            return f'{self._place} is stored as text, because of values such as "{self._first}".'
        if self.numbers and not self._words:
            return f'Column "{self._name}" is stored as text, so that its codes keep every digit.'
        return None

    @property
    def _as_text(self) -> str:
        return f"give --text '{self._name}'"


def _all_match(cells: Array, pattern: str) -> bool:
    return bool(pc.match_substring_regex(cells, pattern).false_count == 0)
