"""The formats of spans."""

from dlprio_core.data.source import Format
from dlprio_core.tasks.spans.sources import conll, records

SOURCES = [
    Format(conll.NAME, lambda path: False, conll.read, claims=conll.claims),
    Format(records.NAME, lambda path: False, records.read, records.files, records.claims),
]
