"""The entry point: commands, exit codes, and errors as one line."""

import contextlib
import gc
import os
import signal
import sys
import warnings
from typing import Annotated

import typer

import streamsim
from streamsim.interface.errors import StreamsimError, is_out_of_memory, printable
from streamsim.system.interrupts import kept_interrupts
from streamsim.system.limits import spare_addresses

from . import fitting, tables, using

BAD_INPUT, INTERRUPTED = 1, 130
_NO_MEMORY = (
    "out of memory. Give --memory a budget, lower --threads or --size, "
    "or raise the process's limits (see ulimit -a)"
)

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
        with kept_interrupts():
            code = int(app(arguments, prog_name="streamsim", standalone_mode=False) or 0)
            sys.stdout.flush()
        return code
    except KeyboardInterrupt, typer.Abort:
        return INTERRUPTED
    except BrokenPipeError:
        return BAD_INPUT
    except Exception as error:
        if is_out_of_memory(error):
            return _fail(_NO_MEMORY, BAD_INPUT)
        if isinstance(error, StreamsimError | OSError):
            return _fail(str(error), BAD_INPUT)
        if not hasattr(error, "format_message"):  # typer does not export its usage error
            raise
        if not (sys.argv[1:] if arguments is None else arguments):
            return main(["--help"])
        return _fail(error.format_message(), getattr(error, "exit_code", BAD_INPUT))


def _fail(message: str, code: int) -> int:
    _say(message)
    return code


def _say(message: object, *origin: object) -> None:
    with contextlib.suppress(OSError):  # nobody is listening
        print(f"streamsim: {printable(str(message))}", file=sys.stderr)


def _prepare_streams() -> None:
    """A closed one becomes the null device; otherwise the next file opened takes its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
        if mode == "w":
            getattr(sys, name).reconfigure(errors="backslashreplace")


def run() -> None:
    """The installed command. Start-up and exit are most of a small job, so both are trimmed."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our own pool does the threading
    gc.set_threshold(200_000)
    warnings.showwarning = _say  # type: ignore[assignment]
    _prepare_streams()
    spare_addresses()
    named = [command for command in app.registered_commands if [command.name] == sys.argv[1:2]]
    app.registered_commands = named or app.registered_commands  # typer builds each one's parser
    try:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, signal.default_int_handler)  # so drafts are removed
        code = main()
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(code)  # every output is closed by now; unloading LLVM would take another 0.1 s
    except KeyboardInterrupt:
        os._exit(INTERRUPTED)
