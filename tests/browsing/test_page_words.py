import ast
import re
from pathlib import Path

import pytest

import dlprio_core
from dlprio_core.web.server.roots import Roots
from dlprio_core.web.widgets.controls import CONTROLS, for_page

PACKAGE = Path(dlprio_core.__file__).parent


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Set first_label = 1 (--first-label 1).", "Set “Numbered labels start at” to 1."),
        ('set classes = ["b", "a"] (--classes).', 'set “Class names” to "b", "a".'),
        ("list it in `unlabelled` (--unlabelled).", "list it in “Labels that mean no label”."),
        ("set model.trust (--trust).", "set “I trust this saved model”."),
        ('"task" is not one of the 3 classes.', '"task" is not one of the 3 classes.'),
    ],
)
def test_a_page_names_its_control_in_place_of_a_flag(message, shown):
    assert for_page(message) == shown


def test_every_control_that_a_message_can_name_is_on_a_page():
    pages = "".join(path.read_text() for path in PACKAGE.glob("web/pages/**/*.py"))
    assert [label for label in CONTROLS.values() if f'"{label}' not in pages] == []


def test_no_message_about_data_or_models_leaves_a_flag_on_a_page():
    left = []
    for part in ("data", "models", "tasks", "insights", "signals", "exchange/importing"):
        for path in (PACKAGE / part).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    left += re.findall(r".{0,30}[ (]--[a-z].{0,20}", for_page(node.value))
    assert left == []


def test_a_typed_path_starts_at_the_project(tmp_path):
    roots = Roots([tmp_path], tmp_path)
    assert roots.path("uploads/a.csv") == str(tmp_path / "uploads/a.csv")
    assert roots.code("spec", "net.py:build") == f"{tmp_path / 'net.py'}:build"
    assert roots.code("spec", "timm:resnet18") == "timm:resnet18"
