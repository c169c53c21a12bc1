"""From a stream's state to the evidence that a fit rests on."""

from dataclasses import replace

import numpy as np

from streamsim.fitting.evidence import Evidence, Provenance, gather
from streamsim.fitting.short_start import shown_rows
from streamsim.fitting.stream.level_sums import LevelSums
from streamsim.fitting.stream.measuring import SQUARE
from streamsim.fitting.stream.quadratics import Quadratics
from streamsim.fitting.stream.recoding import pick_columns, recode, recode_moments
from streamsim.fitting.stream.remainder import Remainder
from streamsim.fitting.stream.state import StreamState
from streamsim.fitting.stream.stretches import stretch_auxiliaries
from streamsim.fitting.sufficiency import check_varies
from streamsim.models.fit import Fit
from streamsim.models.model import Model, Population
from streamsim.passes.loop import Tally
from streamsim.passes.scoring import auxiliary_totals
from streamsim.sampling.sample import Sample, priority_sample

# The second time starts again from the drawn weights; tilting tilted weights diverges.
_CALIBRATIONS = 2
_FAR_ROWS = 100


def settled_sample(state: StreamState, model: Model) -> Sample:
    as_seen, is_short = priority_sample(state.sample), state.is_short
    return replace(
        as_seen, rows=recode(as_seen.rows, state.schema, model.schema, is_short, is_short)
    )


def short_evidence(
    state: StreamState, model: Model, tally: Tally, provenance: Provenance
) -> Evidence | None:
    """With only a few of the rows, which are dense. None if the fit needs them all so."""
    drawn, schema = settled_sample(state, model), model.schema
    if len(drawn) == tally.used or not state.moments:
        return None
    check_varies(model, drawn.rows.y, "sampled row")
    # Each row stands for itself exactly, so only what it stands for besides is scaled to the total.
    own, others = drawn.rows.weights(), drawn.weight - 1
    drawn = replace(drawn, weight=1 + others * ((state.weight - own.sum()) / (own @ others)))
    folds = [recode_moments(fold, state.schema, schema) for fold in state.moments]
    varies = pick_columns(state.varies, state.schema.columns, schema.columns)
    levels, seen = state.levels or LevelSums.none(state.schema), priority_sample(state.sample).rows
    raked = levels.raked(state.schema, seen, drawn.weight, state.sample.rows(SQUARE)[SQUARE])
    remainder = Remainder(model, drawn, Quadratics.kept_in(state.sample), raked, folds, tally.used)
    means = levels.recoded(state.schema, schema).means
    is_wanted = remainder.is_exact or model.method.calibrate
    if not (is_wanted and (checked := remainder.checked(varies, means))):
        return None
    provenance = replace(
        provenance, exact=remainder.is_exact, sample_rows=drawn.draws, distinct_rows=len(drawn)
    )
    table = Population(tally.used, checked.solution.fit.predictor.scaling)
    return Evidence(_telling_rows(drawn, model), table, tally, provenance, checked=checked)


def _telling_rows(drawn: Sample, model: Model) -> Sample:
    """Some for plots, and the farthest of those that were sure to be drawn, for the verdict."""
    layout, certain = model.schema.layout, np.flatnonzero(drawn.noise == 0)
    shown, values = shown_rows(layout, drawn), layout.split(drawn.rows.x)[1]
    distance = np.abs(values[certain] - np.median(values, axis=0)) / (values.std(axis=0) + 1e-300)
    far = drawn.rows[certain[np.argsort(-distance.max(axis=1))[:_FAR_ROWS]]]
    sure = Sample.certain(replace(far, x=layout.spread(far.x)))
    return Sample.concatenate([replace(shown, noise=shown.weight), sure])


def stream_evidence(
    state: StreamState, model: Model, tally: Tally, provenance: Provenance
) -> Evidence:
    """`model` is on the state's schema with its references chosen."""
    as_seen, schema = priority_sample(state.sample), model.schema
    drawn = replace(as_seen, rows=recode(as_seen.rows, state.schema, schema))
    folds = [recode_moments(fold, state.schema, schema) for fold in state.moments]
    varies = pick_columns(state.variation.varies, state.schema.columns, schema.columns)
    plain = gather(model, drawn, tally, provenance, moments=folds, varies=varies)
    if plain.table.moments or len(drawn) == tally.used:
        plain = plain.noting(exact=True, pilot_rows=0)
    # Nearly collinear columns spoil the moments, and such a stream has kept no other totals.
    if (
        len(drawn) == tally.used
        or not model.method.calibrate
        or (folds and not plain.table.moments)
        or not (folds or state.stretches)
    ):
        return plain
    if folds:
        # For whoever fits the sample elsewhere: its own fit then comes out close to the exact one.
        exact = model.fit(drawn.rows, plain.table)
        totals = auxiliary_totals(exact.fit, exact.totals)
        return replace(plain, sample=replace(plain, start=exact.fit).calibrated(totals).sample)

    evidence, member = plain, state.sample.rows()["stretch"]
    counted, count = (member >= 0) * drawn.rows.weights(), sum(s.weight for s in state.stretches)
    for _ in range(_CALIBRATIONS):
        fit = _fit_to_calibrate_at(model, evidence)
        evidence = replace(plain, start=fit, start_rows=len(drawn))  # frees the earlier auxiliaries
        values, totals = stretch_auxiliaries(
            drawn, member, state.stretches, as_seen.rows, state.schema, fit
        )
        evidence = replace(evidence, auxiliaries=np.vstack([values, counted]))
        evidence = evidence.calibrated(np.append(totals, count))
    return evidence


def _fit_to_calibrate_at(model: Model, evidence: Evidence) -> Fit:
    """A guide, unless its ridge holds it back, as it does steep or nearly collinear slopes."""
    rows = evidence.sample.weighted()
    guide = model.guide(rows, evidence.start)
    if model.predictor.is_flexible:
        return guide.fit
    penalty = replace(guide.fit.penalty, strength=model.method.lambda_ or 0.0)
    freed = replace(guide, fit=replace(guide.fit, penalty=penalty))
    if freed.is_optimal(1 / len(rows)):  # within one of the sample's standard errors
        return guide.fit
    solution = model.fit(rows, evidence.table, guide.fit)
    return guide.fit if solution.problem else solution.fit
