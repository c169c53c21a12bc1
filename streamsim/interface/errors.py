"""The one exception that bad input raises, and the wording its messages share."""

import contextlib
import difflib
import errno
import importlib
import re
from collections.abc import Iterable, Iterator
from types import ModuleType

# The loader, Python's threads and HDF5 have no other way to say so than in words.
_NO_MEMORY = re.compile(
    "failed to map segment|cannot map zero-fill|cannot allocate memory|can't start new thread"
    "|failed to launch worker thread|bad_alloc|memory allocation failed|out of memory",
    re.IGNORECASE,
)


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


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether that is behind the error, whatever a library or one of our layers made of it."""
    while error is not None:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            return True
        # A ValueError, as ours are, may quote a user's text.
        if not isinstance(error, ValueError | LookupError) and _NO_MEMORY.search(str(error)):
            return True
        error = error.__cause__ or error.__context__
    return False


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        if is_out_of_memory(error):
            raise MemoryError(f"there is no memory to load {module}") from error
        package = module.partition(".")[0]
        cause = "" if isinstance(error, ModuleNotFoundError) else f", which fails to load ({error})"
        raise StreamsimError(
            f'this needs {package}{cause}. In the streamsim checkout, run: pip install ".[{extra}]"'
        ) from error
