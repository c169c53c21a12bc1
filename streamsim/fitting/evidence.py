"""What every route gathers, and all that a conclusion rests on."""

from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamsim.fitting.sufficiency import check_enough, check_varies
from streamsim.models.catalogue import fit_from_state
from streamsim.models.fit import Fit
from streamsim.models.model import Model, Population
from streamsim.models.moments import Moments, Scaling
from streamsim.models.newton import Solution
from streamsim.models.totals import Totals
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.rowmatrix import RowMatrix
from streamsim.passes.job import Job
from streamsim.passes.loop import Tally
from streamsim.passes.scoring import auxiliaries, auxiliary_totals
from streamsim.sampling.calibration import calibrate
from streamsim.sampling.sample import Sample
from streamsim.sampling.variance import Variance


@dataclass(frozen=True)
class Provenance:
    """Where the evidence came from. These are fields of the result too."""

    source: str = ""
    inputs: tuple[Path, ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)
    unmatched: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    exact: bool = False
    rounds: int = 0
    checks: int = 0
    pilot_rows: int = 0
    sample_rows: int | None = None
    """If not the sample's draws."""
    distinct_rows: int | None = None
    """If not the sample's."""
    wanted_sample_rows: int | None = None
    rows_unlabelled: int = 0
    estimator: str | None = None
    hausman_p: float | None = None

    @staticmethod
    def of(job: Job, **route: Any) -> Provenance:
        source, plan = job.source, job.plan
        if plan.size < plan.wanted_size and not route.get("exact"):
            route["wanted_sample_rows"] = plan.wanted_size
        return Provenance(source.name, source.paths, *source.census.remarks(), job.seconds, **route)


class Checked(NamedTuple):
    """The fit that passes over the table arrived at."""

    solution: Solution
    variance: Variance
    is_surveyed: bool = False
    """Whether the Hessian and the variance were summed over the table too."""

    def state(self) -> dict[str, Any]:
        solution = self.solution
        return self.variance._asdict() | {
            "fit": solution.fit.state(),
            "totals": solution.totals._asdict(),
            "problem": solution.problem,
            "doubt": solution.doubt,
            "is_surveyed": self.is_surveyed,
        }

    @staticmethod
    def from_state(state: dict[str, Any]) -> Checked:
        fit, totals = fit_from_state(state["fit"]), Totals(**state["totals"])
        solution = Solution(fit, totals, state["problem"], doubt=state.get("doubt", 0.0))
        return Checked(
            solution, Variance(state["full"], state["subsampling"]), state["is_surveyed"]
        )


@dataclass(frozen=True)
class Evidence:
    """Stored with a sample, it gives the same fit and the same verdict again."""

    sample: Sample
    table: Population
    tally: Tally
    provenance: Provenance
    start: Fit | None = None
    start_rows: int = 0
    """How many rows `start` was fitted to."""
    whitener: Floats | None = None
    """Of the calibration, if there was one."""
    auxiliaries: Floats | None = None
    """What the sample was calibrated on, unless that was its gradient at `start`."""
    checked: Checked | None = None

    def auxiliary_rows(self, part: slice) -> RowMatrix:
        if self.auxiliaries is not None:
            return RowMatrix(np.ascontiguousarray(self.auxiliaries[:, part]))
        assert self.start is not None
        return auxiliaries(self.start, self.sample.rows[part])

    def calibrated(self, totals: Floats) -> Evidence:
        tilted, whitener = calibrate(self.sample, self.auxiliary_rows, totals)
        return replace(self, sample=tilted, whitener=whitener)

    def handing_out(self, as_drawn: Sample) -> Evidence:
        """With weights that lead any library close to the checked fit, if there is one."""
        if not self.checked:
            return self
        fit, totals = self.checked.solution.fit, self.checked.solution.totals
        evidence = replace(self, sample=as_drawn, start=fit, start_rows=totals.rows)
        return evidence.calibrated(auxiliary_totals(fit, totals))

    def noting(self, **provenance: Any) -> Evidence:
        return replace(self, provenance=replace(self.provenance, **provenance))


def gather(
    model: Model,
    sample: Sample,
    tally: Tally,
    provenance: Provenance,
    scaling: Scaling | None = None,
    moments: list[Moments] | None = None,
    varies: Bools | bool = False,
) -> Evidence:
    """Refuses what cannot be fitted. The last three are whatever is known of the whole table."""
    check_enough(model, tally)
    if moments:
        merged = reduce(Moments.merge, moments)
        scaling = merged.scaling()
        check_varies(model, merged.mean[-1] + np.array([0, np.sqrt(merged.cross[-1, -1])]))
    else:
        check_varies(model, sample.rows.y, "row" if len(sample) == tally.used else "sampled row")
    moments = moments if moments and model.trusts(moments, sample.weighted()) else None
    scaling = scaling or model.moments(sample.weighted()).scaling()
    scaling = replace(scaling, varies=scaling.varies | varies)
    return Evidence(sample, Population(tally.used, scaling, moments), tally, provenance)
