"""ART-2 with fast learning (Carpenter and Grossberg, Applied Optics 26:4919, 1987).

It is here only as the baseline of one paper's wine comparison.
"""

import numpy as np

FEEDBACK, RESET_WEIGHT, ACTIVATION = 10.0, 0.1, 0.9


class ART2:
    """Sorts non-negative rows into categories. `templates` are the learnt directions."""

    def __init__(self, vigilance: float) -> None:
        self.vigilance = vigilance
        self.templates: list[np.ndarray] = []

    def learn(self, row: np.ndarray) -> int:
        category = self.category(row)
        if category is None:
            self.templates.append(_settled(row, np.zeros_like(row)))
            return len(self.templates) - 1
        self.templates[category] = _settled(row, _top_down(self.templates[category]))
        return category

    def category(self, row: np.ndarray) -> int | None:
        """The most active category that is not reset, if there is one."""
        pattern = _settled(row, np.zeros_like(row))
        for category in np.argsort([-template @ pattern for template in self.templates]):
            expected = RESET_WEIGHT * (pattern + _top_down(self.templates[category]))
            if (
                np.linalg.norm(pattern + expected) / (1 + np.linalg.norm(expected))
                >= self.vigilance
            ):
                return int(category)
        return None


def _top_down(template: np.ndarray) -> np.ndarray:
    return ACTIVATION / (1 - ACTIVATION) * template


def _settled(row: np.ndarray, top_down: np.ndarray) -> np.ndarray:
    """The input field's pattern after it has normalised the row and suppressed its noise."""
    threshold, pattern = 0.5 / np.sqrt(len(row)), np.zeros_like(row)
    for _ in range(5):
        below, above = _unit(row + FEEDBACK * pattern), _unit(pattern + top_down)
        pattern = _unit(below * (below >= threshold) + FEEDBACK * above * (above >= threshold))
    return pattern


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) or 1.0)
