"""From a table of either shape to checked counts for the carriers and items that are selected."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from triage.data.header import name_key
from triage.data.records import refuse_repeated_ids
from triage.data.values import parse_numbers
from triage.errors import InputError, suggestion
from triage.studies.carriers.config import CarrierData, Config
from triage.studies.carriers.rates import MILES
from triage.studies.inputs import named, parse_counts

MAX_ITEMS = 1000


@dataclass(frozen=True)
class Fleet:
    carriers: pl.DataFrame
    """carrier_id, inspections, miles, power_units and crashes, null where they are not known."""
    items: list[str]
    violations: np.ndarray
    inspections: np.ndarray
    """Both (carriers, items). No inspection is no evidence."""

    def take(self, carriers: np.ndarray, items: list[str]) -> "Fleet":
        cells = np.ix_(carriers, np.array([self.items.index(item) for item in items]))
        return Fleet(self.carriers.filter(carriers), items, self.violations[cells], self.inspections[cells])

    def evidence(self, config: Config) -> tuple[np.ndarray, np.ndarray]:
        """The violations and trials that the model sees."""
        if config.model == "binomial":
            return self.violations, self.inspections
        exposure = self.carriers["miles"].fill_null(0).to_numpy()[:, None] / MILES * (self.inspections > 0)
        return self.violations * (exposure > 0), exposure


def columns_of(data: CarrierData) -> list[str]:
    wide = [name for item in data.items.values() for name in (item.violations, item.inspections)]
    counts = wide or [data.item, data.violations, data.inspections]
    return named(data.id, *counts, data.total_inspections, data.miles, data.power_units, data.crashes)


def read_fleet(table: pl.DataFrame, data: CarrierData, place: str) -> Fleet:
    if table.is_empty():
        raise InputError(f"{place} has no rows.")
    ids = table[data.id] if data.id else pl.int_range(1, len(table) + 1, eager=True).cast(pl.String)
    facts = pl.DataFrame({"carrier_id": _filled(ids, place)}).with_columns(
        inspections=parse_counts(table[data.total_inspections], place, data.read) if data.total_inspections else None,
        miles=_amounts(table, data.miles, data, place),
        power_units=_amounts(table, data.power_units, data, place),
        crashes=parse_counts(table[data.crashes], place, data.read) if data.crashes else None,
    )
    facts = facts.cast({"inspections": pl.Int64, "crashes": pl.Int64})
    fleet = (_from_wide if data.items else _from_long)(table, facts, data, place)
    violations, inspections = fleet.violations, fleet.inspections
    for wrong, fault in [
        (np.isnan(violations) & (inspections > 0), "inspections but a blank for violations. Write 0 if none was found"),
        (violations > np.nan_to_num(inspections), "more violations than inspections. Count each once an inspection"),
    ]:
        if wrong.any():
            carrier, item = np.argwhere(wrong)[0]
            name = fleet.carriers["carrier_id"][int(carrier)]
            raise InputError(f'{place}: carrier "{name}", item "{fleet.items[item]}" has {fault}.')
    violations, inspections = np.nan_to_num(violations), np.nan_to_num(inspections)
    most = pl.Series(inspections.max(axis=1)).cast(pl.Int64)
    carriers = fleet.carriers.with_columns(pl.col("inspections").fill_null(most))
    return Fleet(carriers, fleet.items, violations, inspections)


def select(fleet: Fleet, config: Config, frozen: list[str] | None = None) -> tuple[Fleet, list[str]]:
    """The carriers and items to score, and a sentence for each kind of thing left out."""
    rules, keep = config.select, pl.repeat(True, pl.len())
    if rules.min_power_units is not None:
        keep &= pl.col("power_units") >= rules.min_power_units
    if rules.miles_per_unit:
        keep &= (pl.col("miles") / pl.col("power_units")).is_between(*rules.miles_per_unit, closed="none")
    kept = fleet.carriers.select(keep.fill_null(False)).to_series().to_numpy()
    if not kept.any():
        raise InputError(f"None of the {len(kept):,} carriers passes the limits under select. Loosen them.")
    wanted = frozen or rules.items or fleet.items
    as_wanted = {name_key(name): name for name in wanted}
    respelt = [name if name in wanted else as_wanted.get(name_key(name), name) for name in fleet.items]
    fleet = replace(fleet, items=respelt)
    for name in wanted:
        if name not in fleet.items:
            raise InputError(f'The table has no item "{name}". {suggestion(name, fleet.items)}')
    found = dict(zip(fleet.items, (fleet.evidence(config)[0][kept] > 0).sum(axis=0), strict=True))
    items = frozen or [name for name in wanted if found[name] >= rules.min_carriers]
    if not items:
        raise InputError(f"No item was found at {rules.min_carriers} carriers or more (select.min_carriers).")
    notes = []
    if not kept.all():
        notes.append(f"{(~kept).sum():,} carriers lie outside the limits under select, and are left out.")
    if rare := [name for name in wanted if name not in items]:
        notes.append(f"Left out, as found at fewer than {rules.min_carriers} carriers: {', '.join(rare)}.")
    if frozen and (new := [name for name in fleet.items if name not in frozen]):
        notes.append(f"Left out, as the frozen study did not use them: {', '.join(new)}.")
    return fleet.take(kept, items), notes


def _from_wide(table: pl.DataFrame, facts: pl.DataFrame, data: CarrierData, place: str) -> Fleet:
    refuse_repeated_ids(facts["carrier_id"], f'{place}, column "{data.id}"', "Give each carrier one row")

    def counts(name: str | None) -> np.ndarray:
        return parse_counts(table[name], place, data.read).to_numpy() if name else np.ones(len(table))

    violations = np.column_stack([counts(item.violations) for item in data.items.values()])
    inspections = np.column_stack([counts(item.inspections) for item in data.items.values()])
    return Fleet(facts, list(data.items), violations.astype(float), inspections.astype(float))


def _from_long(table: pl.DataFrame, facts: pl.DataFrame, data: CarrierData, place: str) -> Fleet:
    ids, kinds = facts["carrier_id"], _one_spelling(_filled(table[data.item], place))
    refuse_repeated_ids(ids + ", " + kinds, place, "Give each carrier and item one row")
    by_carrier = facts.group_by("carrier_id", maintain_order=True)
    for varied in by_carrier.agg(pl.all().drop_nulls().n_unique() > 1).drop("carrier_id"):
        if varied.any():
            raise InputError(f"{place}: the {varied.name} of {varied.sum():,} carriers differ between their rows.")
    carriers, items = by_carrier.agg(pl.all().max()), kinds.unique().sort().to_list()
    if len(items) > MAX_ITEMS:
        raise InputError(f'{place}, column "{data.item}" has over {MAX_ITEMS:,} items. Group them into broader kinds.')
    cells = ids.cast(pl.Enum(carriers["carrier_id"])).to_physical(), kinds.cast(pl.Enum(items)).to_physical()
    violations, inspections = np.zeros((2, len(carriers), len(items)))
    found = parse_counts(table[data.violations], place, data.read)
    violations[cells] = found.to_numpy()
    inspections[cells] = parse_counts(table[data.inspections], place, data.read).to_numpy()
    if len(table) < violations.size and (found > 0).all():
        raise InputError(
            f"{place} lists only the items that each carrier violated, and a missing row counts as never inspected. "
            "Add the rows with 0 violations."
        )
    return Fleet(carriers, items, violations, inspections)


def _one_spelling(items: pl.Series) -> pl.Series:
    """Names that differ only in case or spacing are one item, which takes its commonest spelling."""
    commonest: dict[str, str] = {}
    spellings = items.alias("item").value_counts().sort("count", "item", descending=True)["item"]
    return items.replace({name: commonest.setdefault(name_key(name), name) for name in spellings})


def _filled(column: pl.Series, place: str) -> pl.Series:
    if column.has_nulls():
        row = column.is_null().arg_true()[0]
        raise InputError(f'{place}, column "{column.name}": data row {row + 1:,} is blank. Fill it in or remove it.')
    return column


def _amounts(table: pl.DataFrame, name: str | None, data: CarrierData, place: str) -> pl.Expr:
    """Zero is how agencies write that mileage or fleet size was not reported."""
    if name is None:
        return pl.lit(None, pl.Float64)
    amounts = parse_numbers(table[name], f'{place}, column "{name}"', data.read.decimal)
    if (amounts < 0).any():
        raise InputError(f'{place}, column "{name}": {(amounts < 0).sum():,} values are negative. Blank them.')
    return pl.lit(amounts).replace(0.0, None)
