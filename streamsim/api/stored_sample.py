"""Fitting a stored sample: again as it was drawn, or with other columns or another model."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from streamsim.design.roles import ROW_ROLES
from streamsim.fitting.conclusion import conclude
from streamsim.fitting.evidence import Evidence, gather
from streamsim.interface.errors import DataError, StreamsimError, naming
from streamsim.interface.options import Method, Resources, Selection, split_arrays, split_options
from streamsim.models.catalogue import make_model
from streamsim.models.model import Model
from streamsim.numerics.rowmatrix import add, parts
from streamsim.passes.job import Setting
from streamsim.passes.loop import Tally
from streamsim.passes.plan import plan_refit
from streamsim.results.drawn import Drawn, Outline, load_sample, outline_sample
from streamsim.results.reporting import report
from streamsim.results.result import Result
from streamsim.sampling.sample import Sample
from streamsim.sources.placement import place
from streamsim.sources.source import source_of
from streamsim.system.threads import use_threads
from streamsim.tables.columns.cells import Cells, Coding
from streamsim.tables.columns.stores import ArrayStore
from streamsim.tables.columns.table import Column, Table
from streamsim.tables.inputs import open_table

_HOW_DRAWN = ("pilot", "size", "criterion", "draw", "calibrate", "exact", "estimator")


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
        if changes or method != drawn.method:
            selection = _selection_of(drawn, changes)
            model, evidence = _recast(drawn, path, selection, method, plan)
            del drawn
        else:
            selection, evidence = drawn.selection, drawn.evidence
            model = make_model(method, drawn.schema)
        found = conclude(model, evidence)
        found.evidence.provenance.seconds["fit"] = time.perf_counter() - start
        return report(found, selection)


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
    if str(given.setdefault("model", drawn.method.model)).lower() == drawn.method.model:
        chooses_penalty = given.keys() & {"lambda", "lambda_", "folds"}
        own = set(drawn.method.parts.takes) - ({"lambda_", "folds"} if chooses_penalty else set())
        given = {name: recorded[name] for name in own} | given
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


def _selection_of(drawn: Drawn, changes: dict[str, Any]) -> Selection:
    """The roles that the sample was drawn for, but for the changes."""
    schema, chosen = drawn.schema, changes.keys() & {"x", "drop"}
    roles = {role: getattr(schema, role) for role in ROW_ROLES}
    if schema.offset and schema.exposure and changes.keys() & {"offset", "exposure"}:
        raise DataError(
            "its offset and its exposure are stored as one sum, so neither can be changed"
        )
    roles["y"], roles["x"] = schema.response, [n for n in schema.names if n != changes.get("y")]
    roles["linear"] = () if chosen else [term.name for term in schema.terms if term.linear]
    return Selection(**roles | changes)


def _recast(
    drawn: Drawn,
    path: str | os.PathLike[str],
    selection: Selection,
    method: Method,
    check_room: Callable[[int], int],
) -> tuple[Model, Evidence]:
    """The same rows, standing for the same table, in another model's terms."""
    old = drawn.evidence
    placed = place([(str(path), _original_table(drawn, path))], selection, {})
    if not selection.where:  # which might leave the reference out
        references = {term.name: term.reference for term in drawn.schema.terms if term.reference}
        census = replace(placed.census, references=references | placed.census.references)
        placed = placed._replace(census=census)
    with source_of(placed) as source:
        check_room(len(source.schema.columns))
        rows = source.read(slice(0, source.stop))  # its buffers are never used again
    rows, is_used = replace(rows, row=old.sample.rows.row), rows.is_complete()
    model, weight, tally = make_model(method, source.schema), old.sample.weight, old.tally
    if not is_used.all():
        # The rows that these stand for can only be estimated, and the calibration no longer holds.
        lost = min(round(weight[~is_used].sum()), tally.used - int(is_used.sum()))
        filtered = round(lost * rows.filtered / np.count_nonzero(~is_used))
        tally = add(tally, Tally(-lost, lost - filtered, filtered))
        rows = rows[is_used]
    sample = Sample(rows, weight[is_used], old.sample.noise[is_used], old.sample.draws)
    is_exact = not (old.sample.noise.any() or old.tally.dropped)
    _, unmatched = source.census.remarks()
    provenance = replace(old.provenance, exact=is_exact, left_out={}, unmatched=unmatched)
    evidence = gather(model, sample, tally, provenance)
    if is_used.all() and old.whitener is not None:
        auxiliaries = np.empty((old.whitener.shape[1], len(rows)))
        for part in parts(len(rows), len(auxiliaries)):
            auxiliaries[:, part] = old.auxiliary_rows(part).full()
        evidence = replace(evidence, whitener=old.whitener, auxiliaries=auxiliaries)
    return model, evidence


def _original_table(drawn: Drawn, path: str | os.PathLike[str]) -> Table:
    """The file's columns, with those of the table that it was drawn from in front of them."""
    schema, rows = drawn.schema, drawn.evidence.sample.rows
    found = {schema.response or "y": Cells(rows.y), schema.weights: Cells(rows.weights())}
    if schema.response_levels:
        found[schema.response] = Cells(rows.y.astype(int), None, schema.response_levels)
    if rows.offset is not None:
        exposure = np.ones(len(rows)) if schema.offset else np.exp(rows.offset)
        found |= {schema.offset: Cells(rows.offset), schema.exposure: Cells(exposure)}
    edges = np.cumsum([len(term.columns) for term in schema.terms])
    for term, x in zip(schema.terms, np.split(rows.x, edges[:-1], axis=1), strict=True):
        if cells := term.decode(x):
            found[term.name] = cells
    columns = {column.name: column for column in open_table(path, Selection()).columns}
    for name, (values, _, labels) in found.items():
        if name and labels:
            columns[name] = Column(
                name, "category", ArrayStore(values), decode=Coding(tuple(labels))
            )
        elif name:
            columns[name] = Column(name, "number", ArrayStore(values))
    return Table(list(columns.values()))
