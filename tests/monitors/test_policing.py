import itertools
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import dlprio_core as dp
from dlprio_core.monitors.manipulations import MANIPULATIONS
from examples import refinement, sharpening, shortest_paths
from tests.samples import POINT_NET, coloured

NEGATED = dp.Relation("negated", lambda x: -x)


def test_an_error_holds_both_pairs_and_the_relation():
    policed = dp.police(lambda x: abs(x) + (x == -2), [NEGATED])
    assert (policed(1).kind, policed(1).output, policed(1).error_set) == ("normal", 1, ())
    event = policed(2)
    assert (event.kind, event.output, event.relation) == ("error", 2, "negated")
    assert event.error_set == ((2, 2), (-2, 3))


def test_a_random_program_is_run_once_per_input_and_each_relation_starts_from_the_original():
    outputs = itertools.count()
    doubled = dp.Relation("doubled", lambda x: 2 * x)
    never = dp.Relation("never applies", lambda x: None)
    event = dp.police(lambda x: next(outputs), [NEGATED, never, doubled])(3)
    assert [v.error_set for v in event.violations] == [((3, 0), (-3, 1)), ((3, 0), (6, 2))]


def test_a_program_that_changes_its_input_or_reuses_its_output_forges_nothing():
    buffer = []

    def first(items):
        buffer[:] = [items.pop(0)]
        return buffer

    given = [1, 2]
    event = dp.police(first, dp.Relation("reversed", lambda items: items[::-1]))(given)
    assert (given, event.error_set) == ([1, 2], (([1, 2], [1]), ([2, 1], [2])))


def test_nested_arrays_and_nan_compare_as_equal():
    policed = dp.police(lambda x: {"a": (np.array([abs(x), np.nan]), torch.tensor(x > 5))}, NEGATED)
    assert [policed(x).kind for x in (1, 6)] == ["normal", "error"]


def test_our_policing_function_refines_the_abstract_machine():
    assert set(refinement.breaches(dp.police)) == set()


def spoilt(change):
    return lambda program, relations: lambda given: change(dp.police(program, relations)(given))


def blaming_the_follow_up(event):
    kept = [replace(v, error_set=v.error_set[1:]) for v in event.violations]
    return replace(event, violations=tuple(kept))


@pytest.mark.parametrize(
    ("police", "breach"),
    [
        (refinement.careless, "grd4"),
        (refinement.careless, "a correct program is accused"),
        (spoilt(blaming_the_follow_up), "grd3"),
        (spoilt(lambda event: replace(event, output=1 - event.output)), "grd1"),
        (spoilt(lambda event: replace(event, violations=())), "a violation is missed"),
    ],
)
def test_the_check_fails_for_a_broken_policing_function(police, breach):
    assert breach in refinement.breaches(police)


def test_the_shortest_path_example_accuses_only_the_buggy_program(capsys):
    shortest_paths.main()
    sound, buggy, _ = capsys.readouterr().out.splitlines()
    assert sound.startswith("Without the bug: 0 errors") and int(buggy.split()[3]) > 50
    graph = shortest_paths.random_graph(random.Random(0))
    assert dp.police(shortest_paths.distance, shortest_paths.RELATIONS)(graph, 0, 0).output == 0


@pytest.mark.slow
def test_the_sharpening_example_flags_likelier_mistakes(capsys):
    sharpening.main()
    normal, error, _ = capsys.readouterr().out.splitlines()
    assert int(error.split()[-3][:-1]) > 2 * int(normal.split()[-3][:-1])


@pytest.mark.parametrize("name", MANIPULATIONS)
def test_every_manipulation_changes_its_input_repeatably_and_keeps_its_form(name):
    pixels, clip = coloured([0], side=12)[0], np.sin(np.arange(400.0) ** 1.5).astype(np.float32) / 2
    tensor = torch.tensor(pixels).permute(2, 0, 1)
    forms = {
        "image": [pixels, pixels[..., 0], Image.fromarray(pixels), tensor, tensor[None] / 255],
        "text": ["Well, The Weather is rather fine today!"],
        "audio": [clip, torch.tensor(clip)[None]],
    }
    change = dp.relation(name).manipulate
    for given in forms[MANIPULATIONS[name].modality]:
        changed = change(given)
        assert isinstance(changed, type(given)) and np.shape(changed) == np.shape(given)
        assert not np.array_equal(changed, given) and np.array_equal(changed, change(given))


def test_manipulations_give_hand_worked_results():
    def changed(name, strength, given):
        return dp.relation(name, strength).manipulate(given)

    dot = np.pad(np.uint8([[200]]), 2)
    assert (
        changed("dilation", 1, dot).sum() == 9 * 200 and changed("dilation", 0.5, dot)[1, 1] == 100
    )
    assert changed("erosion", 1, dot).sum() == 0 and changed("brightness", -0.5, dot).max() == 100
    assert changed("shift", 0.2, dot)[3, 3] == 200
    assert changed("punctuation", 1, "Don't pay $1.50, (ever)!") == "Don't pay $1.50 ever"
    assert changed("typos", 1, "a word") == "a wrod"
    assert list(changed("delay", 0.5, np.array([1, 0.5, 0, 0]))) == [0, 0, 1, 0.5]


@pytest.mark.parametrize("unit", ["pixels", "fractions"])
@pytest.mark.parametrize(
    ("name", "strength"),
    [("shift", -0.1), ("rotation", 25), ("zoom", 0.3), ("shear", 20), ("mirror", 1)],
)
def test_landmarks_must_move_with_the_image(name, strength, unit):
    exec(POINT_NET, code := {})
    image, scale = torch.zeros(3, 40, 64), np.array([64, 40]) if unit == "fractions" else 1
    image[0, 9:12, 20:23] = image[1, 27:30, 44:47] = 1

    def find(image):
        return code["build"]()(image[None])[0].detach().numpy() / scale

    moving = dp.relation(name, strength, tolerance=0.4 / np.max(scale), landmarks_in=unit)
    assert dp.police(find, moving)(image).kind == "normal"
    assert dp.police(lambda _: find(image), moving)(image).kind == "error"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dp.relation("sharpn"), 'Did you mean "sharpen"'),
        (lambda: dp.relation("jpeg", 100), "from 0 to 99"),
        (lambda: dp.police(abs, ["blur"]), "not a Relation"),
        (lambda: dp.police(abs, [NEGATED, NEGATED]), "same name"),
        (lambda: dp.police(len, dp.relation("blur"))(torch.full((3, 4, 4), -2.0)), "normalising"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(dp.DlprioError, match=message):
        call()
