"""A result in words and a table, for a terminal or a notebook."""

import textwrap
from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np

from streamsim.design import listing
from streamsim.design.smooths import Spline
from streamsim.interface.errors import printable
from streamsim.interface.options import LEVEL, MODELS
from streamsim.results.confusion import Confusion
from streamsim.results.estimates import Estimates, normal_quantile
from streamsim.results.path_report import selection_cells, selection_notes
from streamsim.results.text_plots import text_plots

_NOTABLE_DROP = 0.02
_SURE, _NOTABLE_SHARE = 1e-3, 0.01
_MOST_NAMED, _MOST_SMOOTHS, _MOST_CLASSES = 20, 30, 10
_BY_CLASS = ("coef", "se", "intercept", "intercept_se")
_TIGHT = 0.9
_WIDTH = 88


class Summary(str):
    """The summary's text; a notebook shows its coefficients as a table."""

    _parts: tuple[list[str], list[list[list[str]]], list[str]]

    def __new__(cls, result: Estimates) -> Self:
        head, notes = _heading(result), _notes(result)
        tables = selection_cells(result) if result.l1_ratio else [*_tables(result)]
        tables += [_smooth_cells(result)] * bool(result.smooths)
        wrapped = [
            line for note in notes for line in textwrap.wrap(note, _WIDTH, subsequent_indent="  ")
        ]
        sections = [head, *map(aligned, tables), *text_plots(result), wrapped]
        summary = super().__new__(cls, "\n\n".join("\n".join(lines) for lines in sections if lines))
        summary._parts = head, tables, notes
        return summary

    def __repr__(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)

    def _repr_html_(self) -> str:
        import html

        def table(cells: list[list[str]]) -> str:
            rows = (
                "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"
                for tag, row in zip(["th"] + ["td"] * (len(cells) - 1), cells, strict=True)
            )
            return f"<table>{''.join(rows)}</table>"

        head, tables, notes = self._parts
        before, after = ("<br>".join(map(html.escape, lines)) for lines in (head, notes))
        return f"<p>{before}</p>{''.join(map(table, tables))}<p>{after}</p>"


def aligned(cells: list[list[str]]) -> list[str]:
    """The first column to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=False)]
        ).rstrip()
        for row in cells
    ]


def _heading(result: Estimates) -> list[str]:
    title = MODELS[result.model].title or result.fitted.fit.family.title
    title += " on a single index" * (result.effects is not None and result.model != "sim")
    if result.exact:
        how = "every row fitted"
    elif result.checks and not result.rounds:
        how = f"every row summed, in {result.checks} passes"
    else:
        how = (
            f"pilot {result.pilot_rows:,}, " * bool(result.pilot_rows)
            + f"sample {result.sample_rows:,}"
        )
        how += f", {result.rounds} rounds" * (result.rounds > 1)
        how += f", {result.checks} check{'s' * (result.checks > 1)}" * bool(result.checks)
    return [
        printable(f"{title} of {result.response} in {result.source}"),
        f"{result.rows:,} rows; {how}; seed {result.seed}; {sum(result.seconds.values()):.2f} s",
    ]


def _tables(result: Estimates) -> Iterator[list[list[str]]]:
    """One for each class but the reference, if there are classes."""
    if not result.classes:
        yield _cells(result, "column")
        return
    reference, *others = result.classes
    for k, name in enumerate(others[:_MOST_CLASSES]):
        own = {n: v[k] for n in _BY_CLASS if (v := getattr(result, n)) is not None}
        yield _cells(replace(result, **own), printable(f"{name} against {reference}"))


def _cells(result: Estimates, corner: str) -> list[list[str]]:
    # An index's coefficients are only a direction.
    ratio, percent = result.fitted.fit.family.ratio * (result.effects is None), f"{LEVEL:.0%}"
    cells = [[corner, "coef", "se", f"{percent} from", "to"]]
    cells[0] += [ratio, "from", "to"] if ratio else []
    cells[0] += [] if result.effects is None else ["effect", "se"]
    inside = len(result.columns) - result.fitted.schema.linear_columns
    rows: list[tuple[str, int | None] | tuple[str, str]] = []
    for name, j in listing.lines(result.fitted.schema):
        if isinstance(j, str):
            rows.append((name, j))
            continue
        name += " (linear)" * (j >= inside and result.fitted.fit.predictor.is_flexible)
        rows.append((name, "left out") if np.isnan(result.se[j]) else (name, j))
    if result.intercept is not None:
        rows.append(("(intercept)", None))
    for name, at in rows:
        if isinstance(at, str):
            shown = ["", ""] if at == "omitted" else ["0", at]
            cells.append([printable(name), *shown, *[""] * (len(cells[0]) - 3)])
            continue
        coef = result.intercept if at is None else result.coef[at]
        se = result.intercept_se or 0.0 if at is None else result.se[at]
        limits = coef + normal_quantile(LEVEL) * se * np.array([0, -1, 1])
        middle, lower, upper = (_to_precision(value, se) for value in limits)
        cells.append([printable(name), middle, _to_precision(se, se), lower, upper])
        if ratio:
            ratios = np.exp(np.minimum(limits, 700))
            error = float(ratios[0]) * float(se)
            cells[-1] += [_to_precision(r, error) if r < 1e300 else "inf" for r in ratios]
        if at is not None and result.effects is not None and result.effects_se is not None:
            error = result.effects_se[at]
            cells[-1] += [_to_precision(result.effects[at], error), _to_precision(error, error)]
    return cells


def _smooth_cells(result: Estimates) -> list[list[str]]:
    cells, rest = [["smooth", "edf", "of", "chi2", "df", "p"]], len(result.smooths) - _MOST_SMOOTHS
    for one, curve in zip(
        result.smooths[:_MOST_SMOOTHS], result.fitted.schema.curves, strict=False
    ):
        p = "<1e-15" if one["p_value"] < 1e-15 else f"{one['p_value']:.2g}"
        figures = f"{one['edf']:.1f}", str(curve.most_freedom), f"{one['chi2']:.4g}", str(one["df"])
        cells.append([printable(one["name"]), *figures, p])
    return cells + [[f"... {rest:,} more", *[""] * 5]] * (rest > 0)


def _smooths(result: Estimates) -> list[str]:
    schema, notes = result.fitted.schema, []
    varies = result.fitted.fit.predictor.scaling.varies  # the B-splines that rows reach
    most = (varies[curve.columns].sum() - curve.term.is_centred for curve in schema.curves)
    pairs = zip(result.smooths, most, strict=True)
    if tight := [one["name"] for one, freedom in pairs if one["edf"] > _TIGHT * freedom > 0]:
        notes.append(f"A larger k may show more detail in {_some(tight)}.")
    for spline in (f for f in schema.factors if isinstance(f, Spline) and f.is_early):
        notes.append(
            f"The stream fixed the knots for {spline.variable} at its start, from "
            f"{spline.knots[0]:.4g} to {spline.knots[-1]:.4g}; {spline.beyond:.1%} of the values "
            "lie beyond them."
        )
    return notes


def _to_precision(value: float, se: float) -> str:
    """Down to the standard error's second digit."""
    with np.errstate(all="ignore"):
        digits = np.floor(np.log10(abs(value))) - np.floor(np.log10(se)) + 2
    return f"{value:#.{int(np.clip(np.nan_to_num(digits, nan=3), 2, 10))}g}".rstrip(".")


def _notes(result: Estimates) -> list[str]:
    notes = [] if result.converged else [f"NOT CONVERGED: {result.problem}."]
    is_measured = result.exact or (result.checks and result.converged)
    estimated = "" if is_measured else " (estimated from the sample)"
    if result.event is not None:
        event = result.event if isinstance(result.event, str) else f"{result.event:g}"
        notes.append(f"The event is {result.response} = {event}.")
    quality = result.fitted.fit.family.remark(
        result.deviance, result.total_weight, result.dispersion
    )
    notes.append(f"{quality}{estimated}.")
    if result.quality:
        count = int(np.isfinite(result.se).sum()) + (result.intercept is not None)
        notes += result.fitted.fit.family.notes(result.quality, result.rows, count)
    if result.l1_ratio:
        notes += selection_notes(result)
    elif result.lambda_ or result.knots is not None:
        knots = "" if result.knots is None else f", {result.knots} interior knots"
        notes.append(f"Penalty lambda {result.lambda_:.3g}{knots}.")
    notes += [*_classes(result), *_index(result), *_smooths(result), _subsampling(result)]
    notes += [*_estimator(result), *_rows(result)]
    reasons: dict[str, list[str]] = {}
    for column, reason in result.left_out.items():
        reasons.setdefault(reason, []).append(column)
    notes += [f"Left out ({reason}): {_some(names)}." for reason, names in reasons.items()]
    return [printable(note) for note in notes]


def _some(names: list[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {rest:,} more" * (rest > 0)


def _classes(result: Estimates) -> list[str]:
    if not result.classes:
        return []
    accuracy, rest = (
        Confusion(*result.fitted.points.T).accuracy,
        result.classes[1 + _MOST_CLASSES :],
    )
    notes = [
        f"Accuracy about {accuracy:.1%}, taking the likeliest of {len(result.classes)} classes."
    ]
    return notes + [f"Not shown, but in coef and --json: {_some([*map(str, rest)])}."] * bool(rest)


def _index(result: Estimates) -> list[str]:
    if (second := result.second_index) is None:
        return []
    notes = ["An effect is the response's mean change for each unit of a column, or for a level."]
    if second["p_value"] < _SURE and second["share"] >= _NOTABLE_SHARE:
        notes.append(
            f"ONE INDEX IS NOT ENOUGH: other directions explain {second['share']:.0%} of the "
            f"squared error that is left, mainly through {', '.join(second['columns'])}. A "
            "small coefficient need not mean that a column is irrelevant. Try a --formula with "
            "further terms for them."
        )
    if result.is_binary:
        notes.append(
            "The response has two values, and these predictions can lie outside them. "
            "For probabilities, use --model logistic with index() in a --formula."
        )
    return notes


def _subsampling(result: Estimates) -> str:
    if result.exact:
        return "Subsampling added no error: this is the fit to every row."
    wanted = result.wanted_sample_rows
    cut = f" The memory budget cut the sample from {wanted:,} rows." if wanted else ""
    if result.checks and result.converged:
        away = np.sqrt(result.distance)
        how_far = "less than 0.01" if away < 0.01 else f"about {away:.2f}"
        return (
            f"Checked against the table: a typical coefficient is {how_far} standard errors "
            f"from that of a fit to every row.{cut}"
        )
    if result.l1_ratio:
        return (
            "Not checked against the table, whose fit may keep other columns: a typical "
            f"coefficient is about {np.sqrt(result.distance):.2g} standard errors from it.{cut}"
        )
    wider = np.sqrt(1 + result.distance)
    how_much = f"{wider - 1:.1%} wider than" if wider < 2 else f"{wider:.1f} times as wide as"
    line = "Not checked against the table. " * (not result.checks)
    line += f"Subsampling made the intervals {how_much} those of a fit to every row.{cut}"
    if result.distance > 1 and result.estimator is None:
        line += " A larger --size, or --exact, would narrow them."
    return line


def _estimator(result: Estimates) -> list[str]:
    if result.estimator is None:
        return []
    if result.hausman_p is None:
        return [f"The estimator is {result.estimator}, as asked."]
    why = (
        "the unweighted fit differs from it by more than chance, so the model is not exactly right"
        if result.estimator == "weighted"
        else "it is more precise, and agrees with the weighted fit"
    )
    return [
        f"The estimator is {result.estimator}: {why} (Hausman test, p = {result.hausman_p:.2g})."
    ]


def _rows(result: Estimates) -> list[str]:
    notes = []
    if result.rows_filtered:
        notes.append(f"{result.rows_filtered:,} rows did not meet the --where conditions.")
    notes += result.unmatched
    if result.rows_dropped:
        share = result.rows_dropped / (result.rows + result.rows_dropped)
        causes = ", ".join(f"{name} {count:,}" for name, count in list(result.missing.items())[:8])
        by_transforms = result.missing.keys() - {*result.fitted.schema.inputs, "y"}
        is_notable = share > _NOTABLE_DROP or by_transforms
        detail = f" ({share:.1%}; {causes})" if is_notable and causes else ""
        notes.append(f"{result.rows_dropped:,} rows were dropped for missing values{detail}.")
    if result.rows_unlabelled:
        notes.append(f"{result.rows_unlabelled:,} listed rows were left unlabelled.")
    return notes
