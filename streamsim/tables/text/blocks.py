"""Text cut into blocks of whole records, so that little is held and nothing waits in pyarrow."""

import re
from collections.abc import Iterator
from typing import TextIO

from streamsim.interface.errors import DataError
from streamsim.system.interrupts import raise_if_interrupted

BLOCK_CHARS = 2**19
_RECORD_CHARS = 2**19
_FOOTER_CHARS = 2**12


def read_lines(stream: TextIO, size: int) -> str:
    """About `size` characters, up to a line's end. Fewer only at the end of the text."""
    raise_if_interrupted()  # before a wait that may never end
    text, rest = stream.read(size), stream.readline(_RECORD_CHARS)
    if len(rest) == _RECORD_CHARS:
        raise DataError("a line is over 512 kB long")
    return text + rest


def read_blocks(start: str, stream: TextIO, delimiters: str) -> Iterator[tuple[str, bool]]:
    """Each block, and whether it is the last, which holds the whole of any footer."""
    while True:
        lines = [start + read_lines(stream, max(0, BLOCK_CHARS - len(start)))]
        is_open, size = _ends_in_quotes(lines[0], delimiters), 0
        while is_open:
            lines.append(line := read_lines(stream, 0))
            size += len(line)
            if not line or size > _RECORD_CHARS:
                raise DataError(_unclosed("".join(lines), delimiters))
            is_open = _ends_in_quotes('"_' + line, delimiters)
        start = read_lines(stream, _FOOTER_CHARS)
        if len(start) < _FOOTER_CHARS and not _ends_in_quotes(start, delimiters):
            yield "".join(lines) + start, True
            return
        yield "".join(lines), False


def _ends_in_quotes(text: str, delimiters: str) -> bool:
    """Read backwards: a lone quote within a field leaves none open, be it a closing one or an inch.

    One at a field's start opens a quote or closes one, and doubled ones change nothing.
    """
    is_open, start = False, len(text)
    while end := text.rfind('"', 0, start) + 1:
        start = end - 1
        while start and text[start - 1] == '"':
            start -= 1
        if (end - start) % 2:
            if start and text[start - 1] not in delimiters + "\r\n":
                break
            is_open = not is_open
    return is_open


def _unclosed(text: str, delimiters: str) -> str:
    *_, opening = re.finditer(rf'(?<![^{re.escape(delimiters)}\r\n])"[^\r\n]{{0,60}}', text)
    return f"the quote that opens {opening[0]!r} is never closed"
