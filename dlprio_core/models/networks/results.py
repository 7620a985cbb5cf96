"""Finding the scores among whatever a model returns."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

import torch
from torch import Tensor, nn

from dlprio_core.core.errors import DlprioError
from dlprio_core.models.loading import other_tasks
from dlprio_core.models.loading.other_tasks import OtherTaskError
from dlprio_core.models.loading.saved import is_sealed

USUAL_NAMES = "logits logit scores probs probabilities out output outputs pred preds".split()
HEAD_LAYERS = 3
TASKS_BY_PART = {
    "boxes": other_tasks.DETECTION,
    "pred_boxes": other_tasks.DETECTION,
    "pred_masks": other_tasks.SEGMENTATION,
    "masks_queries_logits": other_tasks.SEGMENTATION,
    "start_logits": other_tasks.ANSWERING,
}
TASKS_BY_DIMENSIONS = {
    ("image", 3): f"{other_tasks.DETECTION} or {other_tasks.SEGMENTATION}",
    ("image", 4): f"{other_tasks.SEGMENTATION} or image generation",
    ("text", 3): f"{other_tasks.TAGGING}, or {other_tasks.GENERATION}",
    ("audio", 3): f"{other_tasks.TRANSCRIPTION} or the classification of frames",
}


def parts_of(result: Any) -> dict[str, Any]:
    """Return the parts of a result by name, or else by position from 0. A tensor has none."""
    if isinstance(result, Mapping):
        return {str(name): part for name, part in result.items()}
    if isinstance(result, tuple | list):
        names = getattr(result, "_fields", None) or map(str, range(len(result)))
        return dict(zip(names, result, strict=True))
    return dict(vars(result)) if is_dataclass(result) else {}


def _size_of(part: Any) -> str:
    if not isinstance(part, Tensor):
        return type(part).__name__
    return f"{part.shape[1:].numel():,} per item" if part.ndim else "one number"


def _listed(parts: dict[str, Any]) -> str:
    return ", ".join(f'"{name}" ({_size_of(part)})' for name, part in list(parts.items())[:8])


def part_named(result: Any, name: str) -> Any:
    """Return the named part of a result; with no name, its logits or else its first part."""
    parts = parts_of(result)
    if name and name not in parts:
        raise DlprioError(
            f'model.output (--output) is "{name}", but the model returns '
            f"{_listed(parts) or 'only one result'}."
        )
    if name or "logits" in parts:
        return parts[name or "logits"]
    result = getattr(result, "logits", result)
    return result[0] if isinstance(result, tuple | list) and result else result


def _has_rows(part: Tensor, count: int, flattens: bool) -> bool:
    if count == 1 and part.ndim <= 1:  # a model that ends in .squeeze()
        return True
    return part.shape[:1] == (count,) and (flattens or all(size == 1 for size in part.shape[2:]))


def _refuse_by_parts(result: Any) -> None:
    parts = parts_of(result)
    for name in (*parts, *parts_of(parts.get("0"))):
        if name in TASKS_BY_PART:
            raise OtherTaskError(TASKS_BY_PART[name], f'it returns "{name}"')


def _holds_tags(values: list[Any]) -> bool:
    return all(isinstance(value, int | str) for value in values)


def scores_of(result: Any, count: int | None, flattens: bool, modality: str = "") -> Tensor:
    """Take (items, width) from that part of a result, for `count` items if that is known."""
    if isinstance(result, str) and modality:
        raise OtherTaskError(other_tasks.GENERATION, "it returns text, and no scores")
    is_ids = isinstance(result, Tensor) and result.ndim == 2 and result.dtype == torch.int64
    if modality == "text" and (is_ids or (isinstance(result, list) and _holds_tags(result))):
        raise OtherTaskError(TASKS_BY_DIMENSIONS["text", 3], "it returns ids or tags, not scores")
    if not isinstance(result, Tensor):
        raise DlprioError(f"The model returned {type(result).__name__}, not a tensor of scores.")
    count = count or len(result)
    if _has_rows(result, count, flattens):
        return result.reshape(count, -1)
    found = (
        f"{count} items the model returned shape {tuple(result.shape)}, "
        "not one row of class scores or values per item"
    )
    if task := TASKS_BY_DIMENSIONS.get((modality, result.ndim)):
        advice = "If these are an item's values, set task (--task) to regression."
        raise OtherTaskError(task, f"for {found}", "" if flattens else advice)
    raise DlprioError(f"For {found}.")


def _linear_widths(module: nn.Module) -> list[tuple[int, int]]:
    """List what each linear layer or 1 x 1 convolution gives and takes."""
    kinds = nn.Module if is_sealed(module) else nn.Linear | nn.Conv1d | nn.Conv2d
    weights = (
        getattr(part, "weight", None) for part in module.modules() if isinstance(part, kinds)
    )
    return [
        (weight.shape[0], weight.shape[1])
        for weight in weights
        if isinstance(weight, Tensor) and weight.ndim > 1 and weight.shape[2:].numel() == 1
    ]


def _head_inputs(layers: list[tuple[int, int]], width: int) -> list[int]:
    """List what the last layer of this width takes, and the few layers that lead straight to it."""
    last = max(index for index, (gives, _) in enumerate(layers) if gives == width)
    inputs = [width]
    for gives, takes in layers[last::-1][:HEAD_LAYERS]:
        if gives != inputs[-1]:
            break
        inputs.append(takes)
    return inputs[1:]


def choose_part(
    result: Any, count: int, flattens: bool, module: nn.Module, modality: str
) -> tuple[str, str]:
    """Return the name of the part that holds the scores; and a note, if another part could.

    Features are as wide as the input of some linear layer, and scores as the output of the last.
    """
    _refuse_by_parts(result)
    parts = parts_of(result)
    tensors = {name: part for name, part in parts.items() if isinstance(part, Tensor)}
    if not tensors or "logits" in parts:
        return "", ""
    widths = {
        name: part.numel() // count
        for name, part in tensors.items()
        if part.is_floating_point() and _has_rows(part, count, flattens)
    }
    layers = _linear_widths(module)
    given, taken = [layer[0] for layer in layers], [layer[1] for layer in layers]
    twins = len(widths) == 2 and len(set(widths.values())) == 1
    if modality == "text" and twins and given[-1:] == [2] and not {*widths.values()} & {*given}:
        raise OtherTaskError(other_tasks.ANSWERING, "it returns two scores for each token")
    ends = [name for name, width in widths.items() if width in given and width not in taken]
    ends = ends or [name for name, width in widths.items() if width in given[-1:]]
    first = next(iter(parts))
    if isinstance(result, tuple | list):
        # A layer deep in the network may take the width of the scores by chance.
        features = {width for name in ends for width in _head_inputs(layers, widths[name])}
        features |= {*taken} - {*given}
        could_be_first = first in widths and widths[first] not in features
        chosen = first if could_be_first or not ends else ends[0]
    else:
        usual = [name for name in USUAL_NAMES if name in (ends or widths or tensors)]
        likely = usual[:1] or ends or list(widths) or list(tensors)[:1]
        if len(likely) > 1:
            raise DlprioError(
                f"The model returns {_listed(parts)}. Set model.output (--output) to the name of "
                "the one that holds its scores."
            )
        chosen = likely[0]
    note = (
        f'The model returns {_listed(parts)}, of which "{chosen}" is read as its scores; '
        "model.output (--output) can name another."
    )
    is_default = chosen == first and isinstance(result, tuple | list)
    return "" if is_default else chosen, note if len(widths) > 1 else ""
