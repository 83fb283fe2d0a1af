"""What the reader's cells mean: categories, numbers and times."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from triage.errors import InputError

MISSING_MARKERS = (
    *("no data", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "\\n", "none", "missing"),
    *("unknown", "unk", "not reported", "not applicable", "-", "--", "–", "—", ".", "?"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
# "y" and "n" stand for the rest, so that a compass column's N is never shown as "no".
_SAME_CATEGORY = {"true": "y", "yes": "y", "false": "n", "no": "n", "no data": None, "": None}
MAYBE_THOUSANDS = {mark: rf"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$" for mark in ".,"}

_CLOCKS = ("", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
# Each family of dates: the shape of its text, and the readings that shape allows.
_DATES = {
    r"^\d{4}-\d\d?-\d": ("%Y-%m-%d",),
    r"^\d{8}\b": ("%Y%m%d",),
    r"^\d\d?-\d\d?-\d{4}\b": ("%m-%d-%Y", "%d-%m-%Y"),
    r"^\d\d?-\d\d?-\d\d\b": ("%m-%d-%y", "%d-%m-%y"),
    r"^\d\d?-\pL+-\d{4}\b": ("%d-%B-%Y",),
    r"^\d\d?-\pL+-\d\d\b": ("%d-%B-%y",),
    r"^\pL+-\d\d?-\d{4}\b": ("%B-%d-%Y",),
}


def as_category(column: pl.Expr) -> pl.Expr:
    """One spelling for each category: `Dark  Lit` is `dark lit`, and `1`, `01`, `1.0` and `1,0` are `1`."""
    return (
        column.str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_all(r"\s{2,}|[^\S ]", " ")
        .str.replace(r"^(?:\+|(-))?0*(\d+)(?:[.,]0*|([.,]\d*[1-9])0*)?$", "${1}${2}${3}")
        .str.replace(r"^(-?\d+),(\d+)$", "${1}.${2}")
        .replace(_SAME_CATEGORY)
    )


_RESPELT = as_category(pl.col("cell"))


def as_categories(columns: Sequence[pl.Series]) -> dict[str, pl.Series]:
    """`as_category` of each column, by name. Long columns have few distinct values, so each is respelt only once."""
    if not columns:
        return {}
    height, respelt = len(columns[0]), _RESPELT
    cells = pl.concat([column.cast(pl.String) for column in columns], rechunk=height < 1000).to_frame("cell")
    if height >= 1000 and len(seen := cells.unique().drop_nulls()):
        respelt = pl.col("cell").replace_strict(seen["cell"], seen.select(respelt)["cell"], default=None)
    text = cells.select(respelt).to_series()
    return {column.name: text.slice(index * height, height) for index, column in enumerate(columns)}


def as_number(column: pl.Expr, decimal: str | None = None) -> pl.Expr:
    """Float64, null where the text is not a finite number or could be two different ones (`1,234`)."""
    text = column.str.replace("−", "-", literal=True)
    points = r"^[+-]?[1-9]\d{0,2}(?:[,\s'’]\d{3})+(?:\.\d*)?$"
    commas = r"^[+-]?(?:[1-9]\d{0,2}(?:[.\s'’]\d{3})+(?:,\d*)?|\d*,\d+(?:[eE][+-]?\d+)?)$"
    plain = text.cast(pl.Float64, strict=False)
    with_point = text.str.extract(points, 0).str.replace_all(r"[,\s'’]", "").cast(pl.Float64, strict=False)
    with_comma = comma_to_point(text.str.extract(commas, 0)).cast(pl.Float64, strict=False)
    if decimal == ",":
        number = pl.coalesce(with_comma, plain)
    elif decimal == ".":
        number = pl.coalesce(plain, with_point)
    else:
        number = pl.when(~text.str.contains(MAYBE_THOUSANDS[","])).then(pl.coalesce(plain, with_point, with_comma))
    return pl.when(number.is_finite()).then(number)


def comma_to_point(number: pl.Expr) -> pl.Expr:
    """Text already known to be a decimal-comma number, without its thousands marks and with a point."""
    return number.str.replace_all(r"[.\s'’]", "").str.replace(",", ".", literal=True)


def with_points(column: pl.Expr) -> pl.Expr:
    """Numbers of a decimal-comma table as any reader takes them: `2,5` is `2.5` and `15.000` is `15000`."""
    is_number = column.str.contains(r"^[+-]?(?:\d*,\d+|[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?)$")
    return pl.when(is_number).then(comma_to_point(column)).otherwise(column)


def parse_numbers(column: pl.Series, place: str, decimal: str | None = None, *, first_record: int = 1) -> pl.Series:
    """As `as_number`, but text that is neither a number nor a marker of a missing value is refused."""
    numbers, unread = read_numbers(column, place, decimal, first_record=first_record)
    if unread:
        raise InputError(
            f"{_held(column, unread[0], place, first_record)}, which is not a number. "
            "Correct or blank it, or treat the column as categorical."
        )
    return numbers


def read_numbers(
    column: pl.Series, place: str, decimal: str | None = None, *, first_record: int = 1
) -> tuple[pl.Series, Sequence[int]]:
    """The numbers, and the positions of text that is none. Doubt about the decimal mark is the file's, and refused."""
    if column.dtype.is_numeric():
        decimal = "."  # A stated mark describes text alone.
    numbers = column.cast(pl.Float64, strict=False)
    # Typed and plainly written numbers need none of the patterns.
    if decimal != "," and np.isfinite(numbers.to_numpy()).sum() == len(column) - column.null_count():
        return numbers, ()
    text = column.cast(pl.String)
    numbers = pl.select(as_number(pl.lit(text), decimal)).to_series().alias(column.name)
    if decimal is None and text.str.contains(",", literal=True).any():
        # Beside decimal commas, 15.000 is as doubtful as 15,000 is anywhere.
        doubtful = text.str.contains(MAYBE_THOUSANDS[","])
        if (text.str.contains(r",\d+$") & numbers.is_not_null()).any():
            doubtful |= text.str.contains(MAYBE_THOUSANDS["."])
        if len(rows := doubtful.arg_true()):
            raise InputError(
                f"{_held(text, rows[0], place, first_record)}, in which the mark may stand for thousands or decimals. "
                'Set data.read.decimal to "." or ",".'
            )
    elif decimal is not None:
        _refuse_other_mark(text, decimal, place, first_record)
    return numbers, _unread(text, numbers)


def _refuse_other_mark(text: pl.Series, decimal: str, place: str, first_record: int) -> None:
    """A stated mark may be another file's. Where 0.125 shows that it is, 1.125 must not become 1125."""
    other = "." if decimal == "," else ","
    thousands = text.str.contains(MAYBE_THOUSANDS[other])
    if thousands.any() and len(rows := (text.str.contains(rf"^[+-]?\d*[{other}]\d+$") & ~thousands).arg_true()):
        raise InputError(
            f'{_held(text, rows[0], place, first_record)}, but the decimal mark is given as "{decimal}". '
            f'Set data.read.decimal to "{other}", or correct the number.'
        )


def parse_times(column: pl.Series, place: str, date_format: str | None = None) -> pl.Series:
    """Datetimes from years, ISO dates and common spellings. A time with an offset is given in UTC."""
    text = column.cast(pl.String)
    if date_format is None:
        times = _common_times(text, place)
        problem = "which is not a date in a known form. Give its form as data.read.date_format, such as %d/%m/%Y."
    else:
        try:
            # Excel and Parquet dates arrive as ISO text, whatever the form of the file that a config was written for.
            times = _in_form(text, date_format).fill_null(_with_any_clock(text, "%Y-%m-%d", r"^\d{4}-"))
        except pl.exceptions.PolarsError as error:
            raise InputError(f'data.read.date_format: "{date_format}" is not a form such as %d/%m/%Y.') from error
        problem = f'which does not fit data.read.date_format ("{date_format}"). Correct one or the other.'
    if unread := _unread(text, times):
        raise InputError(f"{_held(text, unread[0], place)}, {problem}")
    return times.alias(column.name)


def _common_times(column: pl.Series, place: str) -> pl.Series:
    text = (
        column.str.replace(r"^([12]\d{3})(?:[.,]0+)?$", "${1}-01-01")
        .str.replace(r"^(\d{4})[-/](\d\d?)$", "${1}-${2}-01")
        .str.replace(r"^(\pL+)[ -](\d{4})$", "1-${1}-${2}")
        .str.replace(r"^(?i:mon|tue|wed|thu|fri|sat|sun)\pL*,? ", "")
        .str.replace(r"^(\w+?)(?:st|nd|rd|th)?[-/., ]+(\w+?)(?:st|nd|rd|th)?[-/., ]+(\d+)(?:[T, ]+|$)", "$1-$2-$3 ")
        .str.replace(r"(?:Z| UTC)$", "")
        .str.strip_chars()
    )
    times = _in_form(text, "%Y-%m-%d %H:%M:%S%.f%#z")
    for shape, forms in _DATES.items():
        readings = [_with_any_clock(text, form, shape) for form in forms]
        best, *others = sorted(readings, key=pl.Series.null_count)
        for other in others:
            if other.null_count() == best.null_count() and len(differing := best.ne_missing(other).arg_true()):
                raise InputError(
                    f"{_held(column, differing[0], place)}, and the column does not settle whether the day or the "
                    "month comes first. Give data.read.date_format, such as %d/%m/%Y or %m/%d/%Y."
                )
        times = times.fill_null(best)
    return times


def _with_any_clock(text: pl.Series, form: str, shape: str) -> pl.Series:
    fitting = text.str.extract(f"{shape}.*", 0)
    return pl.select(pl.coalesce(_in_form(fitting, form + clock) for clock in _CLOCKS)).to_series()


def _in_form(text: pl.Series, form: str) -> pl.Series:
    return text.str.to_datetime(form, time_unit="us", strict=False).dt.replace_time_zone(None)


def _unread(text: pl.Series, parsed: pl.Series) -> Sequence[int]:
    rows = (parsed.is_null() & text.is_not_null()).arg_true()
    return rows.filter(~text[rows].str.to_lowercase().is_in(MISSING_MARKERS)).to_list()


def _held(column: pl.Series, index: int, place: str, first_record: int = 1) -> str:
    # A long value may be a narrative in the wrong column, so it is not quoted.
    value = str(column[index])
    shown = f'"{value}"' if len(value) <= 40 else f"a text of {len(value):,} characters"
    return f"{place}: data row {index + first_record:,} holds {shown}"
