"""L-BFGS (Nocedal 1980), on arrays or on tensors.

SciPy's runs only on the CPU, and keeps 25 copies of the parameters in double precision.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable

from dlprio_core.numerics.processors import Array

REMEMBERED, RETRIES = 6, 10
ENOUGH = 1e-4
"""A step must gain this share of what the gradient promises (Armijo's condition)."""
GROWTH = 1.5
"""Once a step has gone too far, the longest allowed grows only by this factor at each."""


def _dot(first: Array, second: Array) -> float:
    return float(first.reshape(-1) @ second.reshape(-1))


def _length(move: Array) -> float:
    return math.sqrt(_dot(move, move))


def _direction(gradient: Array, history: Iterable[tuple[Array, Array, float]]) -> Array:
    """Divide the gradient by the curvature that earlier moves and their changes of it showed."""
    past, direction, shares = list(history), -gradient, []
    for move, change, curvature in reversed(past):
        shares.append(_dot(move, direction) / curvature)
        direction -= shares[-1] * change
    if past:
        _, change, curvature = past[-1]
        direction *= curvature / _dot(change, change)
    for (move, change, curvature), share in zip(past, reversed(shares), strict=True):
        direction += (share - _dot(change, direction) / curvature) * move
    return direction


def descend(
    loss: Callable[[Array], tuple[float, Array]], point: Array, steps: int, tolerance: float
) -> Array:
    """Minimise a convex loss, which returns its value and its gradient, starting from a point.

    It stops once two steps gain less than `tolerance` of the loss. It suits a curvature near 1.
    """
    history = deque[tuple[Array, Array, float]](maxlen=REMEMBERED)
    (value, gradient), reach, last_gain = loss(point), math.inf, math.inf
    for _ in range(steps):
        move = _direction(gradient, history)
        if (length := _length(move)) > reach:
            move *= reach / length
        reach *= GROWTH
        for _ in range(RETRIES):
            if (promised := -_dot(gradient, move)) <= 0:
                return point
            reached, its_gradient = loss(point + move)
            if (gain := value - reached) >= ENOUGH * promised:
                break
            move *= max(0.1, promised / (promised - gain) / 2)  # to the bottom of a parabola
            reach = GROWTH * _length(move)
        else:
            return point
        change = its_gradient - gradient
        if (curvature := _dot(move, change)) > 0:
            history.append((move, change, curvature))
        point, value, gradient = point + move, reached, its_gradient
        if last_gain + gain <= tolerance * value:
            break
        last_gain = gain
    return point
