"""Two tests that combine the ranks of a batch by Fisher's method.

The rank u of a known sample is uniform, so -log(u) and -log(1 - u) are exponential with mean 1. If
there were endless known scores to rank among, the mean of m such values would follow Fisher's
chi-squared distribution. There are only n known scores, and their sampling error makes the mean
follow about F(2m, 2n). Both m and n are effective sample sizes.
"""

import math

import numpy as np

from openset.monitoring.dependence import Dependence
from openset.monitoring.ranks import Ranks

# The mean strangeness that still counts as unchanged, so that a very large batch does not report a
# change too small to matter. Spread over all samples, it turns a false-alarm rate of 5% into 5.8%.
_TOLERATED_STRANGENESS = 1.05


def global_null_p_value(ranks: Ranks, dependence: Dependence) -> float:
    """Test the hypothesis that every sample of a batch is like the known ones.

    Parameters
    ----------
    ranks : Ranks
        The batch's ranks among the known samples.
    dependence : Dependence
        How the same samples repeat one another.

    Returns
    -------
    float
        The p-value, which is small if the batch is stranger than known samples on average. A few
        clear unknowns can make it so.
    """
    ratio = float(ranks.strangeness().mean()) / _TOLERATED_STRANGENESS
    return 1 - f_cdf(ratio, 2 * dependence.effective_sample_size(), 2 * ranks.reference_size())


def partial_conjunction_p_value(ranks: Ranks, dependence: Dependence, known_share: float) -> float:
    """Test the hypothesis that at least some share of a batch is like the known samples.

    Only that share of the samples is combined, the most ordinary ones. If the hypothesis holds,
    they are at least as ordinary as so many known samples, whatever the rest of the batch is.

    Parameters
    ----------
    ranks : Ranks
        The batch's ranks among the known samples.
    dependence : Dependence
        How the same samples repeat one another.
    known_share : float
        The share of the batch that the hypothesis takes to be like the known samples.

    Returns
    -------
    float
        The p-value, which is small if even the most ordinary samples are too strange.
    """
    ordinariness = ranks.ordinariness()
    count = math.ceil(known_share * len(ranks))
    most_ordinary = np.argsort(-ordinariness, kind="stable")[:count]
    batch_size = dependence[most_ordinary].effective_sample_size()
    reference_size = ranks[most_ordinary].reference_size()
    return f_cdf(float(ordinariness[most_ordinary].mean()), 2 * batch_size, 2 * reference_size)


def f_cdf(ratio: float, numerator_degrees: float, denominator_degrees: float) -> float:
    """Compute the F distribution's cumulative probability, by Paulson's approximation.

    SciPy has the exact function, but predicting must work without SciPy.

    Parameters
    ----------
    ratio : float
        The value of the F statistic, at least 0.
    numerator_degrees : float
        The degrees of freedom of the numerator, which need not be a whole number.
    denominator_degrees : float
        The degrees of freedom of the denominator.

    Returns
    -------
    float
        The probability of a value of at most ``ratio``.

    Examples
    --------
    >>> round(f_cdf(1.0, 20, 20), 3)
    0.5
    """
    # The cube root of a chi-squared variable over its k degrees of freedom is nearly normal, with
    # variance 2 / (9 k) and a mean of 1 less that variance.
    numerator_variance = 2 / (9 * numerator_degrees)
    denominator_variance = 2 / (9 * denominator_degrees)
    root = math.cbrt(ratio)
    difference = root * (1 - denominator_variance) - (1 - numerator_variance)
    z = difference / math.sqrt(numerator_variance + root**2 * denominator_variance)
    return math.erfc(-z / math.sqrt(2)) / 2
