"""The commands that draw samples and fit models."""

import contextlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamsim.interface.errors import StreamsimError, printable

from .dialect import split_dialect, takes_dialect
from .parameters import Files, Force, Json, takes_options, typed
from .setting import job_setting
from .terminal import progress_bars

if TYPE_CHECKING:
    from streamsim.results.result import Result

NOT_CONVERGED = 3
_DEMO_ROWS, _DEMO_DESIGN = 1_000_000, "d4"

_OF_THE_DRAW = ("pilot", "size", "criterion", "draw", "calibrate")
_OF_THE_FIT = ("estimator", "exact", "quick", "errors", "folds")

Labels = Annotated[
    list[Path] | None,
    typer.Option(metavar="CSV", help="A list from select, with y filled in. May be repeated."),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run the passes on this Dask cluster.")
]


@takes_dialect
@takes_options(without=["keep"])
def fit(
    files: Files,
    labels: Labels = None,
    scheduler: Scheduler = None,
    out: Annotated[Path | None, typer.Option(metavar="MODEL.json", help="Save the model.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FIT.png", help="Plot the fit.")] = None,
    force: Force = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Fit a model. With - as the file, read CSV from standard input in one pass.

    Example: streamsim fit data.h5 -y price --model ridge --out model.json
    """
    from streamsim.api.functions import run_fit
    from streamsim.files.kinds import Kind
    from streamsim.files.outputs import check_output

    dialect, given = split_dialect(options, files)
    inputs = (*files, *(labels or ()))
    if out:
        check_output(out, Kind.MODEL, inputs, force)
    if plot:
        check_output(plot, Kind.PLOT, (*inputs, *([out] if out else [])), force)
    with job_setting(scheduler, model=out, plot=plot) as setting:
        if files == ["-"] and not (labels or scheduler):
            from .pipe import sample_pipe

            result = sample_pipe(dialect, given, setting).result()
        else:
            result = run_fit(files, given, setting, labels)
    if out:
        result.save(out, force=force)
    if plot:
        result.plot(plot, force=force)
    print(json.dumps(result.to_dict()) if as_json else result.summary())
    _exit_unless_converged(result)


@takes_dialect
@takes_options(without=["exact", "estimator"])
def sample(
    files: Files,
    out: Annotated[Path, typer.Option(metavar="FILE", help="An .h5, .csv or .parquet file.")],
    scheduler: Scheduler = None,
    force: Force = False,
    **options: Any,
) -> None:
    """Write the drawn rows with their weights. With - as the file, read CSV from standard input.

    Example: streamsim sample data.h5 --model logistic --keep id --out sample.csv
    """
    from streamsim.api.functions import run_sample
    from streamsim.files.kinds import Kind
    from streamsim.files.outputs import check_output

    dialect, given = split_dialect(options, files)
    check_output(out, Kind.SAMPLE, files, force)
    with job_setting(scheduler, table=out) as setting:
        if files == ["-"] and not scheduler:
            from .pipe import sample_pipe

            drawn = sample_pipe(dialect, given, setting).sample()
        else:
            drawn = run_sample(files, given, setting)
    drawn.save(out, force=force)
    total, seed = drawn.evidence.tally.used, drawn.method.seed
    print(printable(f"Wrote {len(drawn):,} of {total:,} rows to {out} (seed {seed})."))


@takes_options(without=_OF_THE_DRAW + _OF_THE_FIT)
def select(
    files: Files,
    size: Annotated[int, typer.Option(metavar="N", help="The number of labels to buy.")],
    out: Annotated[Path, typer.Option(metavar="CSV", help="The list, with an empty y column.")],
    labels: Labels = None,
    force: Force = False,
    **options: Any,
) -> None:
    """Choose rows to label. Uniform ones at first; with --labels, the most informative.

    Example: streamsim select data.h5 --model logistic --labels pilot.csv --size 900 --out next.csv
    """
    from streamsim.api.functions import run_select
    from streamsim.files.kinds import Kind
    from streamsim.files.outputs import check_output

    check_output(out, Kind.SHEET, [*files, *(labels or ())], force)
    with job_setting(table=out) as setting:
        picks = run_select(files, typed(options) | {"size": size}, setting, labels)
    picks.save(out, force=force)
    print(
        printable(f"Wrote {len(picks):,} rows to {out} (seed {picks.seed}). Fill in its y column.")
    )


@takes_options(only=["seed", "threads"])
def demo(**options: Any) -> None:
    """Fit a simulated table and compare with the truth.

    Example: streamsim demo --seed 1
    """
    import tempfile

    from streamsim.api.functions import run_fit
    from streamsim.api.simulation import simulate
    from streamsim.results.summary import aligned

    print(
        f"Simulating {_DEMO_ROWS:,} rows of y = u^3 + 5 sin u + noise, where u = coef . x\n",
        flush=True,
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        job_setting() as setting,
    ):
        truth = simulate("demo.h5", _DEMO_DESIGN, _DEMO_ROWS, progress=setting.progress)
        result = run_fit("demo.h5", typed(options), setting)
    rows = zip(result.columns, truth, result.coef, result.se, strict=True)
    cells = [
        [name, f"{true:.5f}", f"{coef:.5f}", f"{(coef - true) / se:+.1f}"]
        for name, true, coef, se in rows
    ]
    print(
        result.summary(),
        "",
        *aligned([["column", "truth", "estimate", "error / se"], *cells]),
        sep="\n",
    )
    _exit_unless_converged(result)


def warmup(
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Compile this model's kernels too. May be repeated."),
    ] = None,
) -> None:
    """Compile the kernels now, so that no job has to.

    Example, when building an image: streamsim warmup --model tweedie
    """
    from streamsim.compiled.warmup import compile_everything
    from streamsim.passes.warmup import kernels_of

    with progress_bars():
        folders = compile_everything(one for name in model or () for one in kernels_of(name))
    if None in folders:
        raise StreamsimError("no folder can hold the cache; set NUMBA_CACHE_DIR to a writable one")
    print(printable(f"{len(folders)} kernels are cached in {folders[0]}."))


def _exit_unless_converged(result: Result) -> None:
    if not result.converged:
        print(
            printable(f"streamsim: {result.source}: not converged: {result.problem}"),
            file=sys.stderr,
        )
        raise typer.Exit(NOT_CONVERGED)
