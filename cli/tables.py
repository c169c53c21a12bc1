"""The commands that make tables and look into them."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamsim.interface.errors import printable
from streamsim.interface.options import Selection

from .dialect import takes_dialect
from .parameters import Force, takes_options, typed
from .terminal import progress_bars


@takes_options(only=["table", "rows_axis"])
def inspect(
    file: Annotated[Path, typer.Argument(metavar="FILE", show_default=False)],
    count_missing: Annotated[
        bool,
        typer.Option("--count-missing", "--missing", help="Count each column's missing values."),
    ] = False,
    **options: Any,
) -> None:
    """Show a file's tables and columns, and a fit command for it.

    Example: streamsim inspect data.h5 --count-missing
    """
    from streamsim.sources.overview import describe, render

    print(render(describe(file, Selection(**typed(options)), count_missing)))


@takes_dialect
@takes_options(only=["missing"])
def import_(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="IN...", help="CSV, TSV or Parquet files.", show_default=False),
    ],
    out: Annotated[Path, typer.Argument(metavar="OUT.h5", show_default=False)],
    force: Force = False,
    **options: Any,
) -> None:
    """Convert CSV or Parquet to the HDF5 layout that fit reads fastest.

    Example: streamsim import flights.csv.zip flights.h5
    """
    from streamsim.tables.text.importing import import_tables

    with progress_bars() as progress:
        imported = import_tables(files, out, **typed(options), progress=progress, force=force)
    print(printable(f"Wrote {imported.rows:,} rows and {len(imported.columns)} columns to {out}."))
    for note in imported.notes:
        print(printable(note))


def simulate(
    out: Annotated[Path, typer.Argument(metavar="OUT.h5", show_default=False)],
    rows: Annotated[int, typer.Option(metavar="N", help="The number of rows.")],
    design: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="d1 (the default), d2, d3, d4, sine, ridge, logistic or poisson."
        ),
    ] = None,
    columns: Annotated[
        int | None, typer.Option(metavar="P", help="The number of predictors. Default: 12.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="S", help="Default: 0.")] = None,
    force: Force = False,
) -> None:
    """Write a simulated table, with its true coefficients in the attribute coef.

    Example: streamsim simulate data.h5 --design d1 --rows 1000000
    """
    from streamsim.api import simulation

    given = typed({"design": design, "columns": columns, "seed": seed})
    with progress_bars() as progress:
        simulation.simulate(out, rows=rows, **given, progress=progress, force=force)
    print(printable(f"Wrote {rows:,} rows to {out}."))
