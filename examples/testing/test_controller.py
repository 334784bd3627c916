"""Expectations in Python: pytest test_controller.py"""


def test_the_load_is_rejected(run_scenario):
    result = run_scenario("heater", controller="controller:PI", seed=3)
    result.expect("max_error", signal="temperature", start=200, end=400, at_most=2)
    assert result.metric("iae", start=200, end=400) < 30
