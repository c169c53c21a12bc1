"""The entry point: commands, exit codes, and errors as one line."""

import gc
import os
import signal
import sys
from typing import Annotated

import typer

import streamsim
from streamsim.interface.errors import StreamsimError, printable

from . import fitting, tables, using

BAD_INPUT, INTERRUPTED = 1, 130

app = typer.Typer(
    help="Fit regression models to HDF5 tables too big for memory.\n\nTry: streamsim demo",
    no_args_is_help=True,
    rich_markup_mode=None,  # Rich takes longer to import than a small fit takes to run
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    fitting.demo,
    fitting.fit,
    using.predict,
    using.plot,
    fitting.sample,
    fitting.select,
    tables.inspect,
    tables.import_,
    tables.simulate,
    fitting.warmup,
):
    app.command(command.__name__.rstrip("_"))(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"streamsim {streamsim.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit code."""
    try:
        return int(app(arguments, prog_name="streamsim", standalone_mode=False) or 0)
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except BrokenPipeError:
        return BAD_INPUT
    except MemoryError:
        return _fail("out of memory; give --memory a budget, or lower --size", BAD_INPUT)
    except (StreamsimError, OSError) as error:
        return _fail(str(error), BAD_INPUT)
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer does not export its usage error
            raise
        if not (sys.argv[1:] if arguments is None else arguments):
            print(error.format_message())
            return 0
        return _fail(error.format_message(), getattr(error, "exit_code", BAD_INPUT))


def _fail(message: str, code: int) -> int:
    print(f"streamsim: {printable(message)}", file=sys.stderr)
    return code


def run() -> None:
    """The installed command. Start-up and exit are most of a small job, so both are trimmed."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our own pool does the threading
    gc.set_threshold(200_000)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so partial outputs are removed
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    code = main()
    try:
        sys.stdout.flush()
    except OSError:
        code = code or BAD_INPUT
    os._exit(code)  # every output is closed by now; unloading LLVM would take another 0.1 s
