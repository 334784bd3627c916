import copy
import threading
import time
from functools import cache

import msgspec
import numpy as np
import pytest

from latentloop.bus.messages import Health, Model, Request
from latentloop.models.adaptation.trial import Tally
from latentloop.models.plain import to_plain
from latentloop.monitor import library, recipes
from latentloop.monitor.grades import AdaptationSettings
from latentloop.monitor.quality import Quality
from latentloop.monitor.transfer import Outcome
from tests.monitor.recipes.blends import Blends, class_model
from tests.monitor.recipes.line import Line, right

ADAPTATION = ["adaptation_started", "adapted", "adaptation_confirmed"]


@cache
def commissioned():
    return Line().commission()


@pytest.fixture
def line():
    return copy.deepcopy(commissioned())


def test_nothing_is_good_until_the_grades_it_asks_for_confirm_the_model(line):
    verdicts, _ = line.make("chewable", 30)
    assert line.steps == ADAPTATION
    confirmed = next(m for m in line.of(Model) if m.recipe == "chewable" and not m.provisional)
    early = [each for each in verdicts if each.step < confirmed.step]
    assert all(each.provisional and not each.good for each in early)
    assert any("looks good" in each.reason and each.probability > 0.5 for each in early)
    assert 10 <= confirmed.grades <= len(line.of(Request)) <= 24
    assert right(*line.make("chewable", 80)) > 0.8
    assert len(msgspec.json.encode(line.model)) < 2**19


@pytest.mark.parametrize("potency", [0.97, 0.9])
def test_a_drop_that_comes_with_the_change_is_not_centred_away(line, potency):
    verdicts, good = line.make("chewable", 60, potency=potency, spread=0.3)
    passed = np.array([each.good for each in verdicts]) == 1
    assert "adaptation_confirmed" in line.steps and np.mean(passed[~good]) <= 0.05
    line.make("chewable", 15, potency=potency, dose=10.2 / potency, spread=0.3)
    assert right(*line.make("chewable", 40, potency=potency, dose=10.2 / potency)) > 0.6


def test_a_later_drop_is_not_centred_away_by_a_model_that_has_only_seen_passes(line):
    line.make("chewable", 30, dose=10.4, spread=0.1)
    line.delay = 1000
    line.make("chewable", 60, dose=9.5, spread=0.1)
    line.delay = 1
    line.make("chewable", 3, dose=10.4, spread=0.1, routine=True)
    verdicts, good = line.make("chewable", 30, dose=9.5, spread=0.1)
    assert not any(each.good for each, on_spec in zip(verdicts, good, strict=True) if not on_spec)


def test_an_unannounced_change_is_raised_and_its_grades_stay_out_of_the_old_recipe(line):
    line.make("standard", 3)
    before, line.delay = line.quality.library.current.grades, 1
    verdicts, _ = line.make("slow_release", 25, announced="standard", routine=True)
    assert line.steps == ["shift_detected", *ADAPTATION]
    assert all(each.provisional for each in verdicts[:10])
    assert [recipe.grades for recipe in line.quality.library.recipes] == [before, 24]
    assert right(*line.make("standard", 40)) > 0.75
    assert line.steps[-2:] == ["shift_detected", "recipe_reused"]


def test_a_passing_shift_ends_without_the_lab(line):
    line.make("chewable", 4, announced="standard")
    verdicts, _ = line.make("standard", 6)
    assert line.steps[-1] == "recipe_reused" and not line.of(Request)
    assert not any(each.provisional for each in verdicts[2:])


@pytest.mark.parametrize("upset", [{"potency": 0.8}, {"moisture": 6.0}, {"dose": 12.0}])
def test_a_process_upset_is_no_new_recipe(line, upset):
    verdicts, _ = line.make("standard", 8, **upset)
    assert any(each.verdict == "unknown" for each in verdicts)
    assert not line.steps and not any(each.provisional for each in verdicts)


def test_a_returning_recipe_has_its_model_at_once_and_late_grades_find_their_recipe(line):
    line.make("chewable", 25)
    line.make("standard", 3)
    standard, line.delay = line.quality.library.current.grades, 6
    line.make("standard", 4, routine=True)
    chewable = line.quality.library.find("chewable")
    grades, threshold = chewable.grades, chewable.models["assay"].threshold
    verdicts, _ = line.make("chewable", 1)
    assert not verdicts[0].provisional and class_model(line.model).threshold == threshold
    line.make("chewable", 5)
    assert line.steps == [*ADAPTATION, "recipe_reused", "recipe_reused"]
    assert (line.quality.library.find("standard").grades, chewable.grades) == (standard + 4, grades)


def test_a_model_that_does_not_beat_the_old_one_is_rolled_back(line):
    line.make("standard", 3)
    old = line.quality.models["assay"]
    while len(line.steps) < 3:
        line.make("standard", 1, announced="renamed", dose=10.45, spread=0.1)
    assert line.steps[-1] == "adaptation_rolled_back" and not line.model.provisional
    assert class_model(line.model).threshold == old.threshold
    assert right(*line.make("standard", 40, announced="renamed", routine=True)) > 0.8


def test_a_model_that_the_lab_goes_on_to_contradict_is_doubted_and_then_retrained(line):
    line.make("chewable", 20)
    line.make("chewable", 16, grader=np.logical_not, routine=True)
    assert line.steps[:4] == [*ADAPTATION, "adaptation_doubted"] and line.model.provisional
    line.make("chewable", 70, grader=np.logical_not, routine=True)
    assert line.steps[-1] == "class_model"
    verdicts, good = line.make("chewable", 40)
    assert right(verdicts, ~good) > 0.6


def test_a_lab_that_never_answers_is_asked_only_so_often(line):
    line.make("standard", 3)
    line.delay = 1000
    verdicts, _ = line.make("chewable", 80)
    assert line.steps == [*ADAPTATION[:2], "adaptation_stalled"] and len(line.of(Request)) == 24
    assert not any(each.good for each in verdicts)


def test_when_neither_model_is_sound_the_old_one_returns_provisionally(line, monkeypatch):
    line.make("chewable", 11)
    found = Outcome(line.quality.models, new=[Tally(10, 3, 5, 1)], old=[Tally(10, 4, 5, 0)])
    monkeypatch.setattr(recipes, "carry_over", lambda *_: found)
    line.make("chewable", 6)
    assert line.steps == [*ADAPTATION[:2], "adaptation_rolled_back"] and line.model.provisional
    assert line.quality.models == line.quality.library.find("standard").models


def test_each_limit_is_adapted():
    line = Line(limits=["assay", "dry"]).commission()
    line.make("chewable", 30)
    assert line.steps == ADAPTATION
    X, measured, good = Blends(1).make("chewable", 200)
    for limit, truth in {"assay": good, "dry": measured[:, 1] < 3.2}.items():
        model = line.quality.models[limit]
        assert np.mean((model.response(X) >= model.threshold) == truth) > 0.75


def test_a_model_from_a_file_vouches_for_no_new_recipe(line):
    loaded = Line(quality=Quality(models=line.quality.models))
    assert right(*loaded.make("standard", 30)) > 0.8
    verdicts, _ = loaded.make("chewable", 25)
    assert all(each.provisional and not each.good for each in verdicts)


def test_switched_off_one_model_serves_all():
    line = Line(adaptation=AdaptationSettings(enabled=False)).commission()
    verdicts, _ = line.make("chewable", 15)
    assert not line.steps and {each.verdict for each in verdicts} == {"unknown"}


def test_a_restart_at_any_stage_changes_nothing(line):
    twin = copy.deepcopy(line)
    for count in (2, 5, 5, 10):
        for each in (line, twin):
            each.make("chewable", count, announced="standard", routine=True)
        twin.restart()
    assert line.steps == ["shift_detected", *ADAPTATION]
    assert to_plain(twin.said) == to_plain(line.said)


def test_recipes_are_kept_within_bounds_and_the_source_stays(line):
    for number in range(2 * library.MOST_RECIPES):
        line.make("chewable", 1, announced=f"trial {number}")
    names = [recipe.name for recipe in line.quality.library.recipes]
    assert len(names) == library.MOST_RECIPES and names[0] == "standard"


def test_the_stream_is_answered_while_a_model_refits(line, monkeypatch):
    release, carry_over = threading.Event(), recipes.carry_over
    monkeypatch.setattr(recipes, "carry_over", lambda *data: release.wait(60) and carry_over(*data))
    line.monitor.state.unit.clock = "paced"
    line.restart()
    line.due.clear()
    verdicts, _ = line.make("chewable", 20)
    assert len(verdicts) == len(line.of(Health)) == 20 and line.steps == ADAPTATION[:1]

    line.make("standard", 1)
    standard = line.quality.models
    release.set()
    while line.quality.fitting:
        time.sleep(0.02)
        line.make("standard", 1)
    assert line.quality.models is standard and line.model.recipe == "standard"
    assert line.quality.library.find("chewable").transfer.stage == "adapted"


def feature_map_error(line):
    plant, means = line.blends.plant, np.array([10.0, 3.0])
    spectra = [list(plant.analyse(means + step).values()) for step in 100 * np.eye(3, 2)]
    truth = (np.array(spectra[:2]) - spectra[2]).T / 100
    learnt = line.quality.library.current.feature_map.matrix(line.unit)
    return np.linalg.norm(learnt - truth) / np.linalg.norm(truth)


def test_the_feature_map_is_the_spectrum_of_what_is_dosed(line):
    assert feature_map_error(line) < 0.2


def test_large_corrections_mend_the_feature_map_of_a_timid_test_and_small_ones_leave_it():
    line = Line()
    line.make("standard", 30, spread=0.03)
    assert feature_map_error(line) > 1
    line.monitor.state.phase = "correct"
    line.make("standard", 70)
    assert feature_map_error(line) < 0.3
    line.make("standard", 1, spread=0.03)
    learnt = line.quality.library.current.feature_map
    settled = learnt.matrix(line.unit)
    line.make("standard", 50, spread=0.03)
    assert (learnt.matrix(line.unit) == settled).all()


def test_a_move_far_beyond_a_timid_test_is_no_new_recipe_but_another_recipe_is():
    line = Line()
    line.make("standard", 70, routine=True, spread=0.03, dose=9.85)
    line.make("standard", 5, spread=0.03, moisture=5.0)
    assert "shift_detected" not in line.steps
    line.make("slow_release", 5, announced="standard", spread=0.03, moisture=5.0)
    assert "shift_detected" in line.steps
