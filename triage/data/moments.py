"""The hour, weekday and month in a cell, by the clock as written. No cell's reading depends on another cell."""

import re

import polars as pl

from triage.errors import InputError

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_TIME = r"(\d\d?):(\d\d)(?::\d\d(?:[.,]\d+)?)?\s*(?:([ap])\.?m\b\.?)?"
# SAS joins the clock to the year with a colon.
_CLOCK = rf"(?i)(?:^|[\sT]|\d{{4}}:){_TIME}"
CLOCK_ALONE = r"(?i)^\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:[ap]\.?m\.?|hrs?)?$"
_DAY = r"(\d\d?)(?:st|nd|rd|th)?"
_MONTH = rf"({'|'.join(month[:3] for month in MONTHS)})[a-z]*"
_YEAR = r"(\d{4}|\d\d)"
_AFTER = r"(?:$|,?[\st:]\s*\d\d?:\d\d)"
_WEEKDAY = rf"^(?:{'|'.join(day[:3] for day in WEEKDAYS)})[a-z]*,? "
_MONTH_NUMBERS = {month[:3]: str(number) for number, month in enumerate(MONTHS, 1)}
# Each way to write a date, and the order of its parts. In the last, the day and the month may change places.
_FORMS = {
    rf"^(\d{{4}})[-/.](\d\d?)[-/.](\d\d?){_AFTER}": "ymd",
    rf"^((?:19|20)\d\d)(\d\d)(\d\d){_AFTER}": "ymd",
    rf"^(\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}{_AFTER}": "ymd",
    rf"^{_DAY}[-/. ]*{_MONTH}[-/., ]*{_YEAR}{_AFTER}": "dmy",
    rf"^{_MONTH}[-/. ]+{_DAY}[-/., ]+{_YEAR}{_AFTER}": "mdy",
}
_EITHER_WAY = rf"^(\d\d?)[-/.](\d\d?)[-/.]{_YEAR}{_AFTER}"


def hours(text: pl.Series) -> pl.Series:
    """0 to 23 from `16:23`, `4:23 PM`, `1623` or a date and time. A date alone is at midnight, as Excel writes it."""
    cell = pl.col("cell")
    clock = cell.str.extract_groups(_CLOCK).struct
    hour, half = clock[0].cast(pl.Int32, strict=False), clock[2].str.to_lowercase()
    on_dial = pl.when(half.is_null() | (hour > 12)).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    digits = cell.str.extract(r"^(\d{1,4})(?:[.,]0+)?$").cast(pl.Int32, strict=False)
    # Minutes of 99 are unknown, and leave the hour known.
    military = pl.when((digits % 100 < 60) | (digits % 100 == 99)).then(digits // 100)
    distinct = text.unique().to_frame("cell")
    found = distinct.select(pl.coalesce(on_dial, military)).to_series()
    if found.has_nulls():
        rest = distinct.select(pl.when(found.is_null()).then(cell)).to_series()
        is_date = dates(rest, True).is_not_null() | dates(rest, False).is_not_null()
        found = found.scatter(is_date.arg_true(), 0)
    found = pl.select(pl.when(found <= 24).then(found % 24)).to_series().cast(pl.Float64)
    return text.replace_strict(distinct["cell"], found, default=None, return_dtype=pl.Float64)


def dates(text: pl.Series, day_first: bool | None, date_format: str | None = None) -> pl.Series:
    """Null where a cell is no date, or could be two dates and `day_first` is not known."""
    # The clock is replaced by one time, so that few distinct cells are left to read.
    days = text.str.replace(r"\d\d?:\d\d(?::\d\d)?(?:[.,]\d+)?(?:\s*[A-Za-z+-].*)?$", "0:00")
    distinct = days.unique().to_frame("cell")
    cell = pl.col("cell")
    written = distinct.select(cell.str.to_lowercase().str.replace(_WEEKDAY, ""))["cell"]
    found = [_in_order(written, form, order) for form, order in _FORMS.items()]
    by_day, by_month = _in_order(written, _EITHER_WAY, "dmy"), _in_order(written, _EITHER_WAY, "mdy")
    if date_format is not None and (stated := states_day_first(date_format)) is not None:
        day_first = stated
    if day_first is None:
        is_plain = (by_day == by_month).fill_null(True)
        found.append(pl.select(pl.when(is_plain).then(by_day.fill_null(by_month))).to_series())
    else:
        found.append(by_day if day_first else by_month)
    read = pl.select(pl.coalesce(found)).to_series()
    read = days.replace_strict(distinct["cell"], read, default=None, return_dtype=pl.Date)
    return read if date_format is None else _in_stated_form(text, date_format).fill_null(read)


def states_day_first(date_format: str) -> bool | None:
    order = re.findall(r"%-?([dm])", date_format)
    return order[0] == "d" if len(order) == 2 and not date_format.startswith("%Y") else None


def infer_day_first(text: pl.Series) -> bool | None:
    """The order under which more cells are dates; None where the column does not settle it."""
    by_day, by_month = dates(text, True).count(), dates(text, False).count()
    return None if by_day == by_month else by_day > by_month


def weekdays(days: pl.Series) -> pl.Series:
    return pl.Series(days.name, WEEKDAYS).gather(days.dt.weekday() - 1)


def months(days: pl.Series) -> pl.Series:
    return pl.Series(days.name, MONTHS).gather(days.dt.month() - 1)


def _in_order(text: pl.Series, form: str, order: str) -> pl.Series:
    parts = text.str.extract_groups(form).struct.rename_fields(list(order)).struct.unnest()
    year = pl.col("y").str.replace(r"^([0-6]\d)$", "20${1}").str.replace(r"^(\d\d)$", "19${1}")
    iso = pl.concat_str(year, pl.col("m").replace(_MONTH_NUMBERS), "d", separator="-")
    day = iso.str.to_date("%Y-%m-%d", strict=False)
    # Databases write an unknown date as the first or last that they can hold.
    return parts.select(pl.when(day.dt.year().is_between(1901, 2200)).then(day)).to_series()


def _in_stated_form(text: pl.Series, date_format: str) -> pl.Series:
    try:
        return text.str.to_datetime(date_format, time_unit="us", strict=False).dt.date()
    except pl.exceptions.PolarsError as error:
        raise InputError(f'data.read.date_format: "{date_format}" is not a form such as %d/%m/%Y.') from error
