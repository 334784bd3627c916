import subprocess
import sys

import numpy as np
import pytest

import latentloop.models
from latentloop.offline.kinds import KINDS
from tests.models.classes.problems import lots


@pytest.mark.parametrize("package", [latentloop, latentloop.models])
def test_every_listed_name_is_the_thing_that_it_names(package):
    assert [getattr(package, name).__name__ for name in dir(package)] == dir(package)
    assert not hasattr(package, "nothing")


def test_importing_and_asking_for_help_load_no_heavy_library():
    script = (
        "import atexit, sys, latentloop.cli\n"
        "atexit.register(lambda: print({'numpy', 'pandas', 'sklearn'} & set(sys.modules)))\n"
        "latentloop.cli.main(['fit', '--help'])"
    )
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert said.endswith("set()\n") and all(f"  {kind} " in said for kind in KINDS)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_has_its_own_options_and_the_shared_ones(cli, kind):
    said = cli("fit", kind, "--help").out
    assert all(option in said for option in ("--out", "--report", "--decimal"))
    assert callable(KINDS[kind].load().score)


def test_a_fitted_estimator_says_what_it_learnt():
    X, quality = lots()
    good = int(np.sum(quality > 0))
    assert repr(latentloop.PLS(3)) == "PLS(n_components=3)"
    assert "3 component(s) of 80 rows by 6 columns" in repr(latentloop.PLS(3).fit(X, quality))
    assert f"{good} good and {80 - good} defective" in repr(latentloop.PLSCM().fit(X, quality > 0))
    assert "6 variables" in repr(latentloop.FaultDetector().fit(X))
    assert "2 classes" in repr(latentloop.PLSClassifier().fit(X, quality > 0))
    assert "of 6 columns" in repr(latentloop.GAPLS(generations=2).fit(X, quality))
    assert "pca, aligned by time" in repr(latentloop.BatchMonitor().fit(X.reshape(20, 4, 6)))


def test_a_saved_model_says_what_it_is(request):
    saved = latentloop.load_model(request.config.rootpath / "tests/formats/version1/class.json")
    assert repr(saved) == "<SavedModel: class model of 'a', 'b', 'c', fitted to table.csv>"
