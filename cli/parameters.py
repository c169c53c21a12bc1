"""Command-line options, generated from their one declaration in `streamsim.interface.options`."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import Field, fields
from typing import Annotated, Any

import typer

from streamsim.interface.options import Method, Resources, Selection

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...", help="HDF5 files that together hold one table.", show_default=False
    ),
]
Force = Annotated[
    bool, typer.Option("--force", help="Replace a file that is not an earlier output of this kind.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]


def takes_options[Command: Callable[..., None]](
    only: Collection[str] = (), without: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Give a command's `**options` the declared options. One that is not typed arrives as None."""

    def decorate(command: Command) -> Command:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        declared = [f for group in (Selection, Method, Resources) for f in fields(group)]
        added = [
            _parameter(f)
            for f in declared
            if f.name in (only or [f.name]) and f.name not in without
        ]
        own = [p.replace(kind=p.KEYWORD_ONLY) for p in own]
        command.__signature__ = inspect.Signature(own[:1] + added + own[1:])  # type: ignore[attr-defined]
        command.__annotations__ |= {parameter.name: parameter.annotation for parameter in added}
        return command

    return decorate


def typed(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given; repeats of a comma-separated one add up."""
    commas = {f.name for f in fields(Selection) if f.metadata.get("many") == "commas"}
    return {
        name: ",".join(value) if name in commas else value
        for name, value in options.items()
        if value is not None and value != []
    }


def _parameter(declared: Field[Any]) -> inspect.Parameter:
    rules, name = declared.metadata, declared.name.rstrip("_").replace("_", "-")
    flags = [f"--{name}", *([rules["flag"]] if "flag" in rules else [])]
    help, kind = rules["help"], list[str] if "many" in rules else rules["kind"]
    if "choices" in rules:
        help += f" One of: {', '.join(rules['choices'])}."
    if declared.default is True:
        flags, help = [f"--{name}/--no-{name}"], help + " Default: on."
    elif declared.default:
        help += f" Default: {declared.default}."
    metavar = rules["metavar"] or ("NAME" if "choices" in rules else None)
    option = typer.Option(*flags, help=help, metavar=metavar, show_default=False)
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        declared.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
