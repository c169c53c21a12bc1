"""The full-data optimum and its sandwich."""

import numpy as np

from streamsim.fitting.conclusion import Conclusion, conclude
from streamsim.fitting.evidence import Evidence, Provenance, gather
from streamsim.fitting.rounds import fit_by_rounds
from streamsim.fitting.survey import survey
from streamsim.models.model import Model
from streamsim.numerics.block import Block
from streamsim.passes.job import Job
from streamsim.passes.sums import FoldMoments
from streamsim.sampling.sample import Sample


def fit_exactly(job: Job, model: Model) -> Conclusion:
    evidence = _from_moments(job, model) if model.moments_suffice else None
    if evidence is None:
        found = fit_by_rounds(job, model)
        if not found.evidence.checked:
            return found
        evidence = found.evidence
    exact = evidence.noting(exact=True, sample_rows=job.tally.used, wanted_sample_rows=None)
    return conclude(model, exact)


def _from_moments(job: Job, model: Model) -> Evidence | None:
    """Without a sample, unless only rows can tell which columns are independent."""
    folds, nothing = job.run("exact", FoldMoments(model)).folds, np.empty(0, np.int64)
    no_rows = Sample.certain(Block(nothing, np.empty((0, len(model.columns))), np.empty(0)))
    evidence = gather(model, no_rows, job.tally, Provenance.of(job, checks=1), moments=folds)
    if not evidence.table.moments:
        return None
    return survey(job, model, evidence, model.fit(no_rows.rows, evidence.table))
