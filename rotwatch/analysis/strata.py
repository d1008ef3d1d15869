"""The slope of failure along a shape of length: over all calls, and among calls that are alike in something else."""

from collections.abc import Sequence
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from rotwatch.analysis.cells import Array
from rotwatch.analysis.sample import Sample, residuals, sum_before

_MIN_UNITS = 5
_MIN_WENT_ON = 10  # times, after each of the two results


class Slope(NamedTuple):
    value: float
    error: float  # infinite where the comparison cannot be made
    by_unit: Array  # each unit's part in the error
    variation: float  # the sum of squares of the shape that is left to compare along

    @property
    def z(self) -> float:
        return self.value / self.error

    def z_below(self, other: "Slope") -> float:
        """How clearly this is less than a slope from the same calls that allows for less: Hausman's test."""
        if self.error == inf:
            return 0.0
        apart = self.by_unit - other.by_unit
        variance = max(float(apart @ apart), self.error**2 * (1 - self.variation / other.variation), 1e-18)
        return (other.value - self.value) / sqrt(variance)

    @classmethod
    def unknown(cls, sample: Sample) -> "Slope":
        return cls(0.0, inf, np.zeros(sample.unit[-1] + 1), 0.0)


def slope_within(sample: Sample, shape: Array, noise: Array, strata: Sequence[Array] = ()) -> Slope:
    """`shape` is each call's place along the fall, and `noise` the variance of its result."""
    along, failed = residuals(shape, strata), residuals(sample.failed, strata)
    squares = along**2
    return _slope(sample, along * failed, squares, float((squares * noise).sum()), float(squares.sum()))


def slope_within_ending_units(sample: Sample, shape: Array, noise: Array, went_on: Array) -> Slope:
    """The slope within units whose end depends on their last result, where a unit's own mean would mislead.

    Each call is set against each earlier call of its unit. A pair is seen only if the unit went on after the earlier
    call, so it counts by the inverse of that chance. No weight depends on how long the unit turned out to be.
    """
    opens, weight, failed = sample.opens, 1 / went_on, sample.failed
    # If users always stop at a good answer, every pair starts with a failure, and results can only seem to improve.
    if (went_on[:-1][~opens[1:]] < 1).sum() < _MIN_WENT_ON:
        return Slope.unknown(sample)
    calls = 1 + sum_before(np.ones(len(shape)), opens)
    ones, x, y, xx, xy = (
        sum_before(weight * values, opens) / calls for values in (1, shape, failed, shape**2, shape * failed)
    )
    products = shape * failed * ones - shape * y - failed * x + xy
    squares = np.maximum(shape**2 * ones - 2 * shape * x + xx, 0)
    variation = float((residuals(shape, [sample.unit]) ** 2).sum())
    least = float(noise.mean()) * float(squares.sum()) ** 2 / max(variation, 1e-12)
    return _slope(sample, products, squares, least, variation)


def _slope(sample: Sample, products: Array, squares: Array, least_variance: float, variation: float) -> Slope:
    """The error allows for units, and is never put below that of independent calls: few units can show no spread."""
    covariance, variance = np.bincount(sample.unit, products), np.bincount(sample.unit, squares)
    units, total = int((variance > 1e-12).sum()), float(variance.sum())
    if units < _MIN_UNITS or variation < 1e-9:
        return Slope.unknown(sample)
    value = float(covariance.sum()) / total
    by_unit = (covariance - value * variance) * sqrt(units / (units - 3)) / total
    return Slope(value, sqrt(max(float(by_unit @ by_unit), least_variance / total**2)), by_unit, variation)
