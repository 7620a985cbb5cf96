"""What a round or a repair has gained, in words."""

from dlprio_core.learning.repair import Repair
from dlprio_core.learning.rounds import Round


def level_form(result: Round | Repair) -> str:
    """Return the format of a value of its measure."""
    return "{:.1%}" if result.measure == "accuracy" else "{:.4g}"


def words(result: Round | Repair) -> tuple[str, str]:
    """Return its gain, and what that is measured against and how surely."""
    by_accuracy = result.measure == "accuracy"
    gain, low, high = (
        f"{100 * (value or 0):+.1f}" if by_accuracy else f"{value:+.3g}"
        for value in (result.gain, result.gain_low, result.gain_high)
    )
    over = "" if result.control is None else "over the control; "
    return f"{gain} points" if by_accuracy else gain, f"{over}95% interval {low} to {high}"
