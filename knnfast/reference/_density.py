"""Kernel density, by adding up every point's term."""

import math

from knnfast.reference._distance import PointLike, PointsLike, cdist, floats

STEPS = 2000  # of Simpson's rule


def log_height(kernel: str, x: float) -> float:
    """At a distance of ``x`` bandwidths."""
    if kernel in ("gaussian", "exponential"):
        return -x * x / 2 if kernel == "gaussian" else -x
    if x >= 1:
        return -math.inf
    heights = {
        "tophat": 1.0,
        "epanechnikov": 1 - x * x,
        "linear": 1 - x,
        "cosine": math.cos(x * math.pi / 2),
    }
    return math.log(heights[kernel])


def volume(kernel: str, dims: int) -> float:
    """The integral of the height over all of space, at a bandwidth of 1."""
    sphere = 2 * math.pi ** (dims / 2) / math.gamma(dims / 2)
    if kernel == "cosine":
        weights = [1, *([4, 2] * (STEPS // 2))[:-1], 1]
        samples = [
            (n / STEPS) ** (dims - 1) * math.cos(n / STEPS * math.pi / 2) for n in range(STEPS + 1)
        ]
        return float(
            sphere * math.fsum(w * s for w, s in zip(weights, samples, strict=True)) / (3 * STEPS)
        )
    radial = {
        "gaussian": 2 ** (dims / 2 - 1) * math.gamma(dims / 2),
        "exponential": math.gamma(dims),
        "tophat": 1 / dims,
        "epanechnikov": 1 / dims - 1 / (dims + 2),
        "linear": 1 / dims - 1 / (dims + 1),
    }
    return float(sphere * radial[kernel])


def log_density(
    data: PointsLike,
    queries: PointsLike,
    bandwidth: float,
    kernel: str = "gaussian",
    weights: PointLike | None = None,
    *,
    metric: str | None = None,
    p: float | None = None,
) -> list[float]:
    """Give the logarithm of the density at each query.

    Examples
    --------
    >>> round(math.exp(log_density([[0], [9]], [[0.5]], 1, "tophat")[0]), 9)
    0.25
    """
    points = [floats(point) for point in data]
    shares = [1.0] * len(points) if weights is None else floats(weights)
    dims, found = len(points[0]), []
    scale = math.log(math.fsum(shares) * volume(kernel, dims)) + dims * math.log(bandwidth)
    for distances in cdist(queries, points, metric, p):
        terms = [
            math.log(share) + log_height(kernel, distance / bandwidth)
            for share, distance in zip(shares, distances, strict=True)
            if share
        ]
        peak = max(terms)
        rest = math.fsum(math.exp(term - peak) for term in terms) if peak > -math.inf else 1.0
        found.append(peak + math.log(rest) - scale)
    return found
