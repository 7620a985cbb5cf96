"""Refusing by name a model for another task than the project's."""

from dlprio_core.core.errors import DlprioError, Mend, with_mends

TAGGING = "token classification, such as named-entity recognition (NER)"
MULTI_LABEL = "multi-label classification"
DETECTION = "object detection"
SEGMENTATION = "segmentation"
ANSWERING = "question answering"
GENERATION = "text generation"
TRANSCRIPTION = "speech recognition"
NAMES = {DETECTION: "detection", MULTI_LABEL: "multilabel", TAGGING: "spans"}
"""Those that dlprio has."""
BY_POSITION = {"text": f"{ANSWERING} or {TAGGING}", "image": SEGMENTATION, "audio": TRANSCRIPTION}
"""By modality, the task of a model that scores each position in its input."""


class OtherTaskError(DlprioError):
    """The model does not give one label, or one row of values, for each item."""

    def __init__(self, task: str, evidence: str, advice: str = "") -> None:
        message = f"This is a model for {task}: {evidence}. dlprio does not support that task. " + (
            advice or "Give a model that predicts one class, or values, for each item."
        )
        if name := NAMES.get(task):
            found = f'This is a model for {task}: {evidence}. Set task = "{name}" (--task).'
            mend = Mend(f"It is for {task.partition(',')[0]}", {"task": name})
            message = with_mends(f"{found} {advice}".strip(), mend)
        super().__init__(message)
