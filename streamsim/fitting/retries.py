"""Whether another round would pay."""

from dataclasses import dataclass

import numpy as np

from streamsim.fitting.conclusion import Conclusion
from streamsim.interface.options import Method

_MOST_ROUNDS = 5
_MOST_SEARCHES = 4
_SETBACK = 30
# The share of the full fit's variance that a round may add. A curve's pilot is the rougher.
_TOLERABLE, _TOLERABLE_WITH_A_CURVE = 0.4, 0.75


@dataclass
class Rounds:
    pilot_rows: int
    number: int = 1
    searches: int = 0
    least_distance: float = np.inf

    def go_on(self, found: Conclusion) -> bool:
        is_first = self.number == 1
        gives_up = self.number >= _MOST_ROUNDS or (found.solution.problem and not is_first)
        if gives_up or self.searches or not found.model.method.calibrate:
            return False
        self.number += 1
        if found.model.method.is_checked:  # which removes the noise
            return bool(found.verdict.problem)
        # Past the second round, more seldom help, unless this one fell far behind an earlier one.
        could_improve = is_first or found.distance > _SETBACK * self.least_distance
        self.least_distance = min(self.least_distance, found.distance)
        return bool(found.verdict.problem) or (could_improve and self._is_noisy(found))

    def may_search(self, method: Method) -> bool:
        return self.searches < _MOST_SEARCHES and method.criterion != "uniform"

    def search(self) -> None:
        """For rows that a check found to be lacking."""
        self.number, self.searches = self.number + 1, self.searches + 1

    def _is_noisy(self, found: Conclusion) -> bool:
        """Over twice the distance that these sizes give with a good pilot, and enough to matter."""
        model, evidence = found.model, found.evidence
        cells = evidence.table.rows * model.schema.width
        usual = 1.5 * cells / (self.pilot_rows * evidence.sample.draws)
        tolerable = _TOLERABLE_WITH_A_CURVE if model.predictor.is_flexible else _TOLERABLE
        return found.distance > max(tolerable, 2 * usual)
