"""Slow, verdict-free arrays. A new signal is a file here and a line in SIGNALS."""

from dlprio_core.monitors.signals.boxes import BoxTrials, BoxVerdicts
from dlprio_core.monitors.signals.calibration import Calibration
from dlprio_core.monitors.signals.violations import Violations
from dlprio_core.ranking.label_checks import Doubts
from dlprio_core.signals.base import Signal
from dlprio_core.signals.copies import Copies
from dlprio_core.signals.embeddings import Embeddings
from dlprio_core.signals.groups import Groups
from dlprio_core.signals.losses import Losses
from dlprio_core.signals.map import Map
from dlprio_core.signals.mutants import Mutants
from dlprio_core.signals.outputs import Outputs
from dlprio_core.signals.pace import Pace
from dlprio_core.signals.sample import Sample
from dlprio_core.signals.sketch import Sketch
from dlprio_core.signals.space import Space
from dlprio_core.tasks.classification.signals.dropout import Dropout
from dlprio_core.tasks.classification.signals.second_guesses import Opinions
from dlprio_core.tasks.classification.signals.seeds import Seeds
from dlprio_core.tasks.classification.signals.stability import Stability
from dlprio_core.tasks.classification.signals.surprise import Surprise
from dlprio_core.traces.signals.chain import StateChain, TraceScores
from dlprio_core.traces.signals.detection import Detection
from dlprio_core.traces.signals.points import Points, StateAxes

SIGNALS: dict[str, Signal] = {
    signal.name: signal
    for signal in (
        Sample(),
        Outputs(),
        Losses(),
        Sketch(),
        Embeddings(),
        Space(),
        Stability(),
        Opinions(),
        BoxVerdicts(),
        Copies(),
        Doubts(),
        Groups(),
        Surprise(),
        Seeds(),
        Pace(),
        Calibration(),
        Violations(),
        BoxTrials(),
        Map(),
        Dropout(),
        Mutants(),
        StateAxes(),
        Points(),
        StateChain(),
        TraceScores(),
        Detection(),
    )
}
