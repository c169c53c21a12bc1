"""The models by name, and their fits in stored form."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from streamsim.design.schema import Schema
from streamsim.interface.errors import DataError
from streamsim.interface.options import Method
from streamsim.models.families import FAMILIES
from streamsim.models.fit import Fit
from streamsim.models.glm import GlmFit, Logistic, PoissonRegression
from streamsim.models.index_fit import IndexFit
from streamsim.models.least_squares import Linear, Ridge
from streamsim.models.model import Model
from streamsim.models.moments import Scaling
from streamsim.models.single_index import SingleIndex

_MODELS: dict[str, type[Model]] = {
    "sim": SingleIndex,
    "ridge": Ridge,
    "linear": Linear,
    "logistic": Logistic,
    "poisson": PoissonRegression,
}
_FITS: dict[str, type[GlmFit | IndexFit]] = {GlmFit.kind: GlmFit, IndexFit.kind: IndexFit}


def make_model(method: Method, schema: Schema) -> Model:
    kind, columns = _MODELS[method.model], schema.columns
    linear_columns = schema.linear_columns if kind is SingleIndex else 0
    if len(columns) == linear_columns:
        raise DataError("there is no predictor" + " left for the index" * bool(linear_columns))
    if schema.response_levels and not kind.takes_text:
        raise DataError(
            f'column "{schema.response}" is not numeric; only --model logistic takes text'
        )
    if schema.exposure and kind is not PoissonRegression:
        raise DataError("--exposure belongs to --model poisson; other models take --offset")
    return kind(method, columns, linear_columns)


def scaling_from_state(state: dict[str, Any]) -> Scaling:
    centre = np.array(state["centre"], float).ravel()
    scale = np.array(state["scale"], float).reshape(centre.shape)
    return Scaling(centre, scale, np.array(state["varies"], bool).reshape(centre.shape))


def fit_state(fit: Fit) -> dict[str, Any]:
    state = {
        "kind": fit.kind,
        "family": {"name": fit.family.name, **asdict(fit.family)},
        **asdict(fit.scaling),
        "slopes": fit.slopes,
        "kept": fit.kept,
        "penalty": fit.penalty,
        **fit.state(),
    }
    if isinstance(fit, IndexFit) and fit.rivals:
        state["rivals"] = [fit_state(rival) for rival in fit.rivals]
    return state


def fit_from_state(state: dict[str, Any]) -> Fit:
    family, scaling = dict(state["family"]), scaling_from_state(state)
    shared = {
        "family": FAMILIES[family.pop("name")](**family),
        "scaling": scaling,
        "slopes": np.array(state["slopes"], float).reshape(scaling.centre.shape),
        "kept": np.array(state["kept"], bool).reshape(scaling.centre.shape),
        "penalty": float(state["penalty"]),
    }
    fit = _FITS[state["kind"]].from_state(shared, state)
    if "rivals" in state and isinstance(fit, IndexFit):
        return replace(fit, rivals=tuple(map(fit_from_state, state["rivals"])))  # type: ignore[arg-type]
    return fit
