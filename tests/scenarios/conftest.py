import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """The working directory holds the examples and the sabotaged controllers."""
    shutil.copytree(ROOT / "examples" / "testing", tmp_path, dirs_exist_ok=True)
    shutil.copy(Path(__file__).parent / "sabotaged.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


@pytest.fixture
def no_report(monkeypatch):
    """Drawing a run's report takes far longer than these runs."""
    monkeypatch.setattr("latentloop.scenarios.report.write_run_report", lambda *_: None)
