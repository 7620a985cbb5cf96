"""Wording a message for a page, which has controls where a command has flags.

A message names a setting as `name (--flag)`, or as `name = value (--flag)`.
"""

import re

CONTROLS = {
    "class_folder": "Class, among nested folders",
    "classes": "Class names",
    "embedder": "Embedder",
    "encoding": "Encoding, if not Unicode",
    "first_label": "Numbered labels start at",
    "id_column": "Id column",
    "input_column": "Column(s) of files or text",
    "label_column": "Column(s) of labels or targets",
    "loader": "Image loader",
    "output": "Result that holds the scores",
    "overwrite": "Replace what is there",
    "pair": "Two columns are a pair",
    "pixel_range": "Black, white",
    "sheet": "Sheet of a workbook",
    "split": "Into",
    "task": "Task",
    "trust": "I trust this saved model",
    "unlabelled": "Labels that mean no label",
    "weights_key": "Key of the weights in a checkpoint",
}
"""The label of each setting's control."""

_NAMES = "|".join(CONTROLS)
_VALUE = r'"[^"]*"|\d+|\[[^\]]*\]'
_FLAG = r" \(--[a-z][^()]*\)"
_SETTING = re.compile(
    rf"(?:`(?P<quoted>{_NAMES})`|\b(?:(?:model|train|pool)\.)?(?P<bare>{_NAMES})(?:\.name)?"
    rf"(?: = (?P<value>{_VALUE}))?(?=(?: for both)?{_FLAG}))"
)


def _control(setting: re.Match[str]) -> str:
    label = f"“{CONTROLS[setting['quoted'] or setting['bare']]}”"
    return f"{label} to {setting['value'].strip('[]')}" if setting["value"] else label


def for_page(message: str) -> str:
    return re.sub(_FLAG, "", _SETTING.sub(_control, message))
