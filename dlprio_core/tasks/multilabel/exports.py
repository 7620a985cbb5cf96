"""Tags for Label Studio."""

from dlprio_core.exchange import label_studio
from dlprio_core.tasks.multilabel.labels import listed

EXPORTERS = [label_studio.exporter(lambda text: [{"choices": listed(text) or []}])]
