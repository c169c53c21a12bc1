"""The commands that use a saved model."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from streamsim.interface.errors import naming, printable
from streamsim.interface.options import LEVEL, split_options

from .parameters import Files, Force, Json, takes_options, typed
from .setting import job_setting, return_freed_memory

Model = Annotated[
    Path, typer.Argument(metavar="MODEL.json", help="A model from fit --out.", show_default=False)
]

_MEASURES = {
    "r_squared": "R^2 {:.4f}",
    "rmse": "RMSE {:.5g}",
    "log_loss": "log-loss {:.5g}",
    "accuracy": "accuracy {:.2%}",
    "pinball_loss": "mean pinball loss {:.5g}",
    "share_below": "{:.2%} below their prediction",
    "share_on": "{:.2%} equal to it",
    "pseudo_r_squared": "pseudo-R^2 {:.4f}",
    "mean_deviance": "mean deviance {:.5g}",
    "deviance": "deviance {:,.1f}",
}


@takes_options(only=["keep", "table", "rows_axis", "rows", "threads", "memory"])
def predict(
    model: Model,
    files: Files,
    out: Annotated[Path, typer.Option(metavar="FILE", help="An .h5, .csv or .parquet file.")],
    index: Annotated[
        bool, typer.Option("--index", help="Add the index or linear predictor.")
    ] = False,
    interval: Annotated[
        bool, typer.Option("--interval", help="Add confidence limits for the mean.")
    ] = False,
    level: Annotated[float, typer.Option(help="The interval's confidence level.")] = LEVEL,
    force: Force = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Write a prediction for every row.

    Example: streamsim predict model.json new.h5 --out pred.csv --interval
    """
    from streamsim.passes.plan import check_model_file
    from streamsim.results.estimates import plain
    from streamsim.results.prediction import predict_to_file
    from streamsim.results.result import load

    selection, _, resources = split_options(typed(options))
    wanted = level if interval or level != LEVEL else None
    with job_setting(table=out) as setting:
        with naming(str(model)):
            check_model_file(model, setting.budget(resources))
        result = load(model)
        return_freed_memory()
        outcome = predict_to_file(
            result, files, out, selection, resources, index, wanted, setting, force
        )
    for note in outcome.unseen_notes():
        print(printable(f"streamsim: {note}"), file=sys.stderr)
    quality = outcome.quality(result)
    if as_json:
        counts = {
            "rows": outcome.rows,
            "rows_unpredicted": outcome.unpredicted,
            "unseen": outcome.unseen,
        }
        print(json.dumps(plain(counts | quality)))
        return
    missing = f"; {outcome.unpredicted:,} have no prediction" if outcome.unpredicted else ""
    print(printable(f"Wrote {outcome.rows:,} rows to {out}{missing}."))
    if quality:
        measures = ", ".join(
            _MEASURES.get(name, name + " {:.5g}").format(value) for name, value in quality.items()
        )
        print(printable(f"On the {outcome.errors.rows:,} rows with {result.response}: {measures}."))


def plot(
    model: Model,
    out: Annotated[Path, typer.Option(metavar="FIT.png", help="A .png, .svg, .pdf or .jpg file.")],
    force: Force = False,
) -> None:
    """Plot a model's link, coefficients and residuals.

    Example: streamsim plot model.json --out fit.png
    """
    from streamsim.results.result import load

    load(model).plot(out, force=force)
    print(printable(f"Wrote {out}."))
