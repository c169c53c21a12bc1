"""The options that say how a text table is written, for import, fit - and sample -."""

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from streamsim.interface.errors import StreamsimError

from .parameters import typed

_OPTIONS: dict[str, tuple[Any, str | None, str]] = {
    "delimiter": (str, "CHAR", "What separates the fields: a character, tab or blanks."),
    "decimal": (str, "CHAR", "The decimal mark."),
    "skip_rows": (int, "N", "Lines above the header."),
    "no_header": (bool, None, "No line names the columns; call them column_0, column_1, …"),
    "encoding": (str, "NAME", "The text's encoding, if it is not UTF-8."),
    "text": (list[str], "COLUMN", "A column to keep as text. May be repeated."),
}


def takes_dialect[Command: Callable[..., None]](command: Command) -> Command:
    """Add the options to a command that `takes_options`."""
    signature = inspect.signature(command)
    added = [_parameter(name, *declared) for name, declared in _OPTIONS.items()]
    parameters = [*signature.parameters.values(), *added]
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ |= {parameter.name: parameter.annotation for parameter in added}
    return command


def split_dialect(
    options: dict[str, Any], files: Sequence[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The dialect's options that were given, and the others. Only standard input has a dialect."""
    others = typed(options)
    dialect = {name: others.pop(name) for name in _OPTIONS if name in others}
    for name in dialect if list(files) != ["-"] else ():
        raise StreamsimError(
            f"{_flag(name)} describes text on standard input, so it needs - as the only file. "
            "For a text file, give it to import"
        )
    return dialect, others


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _parameter(name: str, kind: Any, metavar: str | None, help: str) -> inspect.Parameter:
    option = typer.Option(_flag(name), metavar=metavar, help=help, show_default=False)
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, option],
    )
