"""Fitting a stored sample: again as it was drawn, or with other columns or another model."""

import os
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from streamsim.api.sample_table import sample_table
from streamsim.design.roles import ROW_ROLES
from streamsim.design.schema import Schema
from streamsim.design.smooths import Spline
from streamsim.design.terms import Factor, Polynomial
from streamsim.fitting.conclusion import conclude
from streamsim.fitting.evidence import Checked, Evidence, gather
from streamsim.fitting.influence import Sandwich
from streamsim.interface.errors import DataError, StreamsimError, naming
from streamsim.interface.formula import parse_formula
from streamsim.interface.options import (
    IndexMethod,
    Method,
    Resources,
    Selection,
    split_arrays,
    split_options,
)
from streamsim.models.catalogue import family_named, make_model
from streamsim.models.model import Model
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.rowmatrix import add, parts
from streamsim.passes.job import Setting
from streamsim.passes.loop import Tally
from streamsim.passes.plan import plan_refit
from streamsim.results.drawn import Drawn, Outline, load_sample, outline_sample
from streamsim.results.reporting import report
from streamsim.results.result import Result
from streamsim.sampling.sample import Sample
from streamsim.sources.placement import place
from streamsim.sources.source import LocalSource, source_of
from streamsim.system.threads import use_threads

_HOW_DRAWN = ("pilot", "size", "criterion", "draw", "calibrate", "exact", "quick", "estimator")


def fit_stored_sample(
    path: str | os.PathLike[str], options: dict[str, Any], setting: Setting
) -> Result:
    start, plan = time.perf_counter(), partial(_threads, outline_sample(path), options, setting)
    with naming(str(path)):
        threads = plan()
    drawn = load_sample(path)
    changes, method = _what_is_asked(drawn, options)
    with naming(str(path)), use_threads(threads):
        if setting.client is not None:
            raise DataError("a stored sample is fitted here, not on a cluster")
        if changes or replace(method, errors=drawn.method.errors) != drawn.method:
            selection = _selection_of(drawn, changes, method)
            model, evidence = _recast(drawn, path, selection, bool(changes), method, plan)
            selection = _in_effect(selection, drawn.selection, model.schema)
            del drawn
        else:
            selection, evidence = drawn.selection, drawn.evidence
            model = make_model(method, drawn.schema)
            if evidence.checked and method.errors != drawn.method.errors:
                evidence = replace(evidence, checked=_with_errors(evidence, method.errors))
        found = conclude(model, evidence)
        found.evidence.provenance.seconds["fit"] = time.perf_counter() - start
        return report(found, selection)


def _with_errors(evidence: Evidence, errors: str) -> Checked:
    assert evidence.checked
    solution, variance, is_surveyed = evidence.checked
    if is_surveyed:
        raise DataError(
            "its standard errors were measured on the table, as its rows are too few to give "
            f"them. For another kind, draw it again with --errors {errors}"
        )
    full = Sandwich(solution, errors, evidence.table.rows).from_sample(evidence.sample)
    return Checked(solution, variance._replace(full=full))


def _threads(stored: Outline, options: dict[str, Any], setting: Setting, columns: int = 0) -> int:
    """Or a refusal. `columns` are the new model's, once they are known."""
    resources = Resources(options.get("threads"), options.get("memory"))
    given = {name for name, value in options.items() if value is not None}
    given -= {*vars(resources), "seed"}
    columns, loaded = max(columns, stored.columns), stored.design_bytes
    if any(str(options[name]) != str(stored.options.get(name)) for name in given):
        loaded += 8 * stored.rows * (stored.columns + stored.auxiliaries + 8)  # to recast them
    model = options.get("model") or stored.options["model"]
    method = Method(model, folds=options.get("folds"))
    return plan_refit(stored.rows, columns, loaded, method, resources, setting.budget(resources))


def _what_is_asked(drawn: Drawn, options: dict[str, Any]) -> tuple[dict[str, Any], Method]:
    """The choices of rows and columns that are new, and the other options."""
    arrays, given = split_arrays({k: value for k, value in options.items() if value is not None})
    for role in arrays:
        raise StreamsimError(f"with a stored sample, {role} must be one of its columns")
    recorded = vars(drawn.selection) | vars(drawn.method)
    if drawn.schema.formula and given.keys() & {"x", "linear"}:
        raise StreamsimError(
            "this sample was drawn for a formula, so choose its terms with another"
        )
    if (
        given.setdefault("formula", drawn.schema.formula) != drawn.schema.formula
        and drawn.method.model == "sim"
    ):
        has_index = parse_formula(given["formula"]).nodes("index")
        given.setdefault("model", "sim" if has_index else "linear")
    if str(given.setdefault("model", drawn.method.model)).lower() == drawn.method.model:
        chooses_penalty = given.keys() & {"lambda", "lambda_", "folds"}
        own = set(drawn.method.parts.takes) - ({"lambda_", "folds"} if chooses_penalty else set())
        if given["formula"] != drawn.schema.formula and isinstance(drawn.method, IndexMethod):
            own -= {"lambda_", "knots", "spacing", "basis"}  # the new one may have no link
        given = {name: recorded[name] for name in own} | given
    given.setdefault("errors", drawn.method.errors)
    fixed = {name: recorded[name] for name in _HOW_DRAWN} | {"rows": None}
    selection, method, _ = split_options(given, "a stored sample", **fixed)
    # The file's own columns of weights and offsets say nothing new either.
    same = {"weights": "weight", "offset": drawn.roles()["offset"]}
    changes = {
        name: value
        for name, value in vars(selection).items()
        if value not in (None, (), recorded[name], same.get(name))
    }
    return changes, replace(method, seed=drawn.method.seed)


def _selection_of(drawn: Drawn, changes: dict[str, Any], method: Method) -> Selection:
    """The roles that the sample was drawn for, but for the changes."""
    schema, chosen = drawn.schema, changes.keys() & {"x", "drop"}
    roles: dict[str, Any] = {role: getattr(schema, role) for role in ROW_ROLES}
    if not family_named(method.parts.family).takes_exposure:
        roles["exposure"] = None
    if schema.trials and not family_named(method.parts.family).takes_trials:
        raise DataError("it was drawn with --trials, so it takes only logistic and probit models")
    roles["y"], roles["x"] = schema.response, [n for n in schema.names if n != changes.get("y")]
    roles["linear"] = () if chosen else [term.name for term in schema.terms if term.linear]
    if typed := changes.get("formula", schema.formula):
        formula, before = parse_formula(typed), schema.formula and parse_formula(schema.formula)
        roles |= {"formula": typed, "x": (), "linear": ()} | (
            {"y": None} if formula.response else {}
        )
        if formula.offsets or (before and before.offsets):
            roles["offset"] = None
        if formula.offsets and "formula" in changes:
            roles["exposure"] = None
        for name in ("drop", "keep", "categorical"):  # they decide what the dot stands for
            earlier = [one for one in getattr(drawn.selection, name) if one in schema.inputs]
            changes = changes | {name: (*earlier, *changes.get(name, ()))}
    roles |= changes
    roles["missing"] = tuple(dict.fromkeys(schema.missing + changes.get("missing", ())))
    return Selection(**roles)


def _in_effect(selection: Selection, drawn: Selection, schema: Schema) -> Selection:
    """With the recorded options that chose the rows, and the terms that are still there."""
    merged: dict[str, Any] = {"rows": drawn.rows}
    for name, recorded in vars(drawn).items():
        if isinstance(recorded, tuple) and name not in ("x", "linear", "drop", "keep", "missing"):
            still = [v for v in recorded if name == "where" or v.partition("=")[0] in schema.names]
            is_replaced = name == "reference" and selection.reference
            every = [*(() if is_replaced else still), *vars(selection)[name]]
            merged[name] = tuple(dict.fromkeys(every))
    return replace(selection, **merged)


def _source(
    drawn: Drawn, path: str | os.PathLike[str], selection: Selection, method: Method
) -> LocalSource:
    """A term keeps the reference or the basis that the table gave it, if its rows stay."""
    stored = sample_table(drawn, path)
    placed = place([(str(path), stored.table)], selection, {}, has_classes=method.has_classes)
    stored.check_use(placed.parts[0].roles, placed.census.schema, drawn.schema)
    earlier = {factor.key: factor for factor in drawn.schema.factors if not selection.where}
    references = {f.name: f.reference for f in earlier.values() if f.reference}
    if drawn.schema.classes and drawn.schema.response_levels and not selection.where:
        references[drawn.schema.response or "y"] = drawn.schema.response_levels[0]
    census = replace(placed.census, references=references | placed.census.references)
    source = source_of(placed := placed._replace(census=census))

    def as_before(factor: Factor) -> Factor:
        is_known = isinstance(factor, Polynomial | Spline) and factor.key in earlier
        return replace(earlier[factor.key], linear=factor.linear) if is_known else factor

    return LocalSource(placed, source.census, source.schema.with_factors(as_before))


def _tally_without(tally: Tally, source: LocalSource, weight: Floats, is_used: Bools) -> Tally:
    """The rows that the unused ones stand for can only be estimated."""
    missing, is_dropped, done = Counter[str](), np.zeros(len(weight), bool), 0
    for gaps in source.gaps(slice(0, source.stop)):
        for name, unusable in gaps.items():
            piece = slice(done, done + len(unusable))
            missing[name] += round(weight[piece][unusable].sum())
            is_dropped[piece] |= unusable
        done = piece.stop
    lost = min(round(weight[~is_used].sum()), tally.used - int(is_used.sum()))
    dropped = min(round(weight[is_dropped].sum()), lost)
    return add(tally, Tally(-lost, dropped, lost - dropped, +missing))


def _recast(
    drawn: Drawn,
    path: str | os.PathLike[str],
    selection: Selection,
    has_changes: bool,
    method: Method,
    check_room: Callable[[int], int],
) -> tuple[Model, Evidence]:
    """The same rows, standing for the same table, in another model's terms."""
    old, schema, unmatched = drawn.evidence, drawn.schema, list[str]()
    rows, weight, tally = old.sample.rows, old.sample.weight, old.tally
    is_used = np.ones(len(rows), bool)
    has_changes |= method.has_classes != drawn.method.has_classes
    if has_changes or selection.exposure != schema.exposure:
        with _source(drawn, path, selection, method) as source:
            check_room(source.schema.width)
            rows = source.read(slice(0, source.stop))  # its buffers are never used again
            rows, is_used = replace(rows, row=old.sample.rows.row), rows.is_complete()
            if not is_used.all():  # and the calibration no longer holds
                rows = rows[is_used]
                tally = _tally_without(tally, source, weight, is_used)
        schema, (_, unmatched) = source.schema, source.census.remarks()
    model = make_model(method, schema)
    sample = Sample(rows, weight[is_used], old.sample.noise[is_used], old.sample.draws)
    is_exact = not (old.sample.noise.any() or old.tally.dropped)
    provenance = replace(old.provenance, exact=is_exact, checks=0, left_out={}, unmatched=unmatched)
    evidence = gather(model, sample, tally, provenance)
    if is_used.all() and old.whitener is not None:
        auxiliaries = np.empty((old.whitener.shape[1], len(rows)))
        for part in parts(len(rows), len(auxiliaries)):
            auxiliaries[:, part] = old.auxiliary_rows(part).full()
        evidence = replace(evidence, whitener=old.whitener, auxiliaries=auxiliaries)
    return model, evidence
