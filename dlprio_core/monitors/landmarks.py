"""Where points on an image go when the image is moved."""

import math

import numpy as np

from dlprio_core.core.arrays import FloatArray

DIRECTIONS = ((1, 1), (1, 0), (0, 1), (1, -1))


def shift_steps(strength: float, width: int, height: int, seed: int) -> tuple[int, int]:
    """Return whole pixels right and down: at least one, unless the strength is 0."""
    across, down = DIRECTIONS[seed % len(DIRECTIONS)]
    sign = int(np.sign(strength))
    x, y = (sign * max(1, round(abs(strength) * side)) for side in (width, height))
    return across * x, down * y


def moved(points: FloatArray, name: str, strength: float, width: int, height: int) -> FloatArray:
    """Move points as the named manipulation does: (..., 2) of x and y, as shares of the image."""
    size, turn = np.array([width, height]), math.radians(strength)
    if name == "shift":
        return points + np.array(shift_steps(strength, width, height, 0)) / size
    matrix = {
        "rotation": [[math.cos(turn), -math.sin(turn)], [math.sin(turn), math.cos(turn)]],
        "zoom": [[1 + strength, 0], [0, 1 + strength]],
        "shear": [[1, -math.tan(turn)], [0, 1]],
        "mirror": [[-1, 0], [0, 1]],
    }.get(name)
    return points if matrix is None else ((points - 0.5) * size) @ np.array(matrix).T / size + 0.5
