"""Refusing rows that are too few, or too alike, to be fitted."""

from streamsim.interface.errors import DataError
from streamsim.models.model import Model
from streamsim.numerics.arrays import Floats
from streamsim.passes.loop import Tally


def check_sizes(model: Model) -> None:
    for name, size in (("pilot", model.method.pilot), ("size", model.method.size)):
        if size is not None and size < model.least_rows:
            raise DataError(
                f"--{name} {size} is too small: the predictors need {model.least_rows} rows"
            )


def check_enough(model: Model, tally: Tally) -> None:
    needed = model.least_rows
    if tally.used >= needed:
        return
    rows = tally.used + tally.dropped
    for column, count in tally.missing.most_common(1):
        if count == rows:
            raise DataError(f'column "{column}" has no finite values')
    causes = [f'"{name}" is missing in {count:,}' for name, count in tally.missing.most_common(3)]
    causes += [f"--where leaves out {tally.filtered:,}"] * bool(tally.filtered)
    raise DataError(
        f"too few complete rows: {tally.used:,}, where {len(model.columns)} predictors need "
        f"{needed}" + (f" ({', '.join(causes)})" if causes else "")
    )


def check_varies(model: Model, y: Floats, rows: str = "row") -> None:
    if y.min() == y.max():
        raise DataError(f"{model.family.constant_response} ({y[0]:g} in every {rows})")
