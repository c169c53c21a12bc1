"""The panels of a multinomial fit, beside its coefficients."""

from typing import TYPE_CHECKING

import numpy as np

from streamsim.results.confusion import BINS, Confusion
from streamsim.results.estimates import Estimates
from streamsim.results.plot_style import ACCENT, LINE, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_WRITTEN = 10


def confusion(axes: Axes, result: Estimates) -> None:
    groups = Confusion(*result.fitted.points.T)
    names = [short(label) for label in result.fitted.schema.response_levels or ()]
    shares = np.zeros((len(names), len(names)))
    np.add.at(shares, (groups.observed.astype(int), groups.likeliest.astype(int)), groups.share)
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    size = min(9, 240 / len(names))
    turn = 90 * (len(names) * max(map(len, names)) > 36)
    axes.set_xticks(range(len(names)), names, rotation=turn, fontsize=size)
    axes.set_yticks(range(len(names)), names, fontsize=size)
    title = f"Shares of each class; accuracy about {groups.accuracy:.1%}"
    axes.set(title=title, xlabel="likeliest class", ylabel="observed class")
    if len(names) > _MOST_WRITTEN:
        axes.figure.colorbar(image, ax=axes)
        return
    for (down, across), share in np.ndenumerate(shares):
        colour = "white" if share > 0.6 else "black"
        axes.text(across, down, f"{share:.0%}", ha="center", va="center", color=colour)


def calibration(axes: Axes, result: Estimates) -> None:
    groups = Confusion(*result.fitted.points.T)
    bins = np.minimum(groups.probability * BINS, BINS - 1).astype(int)
    amounts = 1.0, groups.probability, groups.observed == groups.likeliest
    sums = np.array([np.bincount(bins, groups.share * amount) for amount in amounts])
    share, expected, right = sums[:, sums[0] > 0]
    axes.plot([0, 1], [0, 1], color=LINE, linewidth=0.8, label="if the model is right")
    points = expected / share, right / share
    axes.scatter(*points, s=4 + 300 * share, color=ACCENT, label="rows, with area by number")
    axes.set(
        title="Calibration",
        xlabel="probability of the likeliest class",
        ylabel="share of rows in that class",
    )
    axes.legend(frameon=False, loc="upper left")
