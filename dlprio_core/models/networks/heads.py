"""Refusing a model whose outputs have the shape of class scores, but another meaning."""

from collections.abc import Callable

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.errors import DlprioError, Mend, with_mends
from dlprio_core.data.dataset import Dataset
from dlprio_core.models.loading.other_tasks import MULTI_LABEL, OtherTaskError
from dlprio_core.models.networks.base import Batch, Network

SEVERAL_LABELS = 0.1
"""The share of items for which sigmoids must choose several classes, to be taken as meaning it."""
IF_ONE_CLASS = "If each item has exactly one class, set task (--task) to classification."
UNSAID = "unsaid"


def _problem_type(network: Network) -> str | None:
    """Return what a Hugging Face model's config says that it predicts; None for another model."""
    config = getattr(network.module, "config", None)
    if config is None or not hasattr(config, "problem_type"):
        return None
    return str(config.problem_type or UNSAID)


def check_task(
    dataset: Dataset, network: Network, outputs: FloatArray, sample: Callable[[], Batch]
) -> None:
    """Refuse a model that is taken for a classifier only because nobody named its task."""
    if dataset.settings.task != "auto" or not dataset.task.gives_class_logits:
        return
    declared, width = _problem_type(network), outputs.shape[1]
    if declared == "multi_label_classification" and width > 1:
        raise OtherTaskError(MULTI_LABEL, "the problem_type in its config says so", IF_ONE_CLASS)
    names = {name for split in dataset.splits for name in split.label_names}
    is_binary = len(dataset.settings.classes or names) == 2
    if declared == "regression" or (declared == UNSAID and width == 1 and not is_binary):
        problem = (
            "The model has a regression's head, but no label says that this is a regression. Set "
            'task = "regression" (--task regression); or "classification", if its outputs are '
            "scores of classes."
        )
        mends = (
            Mend(f"It is a {name}", {"task": name}) for name in ("regression", "classification")
        )
        raise DlprioError(with_mends(problem, *mends))
    several = ((outputs > 0.5).sum(axis=1) > 1).mean()
    if several > SEVERAL_LABELS and outputs.max() <= 1 and network.ends_in_sigmoid(sample()):
        evidence = f"it ends in a sigmoid, and gives {several:.0%} of the items several classes"
        raise OtherTaskError(MULTI_LABEL, evidence, IF_ONE_CLASS)
