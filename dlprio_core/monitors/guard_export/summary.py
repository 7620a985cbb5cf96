"""What a guard's file does and what it rests on, in words, for the command and the page alike."""

from dlprio_core.monitors.guard.budget import (
    CONFIDENCE,
    FEWEST_FOR_BOXES,
    MOST_NOT_ACCEPTED,
    MOST_REJECTED,
    allowed,
    fewest_for,
)
from dlprio_core.monitors.guard.saved import Basis, Saved

SHORTFALLS = {
    "no pool": "the project has no pool of items that the model has not learnt",
    "small pool": "the pool has too few",
    "learnt pool": "the pool's reviewed items have left it, or the model may have learnt them",
}


def _promise(saved: Saved, basis: Basis) -> str:
    if round(basis.not_accepted * basis.items) > max(0, allowed(basis.items, MOST_NOT_ACCEPTED)):
        return (
            f"On new data it may go over the budget of {MOST_NOT_ACCEPTED:.0%}, because of the "
            "relations that you named or wrote. Weaken them or leave them out, and export again."
        )
    if basis.shortfall:
        return (
            f"Its false alarms on new data are not known, since {SHORTFALLS[basis.shortfall]}. So "
            "its limits keep a margin, and it flags fewer failures. For closer ones, export it "
            f"with a pool of {fewest_for(MOST_REJECTED)} or more new items, labelled or not."
        )
    rejects = f"rejects at most {MOST_REJECTED:.0%} and " if saved.limits else ""
    return (
        f"Of correct predictions on new data like these, it {rejects}fails to accept at most "
        f"{MOST_NOT_ACCEPTED:.0%}, at {CONFIDENCE:.0%} confidence."
    )


def _boxes(saved: Saved) -> str:
    if not saved.limits:
        return "It has no boxes, since the model predicts no single class."
    if not any(limits.boxes for limits in saved.limits.values()):
        return f"It has no boxes, which take {FEWEST_FOR_BOXES} items, so it rejects only NaN."
    if len(saved.limits) == 1:
        return f"It has a box per class, on the {saved.layer}."
    return "It has a box per class, on the features if the model gives them, else on the logits."


def _relations(saved: Saved, basis: Basis) -> str:
    rates = [f"{name} ({rate:.1%} false alarms)" for name, rate in saved.false_alarms.items()]
    left_out = f" Left out, to keep to the budget: {', '.join(basis.left_out)}."
    return f"Relations: {', '.join(rates) or 'none'}.{left_out if basis.left_out else ''}"


def _identity(saved: Saved) -> str:
    if saved.weights or saved.answers:
        return "It knows its model by its weights and outputs, and refuses another."
    if saved.head:
        return "It knows its model by the last layer, if that model returns (outputs, features)."
    return (
        "The project has only the model's outputs, so the guard cannot know another model with as "
        "many. Export it again whenever the model changes."
    )


def summary(saved: Saved) -> list[str]:
    """Return paragraphs on a guard that has just been exported."""
    basis = saved.basis
    assert basis is not None
    paragraphs = [
        f"Of {basis.items:,} {basis.split} predictions taken to be correct, it rejects "
        f"{basis.rejected:.1%} and does not accept {basis.not_accepted:.1%}. "
        + _promise(saved, basis),
        f"{_boxes(saved)} {_relations(saved, basis)}",
        _identity(saved),
    ]
    if needs := (saved.feeding or {}).get("needs"):
        paragraphs.append(
            f"The file holds no code, so give the Guard the model's {needs} as `prepare`."
        )
    return paragraphs
