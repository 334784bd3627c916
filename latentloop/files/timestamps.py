"""Timestamps in the spellings of historians and spreadsheets, and rows in the order of time."""

import re
from datetime import date

import numpy as np
import pandas as pd
from dateutil import parser

from latentloop.files.names import name_key, split_unit
from latentloop.models.plain import Array

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)"
    rf"|([a-z]+,? )?(\d\d?\.?[- /]?{_MONTH}[- /]?|{_MONTH}[- ]\d\d?,?[- ])(\d{{4}}|\d\d)"
)
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?"
_ZONE = r" ?(z|utc|gmt|[+-]\d\d(:?\d\d)?)"
_STAMP = re.compile(rf"({_DATE})([ T_,]+\d.*)?", re.IGNORECASE)
_ZONED = re.compile(_CLOCK + _ZONE, re.IGNORECASE)
_NUMERIC_DAY = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.](\d+)")
_TIME_NAME = re.compile(r"(date|time|datetime|timestamp|date/time|datum|zeit|zeitstempel|ts)(utc)?")
_EXCEL_DAYS, _UNIX_SECONDS = (20_000, 80_000), (6e8, 4e9)


def is_time(cell: str) -> bool:
    """Whether a cell is a date, with or without a time of day."""
    return bool(_STAMP.fullmatch(cell))


def is_clock(cell: str) -> bool:
    """Whether a cell is a time of day alone."""
    return bool(re.fullmatch(_CLOCK, cell, re.IGNORECASE))


def is_time_name(name: str) -> bool:
    """Whether a column's name says that it holds the time."""
    return bool(_TIME_NAME.fullmatch(name_key(split_unit(name)[0])))


def times_from_text(cells: pd.Series, day_first: bool | None) -> pd.DatetimeIndex:
    """Timestamps, `NaT` where a cell is none. Those that state an offset are turned to UTC."""
    try:
        times = pd.DatetimeIndex(pd.to_datetime(cells, format="ISO8601"))
    except ValueError:
        return _spelled_times(cells.fillna("").tolist(), day_first, str(cells.name))
    return times.tz_convert("UTC") if times.tz else times


def times_from_numbers(values: pd.Series, notes: list[str]) -> pd.DatetimeIndex | None:
    """Spreadsheet day numbers, 20240131 or Unix time, if the name and the range say so."""
    name, low, high = str(values.name), values.min(), values.max()
    # Under a bare `time`, numbers of the size of day numbers may as well be seconds.
    dated = name_key(split_unit(name)[0]) not in ("time", "zeit", "ts")
    if dated and _EXCEL_DAYS[0] < low <= high < _EXCEL_DAYS[1]:
        notes.append(f"Read {name!r} as a spreadsheet's day numbers.")
        return pd.DatetimeIndex(pd.to_datetime(values, unit="D", origin="1899-12-30")).round("ms")
    if dated and 19_000_000 < low <= high < 22_000_000:
        return pd.DatetimeIndex(pd.to_datetime(values, format="%Y%m%d", errors="coerce"))
    for per_second in (1, 1e3):
        if _UNIX_SECONDS[0] < low / per_second <= high / per_second < _UNIX_SECONDS[1]:
            notes.append(f"Read {name!r} as Unix time.")
            milliseconds = (values * (1e3 / per_second)).round()
            return pd.DatetimeIndex(pd.to_datetime(milliseconds, unit="ms", utc=True))
    return None


def put_in_order(frame: pd.DataFrame, notes: list[str]) -> tuple[pd.DataFrame, Array | None]:
    """Sort by the index and drop copies of rows. Also returns where each given row has gone."""
    if frame.index.is_monotonic_increasing and frame.index.is_unique:
        return frame, None
    original = _first_copies(frame)
    kept = np.flatnonzero(original == np.arange(len(frame)))
    if len(kept) < len(frame):
        notes.append(f"Left out copies of a row with the same time: {len(frame) - len(kept):,}.")
    times = frame.index[kept]
    if _clocks_went_back(times):
        notes.append("Kept the file's order where the clocks went back by an hour.")
    elif not times.is_monotonic_increasing:
        notes.append("Put the rows in order of time.")
        kept = kept[::-1] if times.is_monotonic_decreasing else kept[times.argsort(kind="stable")]
    if repeats := int(times.duplicated().sum()):
        notes.append(f"Kept rows that have the time of an earlier one: {repeats:,}.")
    position = np.empty(len(frame), dtype=int)
    position[kept] = np.arange(len(kept))
    return frame.iloc[kept], position[original]


def _spelled_times(cells: list[str], day_first: bool | None, name: str) -> pd.DatetimeIndex:
    """Days and times of day repeat, so each distinct one is parsed once."""
    cuts = [cell.find(":") - 2 if ":" in cell else None for cell in cells]
    day_codes, days = _distinct([cell[:cut] for cell, cut in zip(cells, cuts, strict=True)])
    clock_codes, clocks = _distinct(
        [cell[cut:] if cut else "0:00" for cell, cut in zip(cells, cuts, strict=True)]
    )
    days = [day if re.fullmatch(_DATE, day, re.IGNORECASE) else "" for day in days]
    if day_first is None:
        day_first = _is_day_first(days, name)
    dates = pd.DatetimeIndex([_date(day, day_first) for day in days])
    zoned = [bool(_ZONED.fullmatch(clock)) for clock in clocks]
    times = dates[day_codes] + _since_midnight(clocks)[clock_codes]
    has_zone = np.array(zoned)[clock_codes]
    if has_zone.any() and (bare := np.flatnonzero(~has_zone & times.notna())).size:
        raise ValueError(f"{cells[bare[0]]!r} in {name!r} has no UTC offset, while others have one")
    return times.tz_localize("UTC") if has_zone.any() else times


def _distinct(parts: list[str]) -> tuple[Array, list[str]]:
    codes, distinct = pd.factorize(np.array(parts, dtype=object))
    return codes, [re.sub(r"^T(?=\d)|(?<=\d)T$", "", part.strip(" _,")) for part in distinct]


def _is_day_first(days: list[str], name: str) -> bool:
    found = [match for day in days if (match := _NUMERIC_DAY.fullmatch(day))]
    _refuse_year_first(found, name)
    day_first = next((m[0] for m in found if int(m[1]) > 12), None)
    month_first = next((m[0] for m in found if int(m[3]) > 12), None)
    if day_first and month_first:
        raise ValueError(
            f"{name!r} has the day first in {day_first!r} but not in {month_first!r}; "
            "write the dates like 2024-01-31"
        )
    # Dates with dots have the day first wherever they are written.
    doubtful = next((m[0] for m in found if int(m[1]) != int(m[3]) and m[2] != "."), None)
    if doubtful and not (day_first or month_first):
        raise ValueError(
            f"{doubtful!r} in {name!r} may have the day or the month first; "
            "say which with --day-first or --month-first"
        )
    return not month_first


def _refuse_year_first(found: list[re.Match[str]], name: str) -> None:
    """24-01-30 may be in 2024. So may 24/01/30, if its last part changes more than its first."""
    if not found or any(int(m[3]) > 12 or not 0 < int(m[4]) <= 31 for m in found):
        return
    if found[0][2] == "-" or len({m[4] for m in found}) > len({m[1] for m in found}):
        raise ValueError(
            f"{found[0][0]!r} in {name!r} may have the year first; write years with four digits, "
            "or use --day-first or --month-first if the year is last"
        )


def _date(day: str, day_first: bool) -> date | None:
    try:
        if match := _NUMERIC_DAY.fullmatch(day):
            # dateutil would swap the two in silence where the stated order does not fit.
            first, second, year = int(match[1]), int(match[3]), int(match[4])
            year += 0 if year > 99 else 2000 if year < 69 else 1900
            return date(year, second, first) if day_first else date(year, first, second)
        return parser.parse(day).date()
    except (ValueError, OverflowError):
        return None


def _since_midnight(clocks: list[str]) -> pd.TimedeltaIndex:
    day = "2000-01-01"
    cells = pd.Series([f"{day} {clock.replace(',', '.')}" for clock in clocks])
    times = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce").dt.as_unit("ns")
    rest = times.isna() & cells.str.fullmatch(f"{day} {_CLOCK}({_ZONE})?", case=False)
    for spelling in ("%Y-%m-%d %I:%M:%S %p", "mixed"):
        times[rest] = pd.to_datetime(cells[rest], format=spelling, utc=True, errors="coerce")
        rest &= times.isna()
    return pd.TimedeltaIndex(times - pd.Timestamp(day, tz="UTC"))


def _first_copies(frame: pd.DataFrame) -> Array:
    """For each row, the first one that has the same time and the same cells."""
    original = np.arange(len(frame))
    shared = np.flatnonzero(frame.index.duplicated(keep=False))
    codes, distinct = pd.factorize(pd.util.hash_pandas_object(frame.iloc[shared]))
    # Where the clock is coarser than the sampling, equal rows are samples of a steady plant.
    if len(frame) - len(shared) + len(distinct) < 1.5 * frame.index.nunique():
        original[shared] = shared[np.unique(codes, return_index=True)[1]][codes]
    return original


def _clocks_went_back(times: pd.Index) -> bool:
    """Whether the only steps back in local time are those at the end of summer time."""
    if not isinstance(times, pd.DatetimeIndex) or times.tz or times.is_monotonic_decreasing:
        return False
    steps = times[1:] - times[:-1]
    back = steps < pd.Timedelta(0)
    at = times[1:][back]
    usual = (at.day_of_week == 6) & at.hour.isin([1, 2, 3]) & at.month.isin([4, 10, 11])
    small = steps[back] >= -pd.Timedelta(hours=1)
    return bool(back.any() and usual.all() and small.all() and at.normalize().is_unique)
