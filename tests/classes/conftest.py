import pandas as pd
import pytest

from latentloop.models.classes.estimator import PLSCM


@pytest.fixture(scope="session")
def pellets(data):
    """The real lots' measurements and their outcomes."""
    frame = pd.read_csv(data / "pellets.csv", index_col=0)
    return frame.drop(columns="Outcome"), frame["Outcome"]


@pytest.fixture(scope="session")
def pellet_model(pellets):
    return PLSCM(n_components=2, good="Adequate").fit(*pellets)
