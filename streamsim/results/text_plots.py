"""The link and the smooths, in ASCII so that any terminal shows them."""

import numpy as np

from streamsim.design.smooths import Curve
from streamsim.interface.errors import printable
from streamsim.numerics.arrays import Floats
from streamsim.results.estimates import Estimates

_WIDTH, _HEIGHT = 56, 9
_MOST_CURVES = 8
_SHADES = np.array([*" .:-=+*#%@"])


def text_plots(result: Estimates) -> list[list[str]]:
    plots = []
    if result.fitted.fit.predictor.is_flexible:  # over the middle 99% of the rows
        low, high = np.quantile(result.fitted.points[:, 0], [0.005, 0.995])
        at = np.linspace(low, high, _WIDTH)
        title = "The link" + ", on the linear predictor's scale" * (
            not result.fitted.fit.family.has_even_noise
        )
        plots = [[f"{title}:", *_line(at, result.link(at).value, "index")]]
    curves = result.fitted.schema.curves
    plots += [_curve(result, one) for one in curves[:_MOST_CURVES]]
    rest = len(curves) - _MOST_CURVES
    return plots + [[f"Not drawn: {rest:,} more smooth{'s' * (rest > 1)}."]] * (rest > 0)


def _curve(result: Estimates, curve: Curve) -> list[str]:
    name, (first, *others) = printable(curve.name), curve.term.splines
    at, across = np.linspace(first.knots[0], first.knots[-1], _WIDTH), printable(first.variable)
    if not others:
        return [f"{name}:", *_line(at, result.smooth(curve.name, at).value, across)]
    up = np.linspace(others[0].knots[0], others[0].knots[-1], _HEIGHT)
    value = result.smooth(curve.name, np.stack(np.meshgrid(at, up), axis=-1)).value
    marks = _SHADES[_steps(value, len(_SHADES))].reshape(_HEIGHT, _WIDTH)
    title = f"{name}, from {value.min():.4g} (blank) to {value.max():.4g} (@):"
    return [title, *_framed(marks, at, up, across)]


def _line(at: Floats, value: Floats, name: str) -> list[str]:
    marks = np.where(_steps(value, _HEIGHT) == np.arange(_HEIGHT)[:, None], "*", " ")
    return _framed(marks, at, value, name)


def _steps(value: Floats, count: int) -> np.ndarray:
    return np.rint((value - value.min()) / (np.ptp(value) or 1) * (count - 1)).astype(int)


def _framed(marks: np.ndarray, across: Floats, up: Floats, name: str) -> list[str]:
    """The first row of marks is the lowest."""
    labels = [f"{up.max():.5g}", *[""] * (_HEIGHT - 2), f"{up.min():.5g}"]
    margin = max(map(len, labels))
    pairs = zip(labels, marks[::-1], strict=True)
    lines = [f"{label:>{margin}} |{''.join(row)}".rstrip() for label, row in pairs]
    axis = f"{across[0]:<12.4g}{name:^{_WIDTH - 24}}{across[-1]:>12.4g}"
    return [*lines, " " * margin + " +" + "-" * _WIDTH, " " * (margin + 2) + axis]
