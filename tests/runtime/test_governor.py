from latentloop import run
from latentloop.bus.messages import Hold
from latentloop.runtime.governor import SAMPLES_AHEAD, Governor


def test_a_paced_run_that_outruns_the_machine_answers_every_sample_in_time():
    hurried = run("heater", broker="embedded", speed=10_000)
    assert hurried.metrics["iae"] == run("heater").metrics["iae"]


def test_a_plant_runs_only_so_far_ahead_of_a_fit():
    fits = []
    governor = Governor(lambda: bool(fits))

    def holds(step):
        governor.hear(Hold(step=step), 0.0)
        return governor.holds(step, 0.0, 0.0)

    assert not holds(1000)
    fits.append("dynamics")
    assert not holds(999 + SAMPLES_AHEAD)
    assert holds(1000 + SAMPLES_AHEAD)
    fits.clear()
    assert not holds(1000 + SAMPLES_AHEAD)
