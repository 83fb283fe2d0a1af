"""ICD-10-CM rules: which visits are for an injury, and which record alcohol."""

from collections.abc import Sequence

import polars as pl

# Codes are compared without their dot. Remission (F10.11, F10.21), O99.31 and Y90.0 to Y90.3 do not count.
ALCOHOL = r"F101[02-5]|F10180|F102[2-5]|F10280|T51|Y90[4-8]"
UNCOMPLICATED_DEPENDENCE = "F1020"
# Injuries, burns, poisonings, early complications of trauma, and transport accidents as an external cause.
INJURY = r"S\d\d|T0[7-9]|T[1-7]\d|V\d\d"


def codes(columns: Sequence[str]) -> pl.Expr:
    """Every code in these columns, whether a cell holds one or several, as a list."""
    joined = pl.concat_str(columns, separator=" ", ignore_nulls=True).str.to_uppercase()
    return joined.str.replace_all(".", "", literal=True).str.extract_all(r"\b[A-Z]\d[0-9A-Z]{1,5}\b")


def is_injury(codes: pl.Expr) -> pl.Expr:
    return codes.list.eval(pl.element().str.contains(f"^(?:{INJURY})")).list.any().fill_null(False)


def records_alcohol(codes: pl.Expr, dependence: bool = False) -> pl.Expr:
    """A seventh character other than A marks a later encounter. `dependence` counts F10.20 too."""
    pattern = f"{ALCOHOL}|{UNCOMPLICATED_DEPENDENCE}" if dependence else ALCOHOL
    code = pl.element()
    counted = code.str.contains(f"^(?:{pattern})") & code.str.slice(6).is_in(["", "A"])
    return codes.list.eval(counted).list.any().fill_null(False)
