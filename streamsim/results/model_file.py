"""A result as versioned JSON. docs/formats.md describes it."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from streamsim.design.schema import Schema
from streamsim.files.kinds import Kind
from streamsim.files.outputs import output
from streamsim.files.trees import check_format
from streamsim.models.catalogue import fit_from_state
from streamsim.results.estimates import Estimates, Fitted, plain

FORMAT, FORMAT_VERSION = "streamsim-model", 2
_ARRAYS = ("coef", "se", "se_subsampling", "effects", "effects_se")
_OPTIONAL = ("widening", "empty_cells")


def save_model(result: Estimates, path: str | os.PathLike[str], force: bool) -> None:
    fitted = result.fitted
    parameters = fitted.fit.state() | {"covariance": fitted.covariance}
    parameters |= {name: v for name in _OPTIONAL if (v := getattr(fitted, name)) is not None}
    if (mixing := parameters.get("mixing")) is not None:
        parameters["mixed_covariance"] = fitted.covariance
        parameters["covariance"] = mixing.T @ fitted.covariance @ mixing
    state = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        **result.to_dict(),
        "schema": plain(fitted.schema.state()),
        "parameters": plain(parameters),
        "points": plain(fitted.points.T),
    }
    state["checksum"] = _checksum(state)
    with output(path, Kind.MODEL, result.inputs, force) as temporary:
        temporary.write_text(_layout(state) + "\n", encoding="utf-8")


def read_model(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The fields of its result."""
    state = json.loads(Path(path).read_text(encoding="utf-8-sig"))
    check_format(path, state, FORMAT, FORMAT_VERSION)
    if state.pop("checksum") != _checksum(state):
        raise ValueError("its contents do not match its checksum")
    parameters, points = state.pop("parameters"), np.array(state.pop("points"), float).T
    covariance = np.array(parameters.get("mixed_covariance", parameters["covariance"]), float)
    more = {name: np.array(parameters[name], float) for name in _OPTIONAL if name in parameters}
    schema = Schema.from_state(state.pop("schema"))
    fitted = Fitted(fit_from_state(parameters), covariance, schema, points, **more)
    if state["format_version"] == 1:  # its deviance is that of weights with a mean of 1
        state |= {"total_weight": state["rows"], "unmatched": [], "checks": 0}
    del state["format"], state["format_version"]
    state |= {name: np.array(state[name], float) for name in _ARRAYS if state.get(name) is not None}
    for name in ("intercept", "intercept_se"):
        state[name] = np.array(state[name], float) if isinstance(state[name], list) else state[name]
    if path_ := state.get("path"):
        state["path"] = {name: np.array(values, float) for name, values in path_.items()}
    return dict(lambda_=state.pop("lambda"), **state, fitted=fitted, inputs=(Path(path),))


def _checksum(state: dict[str, Any]) -> str:
    """Of the values, so that a tool may indent the file or write 1.0 as 1."""
    values = json.loads(json.dumps(state), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def _layout(value: Any, indent: str = "") -> str:
    """A line for each field, and for each row of a matrix."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        lines = [f"{inner}{json.dumps(key)}: {_layout(item, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], list | dict):
        return "[\n" + ",\n".join(inner + json.dumps(item) for item in value) + f"\n{indent}]"
    return json.dumps(value)
