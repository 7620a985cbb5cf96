"""The ranked queues, and what makes an item a find in each."""

from dataclasses import dataclass
from typing import Literal

from dlprio_core.core.answers import Answers
from dlprio_core.core.arrays import BoolArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.labels import Labels


@dataclass(frozen=True)
class QueueKind:
    """A question that review can put about the items of a split."""

    name: str
    """Also the name of its page, and the plural of what a search finds."""
    title: str
    question: str
    find: str | None
    """None if it searches for nothing."""
    splits: tuple[str, ...]
    """Those that it can search, the usual one first."""
    claim: Literal["predicted", "label"]
    """What a tile puts forward: the column of that name in a batch."""
    claimant: str
    """Who makes the claim, as a caption names them."""
    wrongly: str
    """As in "7 labelled 1"."""
    serves_labelled: bool
    """It serves the items that came with a label. Otherwise it serves the others."""
    judges_model: bool
    """Its audits give the model's accuracy. A given label then counts as an item's answer."""
    dropped_are_finds: bool
    audit_stream: int
    """Keeps its audit draws apart from those of other queues with the same seed."""

    @property
    def action(self) -> str:
        """What a button that leads to it says."""
        return f"Review {self.title.lower()}" if self.find else "Label items"

    @property
    def examples(self) -> str:
        """What its ranker is fitted on. Labelling also learns the labels that items came with."""
        return "verdicts" if self.find else "labels"

    def finds(self, answers: Answers, claims: Labels) -> BoolArray:
        """Mark the items whose answer refutes the claim. Finds are derived, never stored."""
        refuted = answers.labels.differs(claims)
        return refuted | (answers.dropped & claims.present) if self.dropped_are_finds else refuted


FAILURES = QueueKind(
    name="failures",
    title="Failures",
    question="Is the model's prediction right?",
    find="failure",
    splits=("pool",),
    claim="predicted",
    claimant="model",
    wrongly="taken for",
    serves_labelled=False,
    judges_model=True,
    dropped_are_finds=False,
    audit_stream=0,
)
FAULTS = QueueKind(
    name="faults",
    title="Data faults",
    question="Is the given label right?",
    find="fault",
    splits=("train", "pool"),
    claim="label",
    claimant="label",
    wrongly="labelled",
    serves_labelled=True,
    judges_model=False,
    dropped_are_finds=True,
    audit_stream=1,
)
LABELS = QueueKind(
    name="labels",
    title="Labelling",
    question="What is it?",
    find=None,
    splits=("pool",),
    claim="predicted",
    claimant="suggested",
    wrongly="taken for",
    serves_labelled=False,
    judges_model=False,
    dropped_are_finds=False,
    audit_stream=2,
)
QUEUE_KINDS = {kind.name: kind for kind in (FAILURES, FAULTS, LABELS)}
SEARCHES = {name: kind for name, kind in QUEUE_KINDS.items() if kind.find}
"""The queues that look for mistakes, and so have yields, regions and estimates of what is left."""


def queue_kind(name: str) -> QueueKind:
    if name not in QUEUE_KINDS:
        names = ", ".join(f'"{known}"' for known in QUEUE_KINDS)
        raise DlprioError(f'There is no queue called "{name}". Use one of {names}.')
    return QUEUE_KINDS[name]
