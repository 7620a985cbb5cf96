"""The tasks that a model may have and dlprio does not, and refusing such a model by name."""

from dlprio_core.core.errors import DlprioError, Mend, with_mends

TAGGING = "token classification, such as named-entity recognition (NER)"
MULTI_LABEL = "multi-label classification"
DETECTION = "object detection"
SEGMENTATION = "segmentation"
ANSWERING = "question answering"
GENERATION = "text generation"
TRANSCRIPTION = "speech recognition"
BY_POSITION = {"text": f"{ANSWERING} or {TAGGING}", "image": SEGMENTATION, "audio": TRANSCRIPTION}
"""By modality, the task of a model that scores each position in its input."""


class OtherTaskError(DlprioError):
    """The model does not give one label, or one row of values, for each item."""

    def __init__(self, task: str, evidence: str, advice: str = "") -> None:
        message = f"This is a model for {task}: {evidence}. dlprio does not support that task. " + (
            advice or "Give a model that predicts one class, or values, for each item."
        )
        if task == DETECTION:
            found = f"This is a model for {task}: {evidence}."
            mend = Mend("It is a detector", {"task": "detection"})
            message = with_mends(f'{found} Set task = "detection" (--task detection).', mend)
        super().__init__(message)
