"""The link at a given index, for every λ at once, and the two values of λ that a fit uses."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from streamsim.models.index.lattice import FINEST
from streamsim.models.index.predictor import SingleIndex
from streamsim.models.index.smooths import Smooths
from streamsim.models.index.sweep import ONE, RESIDUAL, SQUARE, Hints, Sweep
from streamsim.models.linear import roughness as additive
from streamsim.models.penalty import Penalty
from streamsim.models.spline import Knots
from streamsim.numerics.arrays import Floats
from streamsim.numerics.linear_algebra import inverse_root

# Powers of ten, over the λ at which data and penalty weigh the same on a typical B-spline.
_POWERS = np.linspace(-12, 10, 111)
_MOST_ROWS = 5000  # the least pilot: the search must be able to see the link that it uses
_ADAPTING = 0.25  # what each slope adds to the price of a degree of freedom
_BEND_PRICE = 10  # degrees of freedom, for a bend of the link's whole height between two knots
_STALE = 1.02  # times the deviance that the detail should leave
_PLAUSIBLE = 4.0  # χ² at 95%


@dataclass(frozen=True)
class Smoother:
    """In coordinates where the Gram matrix and the penalty are both diagonal."""

    sweep: Sweep
    knots: Knots
    axes: Floats
    data: Floats
    rough: Floats
    """For λ = 1."""
    own: Floats
    """The link that the sweep was made with, less its level."""
    pull: Floats
    unit: float
    explained: float
    straight: int
    """How many of the axes have no penalty."""
    slopes: int
    """Those that are free to move."""
    hints: Hints
    height: float
    """The range of the pieces' mean responses."""

    @classmethod
    def of(cls, index: SingleIndex, sweep: Sweep, basis: str, hints: Hints) -> Self:
        knots, weight = index.spline.knots, sweep.total(ONE)
        gram, root = sweep.gram(knots, ONE), np.sqrt(sweep.weight) * knots.roughness(basis)
        roughness, mass = root.T @ root, gram.sum(axis=0)
        sizes = np.abs(mass)  # a B-spline is negative at rows that a step threw beyond the knots
        unit = float(sizes @ np.diagonal(gram) / (sizes @ np.diagonal(roughness) or 1.0))
        both = gram + unit * roughness
        white = inverse_root(both)
        axes = white.T @ np.linalg.eigh(white @ gram @ white.T).eigenvectors
        data = np.maximum(((gram @ axes) * axes).sum(axis=0), 0)
        link = index.spline.coefficients - mass @ index.spline.coefficients / weight
        own = axes.T @ (gram @ link + unit * root.T @ (root @ link))
        rough, pull = np.square(root @ axes).sum(axis=0), sweep.along(knots, RESIDUAL) @ axes
        rest = (
            float(link @ gram @ link),
            2 if basis == "bspline" else 4,
            index.free_slopes,
            hints,
            np.ptp(sweep.means(index)[1]),
        )
        return cls(sweep, knots, axes, data, rough, own, pull, unit, *rest)

    @cached_property
    def _squares(self) -> float:
        return float(self.sweep.total(RESIDUAL, pulled=True))

    def stiffness(self, penalty: float | Floats) -> Floats:
        return np.maximum(self.data + np.multiply.outer(penalty, self.rough), 1e-14)

    def change(self, penalty: float | Floats) -> Floats:
        """From the sweep's own link to the best one."""
        pull = self.pull - np.multiply.outer(penalty, self.rough * self.own)
        return pull / self.stiffness(penalty)

    def deviance(self, penalty: float | Floats) -> Floats:
        change = self.change(penalty)
        left = self._squares - (change * (2 * self.pull - self.data * change)).sum(axis=-1)
        return np.maximum(left, 1e-14 * self._squares + 1e-300)

    def error(self, penalty: float | Floats) -> Floats | float:
        """How much of that deviance is doubt, which a sweep at the best link would remove."""
        return 0.0

    def dispersion(self, penalty: float) -> float:
        """Times the rows' weight."""
        return float(self.deviance(penalty))

    def objective(self, penalty: float | Floats) -> Floats:
        return self.deviance(penalty) + self.bending(penalty)

    def bending(self, penalty: float | Floats) -> Floats:
        return np.asarray(penalty * (np.square(self.own + self.change(penalty)) @ self.rough))

    def freedom(self, penalty: float | Floats) -> Floats:
        return (self.data / self.stiffness(penalty)).sum(axis=-1)

    def bounded(self, penalty: float) -> float:
        """Outside these the fit does not change, but rounding takes over."""
        return float(np.clip(penalty, *self.unit * 10 ** _POWERS[[0, -1]]))

    @property
    def tails(self) -> Floats:
        """The sweep's noise, unless a step has moved rows off the detail that it was taken with."""
        hints, noise = self.hints, self.sweep.noise
        return hints.tails if hints.tails is not None and self._is_stale else noise

    @cached_property
    def _is_stale(self) -> bool:
        return bool(self.sweep.noise[0] > _STALE * self.deviance(self.hints.loosest))

    def has_firm_penalty(self, knots: Knots, most: float) -> bool:
        """Whether the link's λ is the same under normal noise, and so owes nothing to the hints.

        A sample's detail can misfit a few of the table's rows, which then pass for heavy tails.
        """
        squares = self.sweep.noise[0]
        normal = self.sweep._replace(noise=np.array([squares, 3 * squares**2 / self.sweep.rows]))
        plain = replace(self, sweep=normal, hints=Hints()).for_link(knots, most)[0]
        return self.tails is self.sweep.noise and self.for_link(knots, most)[0] < 1.5 * plain

    @cached_property
    def effective_rows(self) -> float:
        """As many as the index's link is made flexible for.

        A few large residuals count as few rows, and each slope is a further way of steering rows
        onto the link's bends. Detail that is faint beside both noise and signal is left out.
        """
        squares, fourth = self.tails
        used = min(float(self.freedom(self._least_penalty)) + self.slopes + 1, self.sweep.rows - 1)
        on_new_rows = squares / (1 - used / self.sweep.rows) ** 2
        signal = max((self.explained + self._squares) / (on_new_rows or 1e-100) - 1, 1e-100)
        even, plain = 3 * squares**2 / (fourth or 1.0), _MOST_ROWS / min(signal, 1)
        steered = min(even, plain, self.sweep.rows) / (1 + _ADAPTING * self.slopes)
        return float(min(max(steered, min(signal, _MOST_ROWS), 1), self.sweep.rows))

    @cached_property
    def loosest(self) -> float:
        """Any looser, and the link would soar between rows to fit them a little better."""
        bending = _BEND_PRICE * self._bend_price * (2 * FINEST) ** 3
        return self.bounded(max(bending, self._least_penalty))

    @property
    def _bend_price(self) -> float:
        """That of a degree of freedom, over the link's squared height."""
        price = self.deviance(self._least_penalty) / self.sweep.weight / self.effective_rows
        return float(price / (self.height**2 or 1.0))

    @cached_property
    def _least_penalty(self) -> float:
        """It leaves two thirds of the rows to tell the noise by."""
        freedom = self.freedom(self.unit * 10**_POWERS)
        allowed = freedom[-1] + (self.sweep.rows - self.slopes) / 3
        return float(self.unit * 10 ** np.interp(-allowed, -freedom, _POWERS))

    def criterion(self, penalty: float | Floats, effective_rows: float) -> Floats:
        """GCV's logarithm, with each degree of freedom priced as in so many rows."""
        freedom, rows = self.freedom(penalty), self.sweep.rows
        left = np.maximum(1 - (freedom + self.slopes) / rows, 1e-6)
        return np.log(self.deviance(penalty) / left**2) + freedom * (2 / effective_rows - 2 / rows)

    def for_index(self) -> float:
        """By REML, which moves λ downhill on the same objective as the index, so both settle."""
        penalties, bent = self._penalties, np.argsort(self.rough)[self.straight :]
        rough = np.multiply.outer(penalties, np.maximum(self.rough[bent], 1e-300))
        surprise = np.log1p(self.data[bent] / rough).sum(axis=1)
        return self._least(np.log(self.objective(penalties)) + surprise / self.effective_rows)

    def for_link(self, knots: Knots, most: float) -> tuple[float, float]:
        """The best λ by Mallows's Cp, with each row's own noise; and the least plausible one."""
        noise = ((self.sweep.gram(knots, SQUARE) @ self.axes) * self.axes).sum(axis=0)
        noise, penalties = np.minimum(noise, self._most_noise * self.data), self._penalties
        left = np.maximum(1 - self.freedom(penalties) / self.sweep.rows, 1e-6)
        optimism = 2 * (np.maximum(noise, 0) / self.stiffness(penalties)).sum(axis=1) / left
        risk = self.deviance(penalties) + optimism
        best = min(self._least(risk), most)
        excess = np.minimum.accumulate(risk - risk.min()) / (self.noise or 1.0)
        return best, min(best, np.exp(np.interp(-_PLAUSIBLE, -excess, np.log(penalties))))

    @property
    def _most_noise(self) -> float:
        """The stiff link's misfit is not noise: the detailed one's residuals set a bound."""
        squares, fourth = self.tails
        return float(fourth / (squares or 1.0))

    @property
    def noise(self) -> float:
        """The variance of a row's w·e, for each unit of weight."""
        return float(self.sweep.total(SQUARE) / self.sweep.total(ONE))

    @cached_property
    def _penalties(self) -> Floats:
        every = self.unit * 10**_POWERS
        return np.append(self.loosest, every[every > 1.001 * self.loosest])

    def _least(self, values: Floats) -> float:
        """The vertex of a parabola through the least three, so that λ moves smoothly."""
        best = int(np.argmin(values))
        if not 0 < best < len(values) - 1:
            return float(self._penalties[best])
        at = np.log(self._penalties[best - 1 : best + 2])
        slopes, middles = np.diff(values[best - 1 : best + 2]) / np.diff(at), (at[1:] + at[:-1]) / 2
        return float(np.exp(np.interp(0.0, slopes, middles)))


@dataclass(frozen=True)
class Roughness(Penalty):
    """On the spline, whose coefficients are a predictor's last parameters."""

    basis: str
    ridge: Floats | float = 0.0
    """On each slope."""
    smooths: Smooths | None = None

    @property
    def curves(self) -> tuple[additive.CurvePenalty, ...]:
        return self.smooths.penalty.curves if self.smooths else ()

    def root(self, predictor: SingleIndex) -> Floats:
        bending = np.sqrt(self.strength) * predictor.spline.knots.roughness(self.basis)
        ridge = np.sqrt(np.broadcast_to(self.ridge, len(predictor.slopes)))
        slopes = np.eye(len(ridge), len(predictor.parameters))[ridge > 0] * ridge[ridge > 0, None]
        if self.smooths:
            own = np.pad(self.smooths.root(predictor), ((0, 0), (0, bending.shape[1])))
            slopes = np.vstack([slopes, own])
        return np.vstack([slopes, np.pad(bending, ((0, 0), (len(ridge), 0)))])

    def state(self) -> dict[str, Any]:
        own = super().state()
        return (
            own | {"smooths": smooths.penalty.state()} if (smooths := own.pop("smooths")) else own
        )

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        smooths = state.get("smooths") and Smooths(additive.Roughness.from_state(state["smooths"]))
        return super().from_state(state | {"smooths": smooths})
