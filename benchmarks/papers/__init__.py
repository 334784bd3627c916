"""Each source paper's figures beside ours: `python -m benchmarks.papers`."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module

PAPERS = ["class_models", "dynamic_pls", "di_pls", "ga_plsfc", "review"]


@dataclass(frozen=True)
class Claim:
    """`published` is the paper's figure or words. `holds` is None when we cannot check it."""

    what: str
    published: str
    ours: float | None
    holds: bool | None
    why: str = ""
    baseline: tuple[str, float] | None = None


def close(what: str, published: float, ours: float, within: float, why: str = "") -> Claim:
    return Claim(what, f"{published:g}", float(ours), bool(abs(ours - published) <= within), why)


def out_of_reach(what: str, published: str, why: str) -> Claim:
    return Claim(what, published, None, None, why)


def claims_of(paper: str) -> tuple[str, Iterator[Claim]]:
    """A paper's citation and its claims, which are measured as they are read."""
    module = import_module(f"{__name__}.{paper}")
    return str(module.__doc__).splitlines()[0], module.claims()
