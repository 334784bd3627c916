"""Historians' long form, with one row for each time and tag, turned into one column per tag."""

from dataclasses import dataclass

import pandas as pd

from latentloop.files.cells import is_number, read_text, unify_labels
from latentloop.files.layout import MOST_COLUMNS, Layout
from latentloop.files.names import is_identifier, listing, name_key
from latentloop.files.timestamps import is_clock, is_time, is_time_name

MOST_CELLS = 250_000_000

_TAGS = {"tag", "tagname", "tagid", "tagpath", "variable", "point", "pointname", "pipoint"}
_TAGS |= {"signal", "parameter", "attribute", "sensor", "item", "name", "field", "path"}
_VALUES = {"value", "val", "reading", "result", "wert"}
_GOOD_QUALITY = 192  # In OPC Classic, where all below it is uncertain or bad.


@dataclass(frozen=True)
class LongForm:
    """The columns' roles, by position. `keys` together name a row of the wide table."""

    keys: list[int]
    tag: int
    value: int
    quality: int | None
    unit: int | None


def find_long_form(layout: Layout) -> LongForm | None:
    """The roles, if the names say that the table is in long form."""
    names = [name_key(name) for name in layout.names]
    first = layout.sample[0] if layout.sample else [""] * len(names)

    def find(spellings: set[str]) -> int | None:
        return next((at for at, name in enumerate(names) if name in spellings), None)

    tag, value = find(_TAGS), find(_VALUES)
    quality, unit = find({"quality", "status"}), find({"unit", "units", "uom", "engunits"})
    others = [at for at, name in enumerate(names) if name and at not in (tag, value, quality, unit)]
    keys = [
        at
        for at in others
        if is_time_name(names[at])
        or is_identifier(names[at])
        or is_time(first[at])
        or is_clock(first[at])
    ]
    if tag is None or value is None or not keys:
        return None
    measured = any(is_number(first[at]) for at in others if at not in keys)
    return None if measured else LongForm(keys, tag, value, quality, unit)


def widen(
    frame: pd.DataFrame, form: LongForm, names: list[str], notes: list[str]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The wide table, in order of first appearance, and the tags' units."""
    tags = unify_labels(read_text(frame[form.tag]).rename(names[form.tag]), notes)
    if tags.hasnans:
        raise ValueError(f"row {tags.isna().idxmax()} has no {names[form.tag]!r}")
    # A column that numbers the records would give each of them a row of its own.
    keys = [at for at in form.keys if not frame[at].is_unique] or form.keys
    values = frame[form.value]
    if form.quality is not None:
        values = values.mask(_is_bad(frame[form.quality], notes))
    moment = frame.groupby(keys, sort=False, dropna=False).ngroup()
    cells = pd.DataFrame({"moment": moment, "tag": tags, "value": values}).drop_duplicates()
    repeat = cells.groupby(["moment", "tag"], sort=False).cumcount()
    cells["row"] = cells.groupby([cells["moment"], repeat], sort=False).ngroup()
    order, firsts = tags.unique(), cells.index[~cells["row"].duplicated()]
    if len(order) > MOST_COLUMNS or len(order) * len(firsts) > MOST_CELLS:
        raise ValueError(
            f"its {len(order):,} tags at {len(firsts):,} times pass the limit of "
            f"{MOST_COLUMNS:,} columns or {MOST_CELLS:,} cells; export them at a fixed interval"
        )
    wide = cells.pivot(index="row", columns="tag", values="value")[order].set_axis(firsts)
    notes.append(f"Turned {len(frame):,} rows in long form into one column for each tag.")
    if 2 * len(cells) < wide.size:
        notes.append("Most tags have no value at most times; export them at a fixed interval.")
    used = {*keys, form.tag, form.value, form.quality, form.unit}
    if unused := [name for at, name in enumerate(names) if name and at not in used]:
        notes.append(f"Left out the columns {listing(unused)}.")
    labels = frame.loc[firsts, keys].set_axis([names[at] for at in keys], axis="columns")
    units = {} if form.unit is None else _units(tags, read_text(frame[form.unit]))
    return pd.concat([labels, wide], axis="columns"), units


def _is_bad(quality: pd.Series, notes: list[str]) -> pd.Series:
    spellings = {cell: name_key(cell) for cell in quality.dropna().unique()}
    classic = str(_GOOD_QUALITY) in spellings.values()
    bad = [
        cell
        for cell, key in spellings.items()
        if key.startswith(("bad", "uncertain", "questionable"))
        or (classic and key.isdecimal() and int(key) < _GOOD_QUALITY)
    ]
    if bad:
        notes.append(f"Read values of the quality {listing(bad, 5)} as missing.")
    if len(good := [cell for cell in spellings if cell not in bad]) > 1:
        notes.append(f"Kept values of the quality {listing(good, 5)}.")
    return quality.isin(bad)


def _units(tags: pd.Series, units: pd.Series) -> dict[str, str]:
    pairs = pd.DataFrame({"tag": tags, "unit": units}).dropna().drop_duplicates()
    if len(twice := pairs["tag"][pairs["tag"].duplicated()]):
        stated = pairs["unit"][pairs["tag"] == twice.iloc[0]]
        raise ValueError(f"the tag {twice.iloc[0]!r} comes in the units {listing(stated)}")
    return dict(zip(pairs["tag"], pairs["unit"], strict=True))
