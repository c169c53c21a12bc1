"""Calling the multinomial kernels."""

from typing import Any

import numpy as np

from streamsim.compiled.primitives import DOUBLES
from streamsim.numerics.arrays import Floats, aligned_zeros
from streamsim.numerics.block import Block
from streamsim.numerics.kernels import TILE
from streamsim.passes.class_kernels import ClassScratch, measure_classes, scan_classes
from streamsim.passes.scan_kernels import Metric
from streamsim.passes.tile_kernels import Link, Scratch, contiguous


def scan(predictor: Any, metric: Metric, block: Block, out: Floats) -> tuple[int, Floats]:
    """The complete rows; and for each column Σw·z, Σw·z² and each line's gradient."""
    lines, axes = predictor.lines, len(metric.rotation)
    sums = np.zeros((2 + len(lines), lines.shape[1]))
    given = *block.for_kernels(), _link(predictor), lines, contiguous(metric)
    return scan_classes(*given, *_scratch(lines, axes), out, sums), sums


def measure(predictor: Any, block: Block) -> tuple[int, Floats, Floats]:
    """The fields of `Measures`."""
    lines = predictor.lines
    sums = np.zeros(6), np.zeros((3, lines.size))
    given = *block.for_kernels(), _link(predictor), lines
    return measure_classes(*given, *_scratch(lines, 0), *sums), *sums


def _link(predictor: Any) -> Link:
    """A flat line, which loads the tiles and finds their incomplete rows."""
    scaling = predictor.scaling
    flat = np.zeros(len(scaling.scale))
    link: Link = contiguous(Link(scaling.centre, 1 / scaling.scale, flat, np.zeros(0)))
    return link


def _scratch(lines: Floats, axes: int) -> tuple[Scratch, ClassScratch]:
    return Scratch.of(lines.shape[1] - 1, axes), ClassScratch(
        aligned_zeros((len(lines) + 1, TILE)),
        aligned_zeros((lines.size, 3 * DOUBLES)),
        aligned_zeros((2, TILE)),
        aligned_zeros((axes + 3, TILE), np.float32),
    )
