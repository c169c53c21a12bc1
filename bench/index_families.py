"""A family's single index against a plain fit to every row: the direction's error, and coverage."""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import expit
from threadpoolctl import threadpool_limits

import streamsim
from streamsim.numerics.arrays import Floats

from . import pages

BETA = np.array([2, 1, -1, 0]) / np.sqrt(6)
FORMULA = "y ~ index(a, b, c, d) + z"
DESIGNS: dict[str, Callable[[Floats], Floats]] = {
    "logistic, valley": lambda u: u * u - 1.5,
    "logistic, wave": lambda u: 2 * np.sin(2 * u),
    "logistic, no events below": lambda u: 1 - np.logaddexp(0, -2 * u) ** 2,
    "logistic, rare": lambda u: np.abs(u) * 1.5 - 6,
    "poisson, bump": lambda u: 1 - u * u,
}


def simulated(
    design: str, rows: int, seed: int
) -> tuple[dict[str, Floats], dict[str, Any], Floats]:
    """A table, the options that fit it, and its true means."""
    random, model = np.random.default_rng(seed), design.partition(",")[0]
    x = random.normal(size=(5, rows))
    eta = DESIGNS[design](BETA @ x[:4]) + 0.5 * x[4]
    mean = expit(eta) if model == "logistic" else np.exp(eta)
    y = random.random(rows) < mean if model == "logistic" else random.poisson(mean)
    table = dict(zip("abcdz", x, strict=True), y=1.0 * y)
    return table, {"formula": FORMULA, "model": model}, mean


def plain_fit(table: dict[str, Floats], model: str) -> Floats:
    """Fisher's scoring from the true direction, with a lightly penalised spline on even knots."""
    x, z, y = np.column_stack([table[name] for name in "abcd"]), table["z"], table["y"]
    knots, beta, own = np.arange(-7.5, 7.6, 0.5), BETA, np.zeros(28)
    steps = np.pad(np.diff(np.eye(27), 2, axis=0), ((0, 0), (0, 4)))
    penalty = 0.1 * steps.T @ steps
    for _ in range(20):
        u, across = x @ beta, np.linalg.svd(beta[None])[2][1:]
        linear = np.column_stack([BSpline.design_matrix(u, knots, 3).toarray(), z])
        mean = expit(linear @ own) if model == "logistic" else np.exp(linear @ own)
        weight = mean * (1 - mean) if model == "logistic" else mean
        jacobian = np.hstack([linear, x @ across.T * BSpline(knots, own[:-1], 3)(u, 1)[:, None]])
        gradient = (y - mean) @ jacobian - penalty[:, :28] @ own
        step = np.linalg.solve(
            jacobian.T * weight @ jacobian + penalty + 1e-6 * np.eye(31), gradient
        )
        own, beta = own + step[:28], beta + step[28:] @ across
        beta /= np.linalg.norm(beta)
        if gradient @ step < 1e-3:
            break
    return beta


def compare(design: str, rows: int, repeats: int) -> list[object]:
    errors, covered, distances, failed = [], [], [], 0
    for seed in range(repeats):
        table, options, _ = simulated(design, rows, seed)
        options |= {"seed": seed, "threads": 1, "pilot": rows // 10, "size": rows // 5}
        result = streamsim.fit(table, **options)
        truth = np.append(np.sign(result.coef[:4] @ BETA) * BETA, 0.5)
        plain = plain_fit(table, options["model"])
        errors.append(
            [np.square(a - b).sum() for a, b in ((result.coef[:4], truth[:4]), (plain, BETA))]
        )
        covered += list(np.abs(result.coef - truth) < 1.96 * result.se)
        failed += not result.converged
        if seed % 10 == 0:
            exact = streamsim.fit(table, exact=True, **options)
            distances.append(np.mean(np.square((result.coef - exact.coef) / exact.se)))
    ratio = np.sqrt(np.divide(*np.sum(errors, axis=0)))
    return [design, f"{ratio:.2f}", f"{np.mean(covered):.1%}", f"{np.mean(distances):.2g}", failed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=40)
    arguments = parser.parse_args()
    header = ["design", "error over the plain fit's", "coverage", "distance", "not converged"]
    with threadpool_limits(1):
        found = [compare(design, arguments.rows, arguments.repeats) for design in DESIGNS]
    pages.publish("index-families", pages.table(header, found))


if __name__ == "__main__":
    main()
