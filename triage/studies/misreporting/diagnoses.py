"""ICD-10-CM rules: which visits are for an injury, and which record alcohol."""

from collections.abc import Sequence

import polars as pl

# Codes are compared without their dot. Remission (F10.11, F10.21), O99.31 and Y90.0 to Y90.3 do not count.
ALCOHOL = r"F101[02-5]|F10180|F102[2-5]|F10280|T51|Y90[4-8]"
UNCOMPLICATED_DEPENDENCE, UNSPECIFIED_INTOXICATION, IN_BLOOD = "F1020", "F1092", "R780"
# Injuries, burns, poisonings, early complications of trauma, and transport accidents as an external cause.
INJURY = r"S\d\d|T0[7-9]|T[1-7]\d|V\d\d"
ALLERGY = "T78"


def codes(columns: Sequence[str]) -> pl.Expr:
    """Every code in these columns, whether a cell holds one or several, as a list."""
    joined = pl.concat_str(columns, separator=" ", ignore_nulls=True).str.to_uppercase()
    return joined.str.replace_all(".", "", literal=True).str.extract_all(r"\b[A-Z]\d[0-9A-Z]{1,5}\b")


def is_injury(codes: pl.Expr, initial_only: bool = True) -> pl.Expr:
    """A seventh character of A, B or C marks an injury's first treatment, and any other a later encounter."""
    code = pl.element()
    counted = code.str.contains(f"^(?:{INJURY})")
    if initial_only:
        counted &= code.str.slice(6).is_in(["", "A", "B", "C"]) & ~code.str.starts_with(ALLERGY)
    return codes.list.eval(counted).list.any().fill_null(False)


def records_alcohol(
    codes: pl.Expr, dependence: bool = False, intoxication: bool = False, blood_alcohol: bool = False
) -> pl.Expr:
    """The published codes and any of three more. A seventh character other than A marks a later encounter."""
    optional = {UNCOMPLICATED_DEPENDENCE: dependence, UNSPECIFIED_INTOXICATION: intoxication, IN_BLOOD: blood_alcohol}
    pattern = "|".join([ALCOHOL, *(prefix for prefix, is_wanted in optional.items() if is_wanted)])
    code = pl.element()
    counted = code.str.contains(f"^(?:{pattern})") & code.str.slice(6).is_in(["", "A"])
    return codes.list.eval(counted).list.any().fill_null(False)
