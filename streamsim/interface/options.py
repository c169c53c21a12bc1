"""Every option, with its default and its help, declared once for Python and the command line."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, NamedTuple

from streamsim.interface.errors import StreamsimError, suggestion
from streamsim.interface.formula import Formula, parse_formula
from streamsim.interface.syntax import SMOOTHS


class Parts(NamedTuple):
    """What a model's name stands for."""

    family: str
    """A module of `models/families`."""
    solver: str = "glm"
    """Its key in `models/catalogue.py`, which settles the predictor and the kind of penalty."""
    takes: tuple[str, ...] = ("lambda_", "l1_ratio")
    """Of the options that only some models have."""
    title: str = ""
    """Where the family's will not do."""
    is_smooth: bool = True
    """Whether its loss has a curvature, as scores, streams and the passes' kernels need."""


_SPLINE = ("lambda_", "knots", "spacing", "basis")
MODELS = {
    "sim": Parts("gaussian", "single-index", _SPLINE, "Single-index model"),
    "ridge": Parts("gaussian", "least squares", ("lambda_", "folds"), "Ridge regression"),
    "lasso": Parts("gaussian", "least squares", title="Penalised linear regression"),
    "linear": Parts("gaussian", "least squares", ()),
    "logistic": Parts("binomial"),
    "probit": Parts("probit"),
    "poisson": Parts("poisson"),
    "negative-binomial": Parts("negative_binomial"),
    "gamma": Parts("gamma"),
    "tweedie": Parts("tweedie", takes=("lambda_", "l1_ratio", "power")),
    "multinomial": Parts("multinomial", "classes", ("lambda_",)),
    "quantile": Parts("quantile", "quantile", ("tau",), is_smooth=False),
}
CRITERIA = ("pi-tilde", "a-optimal", "l-optimal", "uniform", "response-free")
_OF_SMOOTH_LOSSES = ("criterion", "draw", "calibrate", "quick", "errors")
LEVEL = 0.95
MAX_KNOTS = 200
MAX_FOLDS = 100
MAX_THREADS = 1024
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}


def _option(default: Any, kind: type, help: str, metavar: str = "", **more: Any) -> Any:
    """`more` may hold flag, choices, least, most, and many ("commas" or "repeated")."""
    return field(default=default, metadata={"kind": kind, "help": help, "metavar": metavar, **more})


def _names(help: str, **more: Any) -> Any:
    return _option((), str, help, "A,B,…", many="commas", **more)


def _repeated(help: str, metavar: str) -> Any:
    return _option((), str, help + " May be repeated.", metavar, many="repeated")


@dataclass(frozen=True)
class _Checked:
    """Brings each option to its declared type, or says what is wrong with it."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            value, rules = getattr(self, declared.name), declared.metadata
            if value is None:
                value = declared.default
            elif "many" in rules:
                value = _several(value, rules["many"] == "commas")
            else:
                value = _one(declared.name.rstrip("_"), value, rules)
            object.__setattr__(self, declared.name, value)


@dataclass(frozen=True)
class Selection(_Checked):
    """Which table, columns and rows. A column is a name, a number from 0 or a dataset path."""

    formula: str | None = _option(
        None, str, "The response and the terms, as in R.", "'Y ~ A + log(B)'", flag="-f"
    )
    y: str | None = _option(
        None, str, "The response: a column name, number or dataset.", "NAME", flag="-y"
    )
    x: tuple[str, ...] = _names("The predictors. Default: every other numeric column.", flag="-x")
    linear: tuple[str, ...] = _names("Predictors that enter sim linearly, outside the index.")
    drop: tuple[str, ...] = _names("Columns to leave out of the default predictors.")
    categorical: tuple[str, ...] = _names("Columns to dummy-code, numeric ones too.")
    reference: tuple[str, ...] = _repeated(
        "A category's reference level. Default: its most frequent.", "COLUMN=LEVEL"
    )
    offset: str | None = _option(None, str, "A column added to the linear predictor.", "COLUMN")
    exposure: str | None = _option(None, str, "A column whose log is the offset.", "COLUMN")
    weights: str | None = _option(None, str, "A column of sampling weights.", "COLUMN")
    trials: str | None = _option(
        None, str, "A column of trials, of which the response counts the successes.", "COLUMN"
    )
    keep: tuple[str, ...] = _names("Further columns to copy to the output, such as an ID.")
    table: str | None = _option(None, str, "The table's path, where a file holds several.", "PATH")
    rows_axis: int | None = _option(
        None, int, "The axis of a matrix that runs over rows.", "0|1", least=0, most=1
    )
    rows: str | None = _option(None, str, "Use these rows only, counted from 0.", "START:STOP")
    where: tuple[str, ...] = _repeated(
        "Use the rows that meet this condition, such as 'age >= 18 and town in [A, B]'.",
        "CONDITION",
    )
    missing: tuple[str, ...] = _repeated("A value that stands for missing, such as -9999.", "VALUE")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (formula := self.parsed):
            return
        others = {"x": self.x, "linear": self.linear, "offset": formula.offsets and self.offset}
        if formula.response and self.y != formula.response.value:
            others["y"] = self.y
        for name in filter(others.get, others):
            raise StreamsimError(f"the formula takes the place of {name}, so give only one of them")

    @property
    def parsed(self) -> Formula | None:
        return None if self.formula is None else parse_formula(self.formula)

    @property
    def names_predictors(self) -> bool:
        """Whether a table's other columns are of no account."""
        return bool(self.x or (self.parsed and not self.parsed.nodes(".")))


@dataclass(frozen=True)
class Method(_Checked):
    """Which model, and how its sample is drawn."""

    model: str = _option(
        "sim",
        str,
        "The model; sim is the single-index model. A formula implies linear.",
        choices=MODELS,
    )
    lambda_: float | None = _option(
        None,
        float,
        "The penalty. Default: chosen for sim, ridge and a lasso, else none.",
        "VALUE",
        least=0,
    )
    l1_ratio: float | None = _option(
        None,
        float,
        "The lasso's share of the penalty, beside the ridge's. Default: 1 for lasso, else 0.",
        "R",
        least=0,
        most=1,
    )
    tau: float = _option(0.5, float, "Which quantile to fit.", "T", least=1e-9, most=1 - 1e-9)
    knots: int | None = _option(
        None,
        int,
        "Interior knots of sim's link, in place of its lattice.",
        "K",
        least=0,
        most=MAX_KNOTS,
    )
    spacing: str | None = _option(
        None, str, "Where those knots lie. Default: mixed.", choices=("equal", "mixed", "quantile")
    )
    basis: str = _option(
        "bspline",
        str,
        "The link's basis, which sets its penalty.",
        choices=("bspline", "truncated"),
    )
    folds: int | None = _option(
        None,
        int,
        "Choose ridge's penalty by K-fold cross-validation.",
        "K",
        least=2,
        most=MAX_FOLDS,
    )
    power: float = _option(1.5, float, "Tweedie's variance power.", "P", least=1, most=2)
    pilot: int | None = _option(
        None, int, "Rows in the pilot. Default: grows with the table.", "R0", least=1
    )
    size: int | None = _option(
        None, int, "Rows to draw. Default: grows with the table.", "R", least=1
    )
    criterion: str = _option("pi-tilde", str, "How rows are scored.", choices=CRITERIA)
    draw: str = _option(
        "multinomial",
        str,
        "How rows are drawn; priority needs no third pass.",
        choices=("multinomial", "priority"),
    )
    calibrate: bool = _option(True, bool, "Tilt the weights to the whole table's gradient.")
    estimator: str = _option(
        "auto",
        str,
        "How a response-free sample is weighted.",
        choices=("auto", "weighted", "unweighted"),
    )
    exact: bool = _option(False, bool, "Go on to the full-data optimum, in further passes.")
    quick: bool = _option(False, bool, "Stop after the three passes, without checking the fit.")
    errors: str = _option(
        "robust", str, "The kind of standard errors.", choices=("robust", "hc0", "classical")
    )
    seed: int | None = _option(
        None, int, "Seed of the draws. Default: picked and reported.", "S", least=0, most=2**63 - 1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in {name for parts in MODELS.values() for name in parts.takes} - {
            *self.parts.takes
        }:
            value = getattr(self, name)
            if value != getattr(Method, name) and (name, value) != ("lambda_", 0):
                owners = ", ".join(model for model, parts in MODELS.items() if name in parts.takes)
                raise StreamsimError(f"{name.rstrip('_')} belongs to {owners}, not to {self.model}")
        for name in () if self.parts.is_smooth else _OF_SMOOTH_LOSSES:
            if (value := getattr(self, name)) != getattr(Method, name):
                raise StreamsimError(f"{name}={value!r} does not apply to a {self.model} model")
        conflicts = {
            "power lies between 1 (--model poisson) and 2 (--model gamma)": self.power in (1, 2),
            "an l1_ratio is 0, or from 0.000001 to 1": 0 < self.l1_share < 1e-6,
            "give quick or exact, not both": self.quick and self.exact,
            "give folds or lambda, not both": self.folds and self.lambda_ is not None,
            "estimator belongs to the response-free criterion": self.estimator != "auto"
            and not self.response_free,
            "exact reads every response, so it cannot be response-free": self.exact
            and self.response_free,
            "a lasso checks its zeros against every response, so it cannot be fitted to labels "
            "or response-free rows": self.selects_columns and self.response_free,
        }
        for message, holds in conflicts.items():
            if holds:
                raise StreamsimError(message)

    @property
    def parts(self) -> Parts:
        return MODELS[self.model]

    @property
    def has_classes(self) -> bool:
        """Whether the response is read as labels, even if they are numbers."""
        return self.parts.solver == "classes"

    @property
    def l1_share(self) -> float:
        return float(self.model == "lasso") if self.l1_ratio is None else self.l1_ratio

    @property
    def selects_columns(self) -> bool:
        """Whether the penalty has an L1 part."""
        return self.l1_share > 0 and self.lambda_ != 0

    @property
    def is_checked(self) -> bool:
        """Whether a sample's fit is checked against its table."""
        return self.exact or (self.calibrate and not (self.quick or self.response_free))

    @property
    def response_free(self) -> bool:
        return self.criterion == "response-free"


class IndexMethod(Method):
    """A family's model, for a formula with an index."""

    @property
    def parts(self) -> Parts:
        own = MODELS[self.model]
        return own._replace(solver="single-index", takes=(*own.takes, *_SPLINE))


@dataclass(frozen=True)
class Resources(_Checked):
    """What a job may use of the machine."""

    threads: int | None = _option(
        None, int, "Threads. Default: one for each core.", "T", least=1, most=MAX_THREADS
    )
    memory: str | None = _option(None, str, "A memory budget, such as 300MB or 2GB.", "SIZE")

    @property
    def memory_bytes(self) -> int | None:
        if self.memory is None:
            return None
        match = re.fullmatch(r"(\d+\.?\d*) *([kmgt]?)(?:i?b)?", self.memory.strip().lower())
        if not match:
            raise StreamsimError(f'memory must be a size such as 300MB or 2GB, not "{self.memory}"')
        return int(float(match[1]) * _UNITS[match[2]])


def split_options(
    options: Mapping[str, Any], route: str = "", **fixed: Any
) -> tuple[Selection, Method, Resources]:
    """Sort keyword arguments into their groups, checking each.

    `fixed` holds the options that can have only one value on this route. Another is refused.
    """
    groups = (Selection, Method, Resources)
    names = [[declared.name for declared in fields(group)] for group in groups]
    known = [name for group in names for name in group]
    given = {"lambda_" if name == "lambda" else name: value for name, value in options.items()}
    for name in given.keys() - known:
        raise StreamsimError(f'there is no option "{name}".{suggestion(name, known)}')
    for name, value in fixed.items():
        if given.get(name) is None:
            given[name] = value
        elif given[name] != value and str(given[name]).lower() != value:
            raise StreamsimError(f"{name}={given[name]!r} does not apply to {route}")
    selection, method, resources = ({n: given[n] for n in group if n in given} for group in names)
    chosen = Selection(**selection)
    formula, has_index = chosen.parsed, False
    if formula:  # a linear model with an index among its terms is sim
        model, has_index = (
            Method(method.get("model") or "linear").model,
            bool(formula.nodes("index")),
        )
        method["model"] = "sim" if has_index and model == "linear" else model
    if route and not (plain := Method(method.get("model", Method.model))).parts.is_smooth:
        raise StreamsimError(
            f"a {plain.model} model does not work with {route}: it is fitted by several passes "
            "over a table"
        )
    settled = (IndexMethod if has_index and method["model"] != "sim" else Method)(**method)
    if formula:
        _check_terms(formula, settled)
    return chosen, settled, Resources(**resources)


def _check_terms(formula: Formula, method: Method) -> None:
    name = "a lasso" if method.l1_share else f"a {method.model} model"
    for index in formula.nodes("index"):
        if method.l1_share or MODELS[method.model].solver not in ("glm", "single-index"):
            raise formula.text.mistake(index, f"{name} takes no index; sim does")
    has_index = method.parts.solver == "single-index"
    inside = [node for index in formula.nodes("index") for node in index.walk()]
    for smooth in formula.nodes(*SMOOTHS):
        if method.l1_share or method.model in ("ridge", "quantile"):
            raise formula.text.mistake(smooth, f"{name} takes no smooths. Use poly or cut")
        if has_index and (not inside or any(node is smooth for node in inside)):
            advice = "Put it beside one, as in index(a, b) + s(z)"
            raise formula.text.mistake(smooth, f"an index takes no smooths. {advice}")
    if has_index and not formula.has_intercept:
        raise StreamsimError("an index's link has a level of its own, so leave out the - 1")


def split_arrays(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The roles that are filled by an array instead of a column's name, and the other options."""
    arrays = {
        role: options[role]
        for role in ("y", "offset", "exposure", "weights", "trials")
        if not isinstance(options.get(role), str | Integral | None)
    }
    return arrays, {name: value for name, value in options.items() if name not in arrays}


def _several(value: Any, commas: bool) -> tuple[str, ...]:
    if isinstance(value, str):
        return tuple(filter(None, map(str.strip, value.split(",")))) if commas else (value,)
    if isinstance(value, Mapping):
        return tuple(f"{key}={item}" for key, item in value.items())
    return tuple(map(str, value)) if isinstance(value, Iterable) else (str(value),)


def _one(name: str, value: Any, rules: Mapping[str, Any]) -> Any:
    kind = rules["kind"]
    if "choices" in rules:
        choice = str(value).lower()
        if choice not in rules["choices"]:
            raise StreamsimError(
                f'{name} must be one of {", ".join(rules["choices"])}, not "{value}"'
            )
        return choice
    if isinstance(value, slice | range) and value.step in (None, 1):
        return f"{value.start or ''}:{'' if value.stop is None else value.stop}"
    if kind in (int, float):
        least, most = rules["least"], rules.get("most", math.inf)
        finite = isinstance(value, Integral) or (isinstance(value, Real) and math.isfinite(value))
        if not (finite and kind(value) == value and least <= value <= most):
            bounds = f"from {least} to {most}" if most < math.inf else f"of at least {least}"
            noun = "whole number" if kind is int else "number"
            raise StreamsimError(f"{name} must be a {noun} {bounds}, not {value}")
    return kind(value)
