"""How a choice of columns is written as genes, crossed and mutated."""

from typing import Protocol

import numpy as np

from latentloop.models.plain import Array

Rng = np.random.Generator


class Genome(Protocol):
    """Genes are arrays with one individual along the first axis."""

    def draw(self, count: int, rng: Rng) -> Array: ...

    def breed(self, mothers: Array, fathers: Array, rng: Rng) -> Array: ...

    def masks(self, genes: Array) -> Array: ...

    def parts(self, genes: Array) -> Array:
        """How many separate choices each individual makes."""


class Variables:
    """One bit for each column. `relevance` says which columns to try more often."""

    def __init__(self, relevance: Array) -> None:
        # Half of the trials stay blind: a column that is useless alone can cancel another's noise.
        self.odds = (relevance / (relevance.sum() or 1.0) + 1 / len(relevance)) / 2
        self._ranks = np.argsort(np.argsort(-relevance, kind="stable"))
        self._ladder = np.cumsum(self.odds) / self.odds.sum()

    def draw(self, count: int, rng: Rng) -> Array:
        columns = len(self.odds)
        sizes = np.geomspace(np.sqrt(columns), max(columns / 2, 1), count)
        genes = rng.random((count, columns)) < np.minimum(sizes[:, None] * self.odds, 0.9)
        # The obvious answers take part too: the best few columns, and so on up to all of them.
        best = np.geomspace(columns, 1, count // 4)
        genes[::4][: len(best)] = self._ranks < best[:, None]
        return genes

    def breed(self, mothers: Array, fathers: Array, rng: Rng) -> Array:
        children = mothers ^ ((mothers ^ fathers) & rng.integers(2, size=mothers.shape, dtype=bool))
        count, columns = children.shape
        # Drops and additions are equally frequent. Blind flips would only add to a sparse choice.
        chosen = np.flatnonzero(children)
        children.flat[chosen[rng.integers(len(chosen) or 1, size=min(count, len(chosen)))]] = False
        added = np.searchsorted(self._ladder, rng.random(count)).clip(max=columns - 1)
        children[rng.integers(count, size=count), added] = True
        return children

    def masks(self, genes: Array) -> Array:
        return genes

    def parts(self, genes: Array) -> Array:
        return np.count_nonzero(genes, axis=1)


class Regions:
    """Up to `count` runs of neighbouring columns, each a (group, start, stop) triple.

    A spectrum is one group. With delays, each tag's delayed copies are a group of `length` columns.
    """

    def __init__(self, groups: int, length: int, count: int, max_width: int) -> None:
        self.groups, self.length, self.count = groups, length, count
        self.max_width = min(max_width, length)

    def draw(self, count: int, rng: Rng) -> Array:
        shape = (count, self.count)
        width = _mostly_small(self.max_width, shape, rng)
        start = rng.integers(self.length - width + 1)
        return np.stack([rng.integers(self.groups, size=shape), start, start + width], axis=-1)

    def breed(self, mothers: Array, fathers: Array, rng: Rng) -> Array:
        shape = mothers.shape[:2]
        children = np.where(rng.random((*shape, 1)) < 0.5, mothers, fathers)
        mutated = rng.random(shape) < min(1.5 / self.count, 0.8)
        redraw, drop, left, right, slide = (rng.integers(5, size=shape) == _KINDS) & mutated
        step = _mostly_small(self.max_width // 2, shape, rng) * rng.choice([-1, 1], shape)
        start = (children[..., 1] + step * (left | slide)).clip(0, self.length - 1)
        stop = np.where(drop, start, children[..., 2] + step * (right | slide))
        children[..., 1] = start
        children[..., 2] = stop.clip(start, np.minimum(start + self.max_width, self.length))
        children[redraw] = self.draw(len(children), rng)[redraw]
        return children

    def masks(self, genes: Array) -> Array:
        masks = np.zeros((len(genes), self.groups, self.length), dtype=bool)
        position, individual = np.arange(self.length), np.arange(len(genes))
        for group, start, stop in genes.transpose(1, 2, 0):
            masks[individual, group] |= (start[:, None] <= position) & (position < stop[:, None])
        return masks.reshape(len(genes), -1)

    def parts(self, genes: Array) -> Array:
        return (genes[..., 2] > genes[..., 1]).sum(axis=1)


_KINDS = np.arange(5)[:, None, None]


def _mostly_small(largest: int, shape: tuple[int, ...], rng: Rng) -> Array:
    """Whole numbers from 1 to `largest`, with each order of magnitude as likely as the next."""
    return ((largest + 1.0) ** rng.random(shape)).astype(int)
