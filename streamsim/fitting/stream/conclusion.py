"""From a stream's state to the evidence that a fit rests on."""

from dataclasses import replace
from functools import reduce

import numpy as np

from streamsim.design.schema import Schema
from streamsim.fitting.estimate import Evidence
from streamsim.fitting.pilot import check_enough, check_varies
from streamsim.fitting.stream.recoding import recode, recode_moments
from streamsim.fitting.stream.state import StreamState
from streamsim.fitting.stream.stretches import stretch_auxiliaries
from streamsim.models.least_squares import Linear
from streamsim.models.model import Model, Population
from streamsim.models.moments import Moments
from streamsim.passes.passes import Tally
from streamsim.sampling.calibration import calibrate
from streamsim.sampling.sample import priority_sample

# The second time starts again from the drawn weights; tilting tilted weights diverges.
_CALIBRATIONS = 2


def gather_evidence(state: StreamState, model: Model, schema: Schema, tally: Tally) -> Evidence:
    """`schema` is the state's with its references chosen, and `model` is on its columns."""
    check_enough(model, tally)
    as_seen = priority_sample(state.sample)
    drawn = replace(as_seen, rows=recode(as_seen.rows, state.schema, schema))
    check_varies(model, drawn.rows.y)
    is_whole = len(drawn) == tally.used

    if isinstance(model, Linear) and state.moments:
        folds = [recode_moments(fold, state.schema, schema) for fold in state.moments]
        table = Population(tally.used, reduce(Moments.merge, folds).scaling())
        exact = model.from_moments(folds, table)
        evidence = Evidence(drawn, table, tally, exact.fit, moments=folds)
        if is_whole or not model.method.calibrate:
            return evidence
        # For whoever fits the sample elsewhere: its own fit then comes out close to the exact one.
        totals = np.append(exact.terms.gradient, exact.terms.weight)
        return replace(evidence, sample=calibrate(drawn, evidence.auxiliary_rows, totals)[0])

    table = Population(tally.used, model.moments(drawn.weighted()).scaling())
    evidence = Evidence(drawn, table, tally)
    if is_whole or not model.method.calibrate:
        return evidence
    member, fit = state.sample.rows()["stretch"], None
    counted = (member >= 0) * drawn.rows.weights()
    for _ in range(_CALIBRATIONS):
        fit = model.guide(evidence.sample.weighted(), fit).fit
        evidence = Evidence(drawn, table, tally, fit)  # frees the earlier auxiliaries
        values, totals = stretch_auxiliaries(
            drawn, member, state.stretches, as_seen.rows, state.schema, fit
        )
        evidence = replace(evidence, auxiliaries=np.vstack([values, counted]))
        tilted, calibration = calibrate(
            drawn,
            evidence.auxiliary_rows,
            np.append(totals, sum(s.weight for s in state.stretches)),
        )
        evidence = replace(evidence, sample=tilted, whitener=calibration.whitener)
    return evidence
