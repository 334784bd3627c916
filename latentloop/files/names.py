"""Matching the names and labels that users type to those in their files."""

import unicodedata
from collections.abc import Iterable, Sequence

MOST_LISTED = 30


def name_key(name: object) -> str:
    """What is left of a name without letter case, spaces and underscores."""
    return "".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split())


def listing(names: Iterable[object], most: int = MOST_LISTED) -> str:
    """Names for a message, cut short when there are many."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(str(name)[:60]) for name in names[:most]) + rest


def match_names(wanted: Iterable[str], present: Sequence[str], what: str, where: str) -> list[str]:
    """Each wanted name as `present` spells it. An exact spelling wins over a loose one."""
    spellings: dict[str, list[str]] = {}
    for name in present:
        spellings.setdefault(name_key(name), []).append(name)
    found, absent = [], []
    for name in wanted:
        candidates = spellings.get(name_key(name), [])
        if name in candidates:
            found.append(name)
        elif len(candidates) > 1:
            raise ValueError(f"{name!r} could be any of {listing(candidates)} in {where}")
        elif candidates:
            found.append(candidates[0])
        else:
            absent.append(name)
    if absent:
        raise ValueError(f"{where} has no {what} {listing(absent)}; it has {listing(present)}")
    return found
