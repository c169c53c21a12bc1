"""The result of a fit. What only some jobs need is imported on use."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from streamsim.files.trees import reading_stored
from streamsim.numerics.arrays import Floats
from streamsim.results.estimates import Estimates
from streamsim.results.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(Estimates):
    """A fitted model; see docs/python.md."""

    def predict(
        self, X: Any, *, offset: ArrayLike | None = None, exposure: ArrayLike | None = None
    ) -> Floats:
        """The mean response for each row of an array, frame or file; NaN for incomplete ones.

        With `classes`, a column of probabilities for each of them.
        """
        columns = self.predict_columns(X, offset=offset, exposure=exposure)
        if not self.classes:
            return columns["prediction"]
        return np.column_stack([columns[f"probability[{one}]"] for one in self.classes])

    def predict_columns(
        self, X: Any, *, index: bool = False, level: float | None = None, **options: Any
    ) -> dict[str, Floats]:
        """`prediction`; and on request `index`, and `lower` and `upper` at a confidence level."""
        from streamsim.results.prediction import predict_in_memory

        return predict_in_memory(self, X, index, level, options)

    def summary(self) -> Summary:
        """A text that a notebook shows as a table."""
        return Summary(self)

    def plot(self, path: str | os.PathLike[str] | None = None, *, force: bool = False) -> Figure:
        """The link, the coefficients and the residuals; saved too, if a path is given."""
        from streamsim.results.plots import plot

        return plot(self, path, force)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        from streamsim.results.model_file import save_model

        save_model(self, path, force)

    def __repr__(self) -> str:
        state = "" if self.converged else ", not converged"
        size = f"{self.rows:,} rows, {len(self.columns)} columns"
        return f"<streamsim.Result: {self.model}, {size}{state}>"


def load(path: str | os.PathLike[str]) -> Result:
    """Read a model that `fit --out` or `Result.save` wrote."""
    from streamsim.results.model_file import read_model

    with reading_stored(path, "model"):
        return Result(**read_model(path))
