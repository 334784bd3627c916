import numpy as np
import pytest

from latentloop.bus.messages import Command, Event, Health, Sample, Setpoint, Verdict


def test_commissioning_and_ordinary_lots_raise_no_alarm(commissioned):
    rig = commissioned("pellets").run(900)
    assert not any(h.alarm for h in commissioned.rigs["pellets"].all(Health) + rig.all(Health))
    assert {health.state for health in rig.all(Health)} == {"normal"}


@pytest.mark.parametrize(
    ("kind", "size"), [("bias", 6), ("drift", 6), ("freeze", 1), ("spike", 1e4), ("dropout", 1)]
)
def test_a_faulty_sensor_is_named_replaced_and_trusted_again_once_mended(commissioned, kind, size):
    rig = commissioned("pellets").fault(kind, "Size5", size).run(180)
    examples = rig.monitor.state.quality.library.current.grades
    rig.run(120)
    assert (rig.health.suspect, rig.health.distrusted) == ("Size5", {"Size5": 1})
    truth = np.reshape(rig.truth.outputs, (-1, 6))[-1, 0]
    assert rig.health.estimate["Size5"] == pytest.approx(truth, abs=1.2)
    assert rig.all(Verdict)[-1].x["Size5"] is None
    assert rig.monitor.state.quality.library.current.grades == examples
    rig.fault(kind, "Size5", 0).run(180)
    assert rig.alarms("sensor_fault") == [("Size5", 1), ("Size5", 0)]
    assert not rig.health.alarm and not rig.health.distrusted
    assert rig.within_limits and rig.on_spec.mean() > 0.85


def test_a_biased_analyser_steers_nothing_and_the_lab_contradicts_it(commissioned):
    rig = commissioned("column").fault("bias", "top_purity", -3).run(400)
    assert rig.alarms("sensor_fault_confirmed") == [("top_purity", 1)]
    assert all(each.step < rig.health.step - 300 for each in rig.all(Setpoint))
    assert rig.causes[-1:] in ([], ["relax"])
    assert rig.on_spec.all() and rig.verdicts[-5:] == ["unknown"] * 5


def test_a_real_upset_is_corrected_and_blamed_on_no_sensor(commissioned):
    rig = commissioned("column").operate("upset", "feed").run(600)
    assert [active for _, active in rig.alarms("abnormal")] == [1, 0]
    assert rig.alarms("upset_corrected") and not rig.health.alarm
    assert not rig.health.distrusted
    assert rig.on_spec[-6:].all()


def test_a_second_upset_alarms_while_the_first_is_being_learnt(commissioned):
    rig = commissioned("column").operate("upset", "feed").run(200)
    for _ in range(20):
        if rig.run(20).alarms("upset_corrected"):
            break
    assert rig.run(20).health.state == "normal"
    rig.operate("upset", "feed", 2.5).run(60)
    assert [active for _, active in rig.alarms("abnormal")] == [1, 0, 1]


def test_the_lab_shows_that_a_shift_in_one_measurement_is_real(commissioned):
    rig = commissioned("pellets").operate("upset", "low_TGA", 3.5).run(900)
    assert rig.alarms("sensor_suspect") == [("TGA", 1), ("TGA", 0)]
    assert not rig.alarms("sensor_fault")
    assert any("its shift is real" in event.text for event in rig.all(Event))
    assert rig.on_spec[-15:].mean() >= 0.8


def test_the_others_work_around_a_stuck_valve_until_it_is_free(commissioned):
    rig = commissioned("pellets").fault("stuck", "cutter_speed")
    rig.operate("upset", "weak_material", 1.5).run(450)
    assert rig.health.distrusted == {"cutter_speed": 1}
    assert rig.on_spec[-8:].mean() >= 0.75
    rig.fault("stuck", "cutter_speed", 0).run(45)
    assert rig.alarms("stuck_valve") == [("cutter_speed", 1), ("cutter_speed", 0)]
    assert rig.within_limits


def test_the_others_go_on_making_up_for_a_valve_stuck_away_from_nominal(commissioned):
    rig = commissioned("pellets").fault("stuck", "cutter_speed")
    rig.plant._u = rig.plant._u | {"cutter_speed": 1100.0}
    rig.run(600)
    assert rig.health.distrusted == {"cutter_speed": 1}
    assert "relax" not in rig.causes
    assert set(rig.causes[-3:]) <= {"repair", "forecast"}
    # The move follows each lot's need, so it is large only for the weak ones.
    pressures = [each.u["melt_pressure"] for each in rig.all(Sample)]
    assert min(pressures) < 82 and np.mean(pressures) < 89
    assert rig.on_spec.mean() >= 0.9


def test_the_plant_is_held_when_every_sensor_is_lost(commissioned):
    rig = commissioned("column").operate("upset", "feed").run(200)
    for tag in rig.plant.unit.measurement_names:
        rig.fault("freeze", tag)
    rig.run(30)
    assert {command.phase for command in rig.all(Command)[-20:]} == {"hold"}
    assert rig.all(Sample)[-1].u == rig.all(Sample)[-20].u


def test_services_restarted_amid_faults_carry_on_as_before(commissioned):
    rigs = [commissioned("pellets").operate("upset", "weak_material", 2) for _ in range(2)]
    for rig in rigs:
        rig.fault("stuck", "melt_pressure").fault("dropout", "DSC").fault("bias", "Size10", 9)
        rig.run(130)
    rigs[1].restart()
    first, second = (rig.run(130).heard for rig in rigs)
    assert rigs[0].health.distrusted.keys() == {"melt_pressure", "DSC", "Size10"}
    assert [m.u for m in first if m.kind() == "command"] == [
        pytest.approx(m.u) for m in second if m.kind() == "command"
    ]
    assert rigs[0].health.estimate == pytest.approx(rigs[1].health.estimate)
