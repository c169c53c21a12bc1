"""Models from their names, and fits from their stored form."""

import importlib
from typing import Any

from streamsim.design.schema import Schema
from streamsim.interface.errors import DataError
from streamsim.interface.options import MODELS, Method
from streamsim.models.families.family import Family
from streamsim.models.fit import Fit
from streamsim.models.index.search import SingleIndexModel
from streamsim.models.linear.glm import Glm
from streamsim.models.linear.least_squares import LeastSquares
from streamsim.models.model import Model

_MODELS: dict[str, type[Model]] = {
    "least squares": LeastSquares,
    "glm": Glm,
    "single-index": SingleIndexModel,
}


def make_model(method: Method, schema: Schema) -> Model:
    family = family_named(method.parts.family)
    if schema.response_levels and not family.takes_text:
        raise DataError(
            f'column "{schema.response}" is not numeric; only --model logistic takes text'
        )
    if schema.exposure and not family.takes_exposure:
        raise DataError("--exposure needs a log link, as --model poisson has; use --offset")
    model = _MODELS[method.parts.solver](method, schema, family)
    if len(model.columns) == schema.linear_columns * model.predictor.is_flexible:
        raise DataError("there is no predictor" + " left for the index" * bool(model.columns))
    return model


def family_named(name: str) -> type[Family]:
    if name not in (parts.family for parts in MODELS.values()):
        raise KeyError(name)
    module = importlib.import_module(f"streamsim.models.families.{name}")
    return getattr(module, name.title().replace("_", ""))


def fit_from_state(state: dict[str, Any]) -> Fit:
    constants = dict(state["family"])
    family = family_named(constants.pop("name"))(**constants)
    model = {model.predictor.kind: model for model in _MODELS.values()}[state["kind"]]
    return Fit(family, model.predictor.from_state(state), model.penalty.from_state(state))
