"""The one exception that bad input raises, and the wording its messages share."""

import contextlib
import difflib
import importlib
from collections.abc import Iterable, Iterator
from types import ModuleType


class StreamsimError(ValueError):
    """Bad input. The message is one line that names the file, the cause and what to do."""


class DataError(StreamsimError):
    """Raised by the layers that know no file; `naming` puts the file's name in front."""


@contextlib.contextmanager
def naming(source: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise StreamsimError(f"{source}: {error}") from None


def suggestion(typed: str, known: Iterable[str]) -> str:
    """' Did you mean "…"?' for the nearest known name, or nothing."""
    by_folded = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(typed.casefold(), by_folded, n=1)
    return f' Did you mean "{by_folded[nearest[0]]}"?' if nearest else ""


def printable(text: str) -> str:
    """Users' text with control characters spelled out, so that a terminal only shows it."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise StreamsimError(
            f"this needs {module.partition('.')[0]}. "
            f'In the streamsim checkout, run: pip install ".[{extra}]"'
        ) from error
