"""Models from their names, and fits from their stored form."""

import importlib
from typing import Any

from streamsim.design.schema import Schema
from streamsim.interface.errors import DataError
from streamsim.interface.options import MODELS, Method
from streamsim.models.families.family import Family
from streamsim.models.fit import Fit
from streamsim.models.model import Model

# Imported on first use. A stored fit's kind is its key here.
_SOLVERS = {
    "least squares": ("linear.least_squares", "LeastSquares"),
    "glm": ("linear.glm", "Glm"),
    "additive": ("linear.additive", "Additive"),
    "classes": ("classes.model", "Classes"),
    "lasso": ("linear.lasso", "Lasso"),
    "quantile": ("quantile.model", "QuantileModel"),
    "single-index": ("index.model", "SingleIndexModel"),
}


def make_model(method: Method, schema: Schema) -> Model:
    family = family_named(method.parts.family)
    if schema.response_levels and not family.takes_text:
        raise DataError(
            f'column "{schema.response}" is not numeric; '
            "only logistic, probit and multinomial take text"
        )
    if schema.exposure and not family.takes_exposure:
        raise DataError("--exposure needs a log link, as --model poisson has; use --offset")
    if schema.trials and not family.takes_trials:
        raise DataError(f"--trials belongs to logistic and probit, not to {method.model}")
    if schema.trials and schema.response_levels is not None:
        raise DataError(f'with --trials, column "{schema.response}" must hold counts of successes')
    solver = method.parts.solver
    solver = "additive" if schema.has_smooths and solver != "single-index" else solver
    solver = "lasso" if method.selects_columns else solver
    model: Model = _imported(*_SOLVERS[solver])(method, schema, family)
    awaits_levels = any(term.levels == () for term in schema.factors)  # in a stream's later batches
    if (
        not awaits_levels
        and len(model.columns) == schema.linear_columns * model.predictor.is_flexible
    ):
        raise DataError("there is no predictor" + " left for the index" * bool(model.columns))
    return model


def family_named(name: str) -> type[Family]:
    if name not in (parts.family for parts in MODELS.values()):
        raise KeyError(name)
    return _imported(f"families.{name}", name.title().replace("_", ""))


def fit_from_state(state: dict[str, Any]) -> Fit:
    constants = dict(state["family"])
    family = family_named(constants.pop("name")).from_state(constants)
    kind = "additive" if "curves" in state else "lasso" if "l1_ratio" in state else state["kind"]
    model = _imported(*_SOLVERS[kind])
    fit: Fit = model.fit_type(
        family, model.predictor.from_state(state), model.penalty.from_state(state)
    )
    return fit


def _imported(module: str, name: str) -> Any:
    return getattr(importlib.import_module(f"streamsim.models.{module}"), name)
