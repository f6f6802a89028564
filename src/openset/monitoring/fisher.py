"""Two tests that combine the ranks of a batch by Fisher's method.

The rank u of a known sample is uniform, so -log(u) and -log(1 - u) are exponential with mean 1. The
mean of m of them would follow Fisher's chi-squared distribution if the known scores were endless.
They are n, and their own sampling error makes it about F(2m, 2n). Both m and n are effective sizes.
"""

import math

import numpy as np

from openset.monitoring.dependence import Dependence
from openset.monitoring.ranks import Ranks

# The mean strangeness that still counts as unchanged, so that a very large batch does not make news
# of a trifle. Spread over all samples, it turns a false-alarm rate of 5% into 5.8%.
_TOLERATED_STRANGENESS = 1.05


def global_null_p_value(ranks: Ranks, dependence: Dependence) -> float:
    """Test the hypothesis that every sample is like the known ones."""
    ratio = float(ranks.strangeness().mean()) / _TOLERATED_STRANGENESS
    return 1 - f_cdf(ratio, 2 * dependence.effective_sample_size(), 2 * ranks.reference_size())


def partial_conjunction_p_value(ranks: Ranks, dependence: Dependence, known_share: float) -> float:
    """Test the hypothesis that at least ``known_share`` of the samples are like the known ones.

    Only that share of the samples is combined, the most ordinary ones. If the hypothesis holds,
    they are at least as ordinary as so many known samples, whatever the rest of the batch is.
    """
    ordinariness = ranks.ordinariness()
    count = math.ceil(known_share * len(ranks))
    most_ordinary = np.argsort(-ordinariness, kind="stable")[:count]
    batch_size = dependence[most_ordinary].effective_sample_size()
    reference_size = ranks[most_ordinary].reference_size()
    return f_cdf(float(ordinariness[most_ordinary].mean()), 2 * batch_size, 2 * reference_size)


def f_cdf(ratio: float, numerator_degrees: float, denominator_degrees: float) -> float:
    """Give the F distribution's probability of at most ``ratio``, by Paulson's approximation.

    SciPy has the exact function, but predicting must work without SciPy.
    """
    # The cube root of a chi-squared variable over its k degrees of freedom is nearly normal, with
    # variance 2 / (9 k) and a mean of 1 less that variance.
    numerator_variance = 2 / (9 * numerator_degrees)
    denominator_variance = 2 / (9 * denominator_degrees)
    root = math.cbrt(ratio)
    difference = root * (1 - denominator_variance) - (1 - numerator_variance)
    z = difference / math.sqrt(numerator_variance + root**2 * denominator_variance)
    return math.erfc(-z / math.sqrt(2)) / 2
