"""What each input looked like in the training rows, and the ways in which a new value can be unlike them."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import polars as pl

from triage.audit import layout
from triage.audit.folder import SealedFolder
from triage.config.plan import Plan
from triage.data.records import FIELD
from triage.data.splits import is_placeholder
from triage.predictors.protocol import InputKind
from triage.severity import Scale
from triage.severity.grading import level_indices

NARRATIVE = "narrative"
RARE = 0.02
"""Training hardly saw what under this share of its rows had."""
SAMPLED_NARRATIVES = 30
TYPICAL = (0.2, 0.5, 0.8)
"""The quantiles that stand in for a lost number or narrative."""


class Fault(StrEnum):
    """Each is worded to follow "is"."""

    BLANK = "blank"
    PLACEHOLDER = "a placeholder"
    CUT_SHORT = "cut short"
    UNSEEN = "a value that training never saw"
    FAR_OUT = "far out of range"
    UNUSUAL = "an unusual number"
    UNFINISHED = "without a final full stop"
    SHORT = "shorter than usual"
    LONG = "longer than usual"


LOSSES = (Fault.BLANK, Fault.PLACEHOLDER, Fault.CUT_SHORT, Fault.UNSEEN, Fault.FAR_OUT)
"""The faults that leave a model without the input. The others matter only when a file has many."""


@dataclass(frozen=True)
class Share:
    """How common something was in a run. New records may be drawn like its rows, or like what its weights stand for."""

    of_rows: float
    of_weight: float
    effective_records: float

    @classmethod
    def of(cls, found: np.ndarray, weight: np.ndarray) -> "Share":
        return cls(float(found.mean()), float(weight @ found / weight.sum()), weight.sum() ** 2 / (weight**2).sum())

    @property
    def least(self) -> float:
        return min(self.of_rows, self.of_weight)

    @property
    def most(self) -> float:
        return max(self.of_rows, self.of_weight)


@dataclass(frozen=True)
class InputProfile:
    """One field, or the narrative. Its expressions apply to a frame of records."""

    name: str
    """The user's name for the column."""
    column: str
    """Its name among the records."""
    numeric: bool
    tests: dict[Fault, pl.Expr]
    """True for the records that have each fault, and otherwise false or null. No record has two."""
    shares: dict[Fault, Share]
    size: pl.Expr
    """The number, or the length of the text; null where blank."""
    quantiles: tuple[float, float, float] | None
    """The least, median and greatest size."""
    typical: pl.Series
    """Ordinary values. A field has three, from low risk to high; the narrative has a sample, in no order."""

    @property
    def kind(self) -> InputKind:
        return "narrative" if self.column == NARRATIVE else "fields"

    @property
    def rare_losses(self) -> list[Fault]:
        """The losses that the model had too few examples of to learn from."""
        return [fault for fault, share in self.shares.items() if fault in LOSSES and share.of_rows < RARE]


def profile_run(folder: SealedFolder, plan: Plan) -> list[InputProfile]:
    """The profile of each input of the split that scores, from the run's own records."""
    fields, narrative = folder.read_json(layout.fields_file(0)), plan.data.narrative
    train_ids = folder.read_table(layout.SPLITS).filter(split=0, part="train").lazy()
    records = pl.scan_parquet(folder.file(layout.DATA), glob=False, hive_partitioning=False)
    train = records.join(train_ids, on="record_id", how="semi", maintain_order="left").collect()
    return profile_records(train, fields, narrative, plan.scale)


def profile_records(train: pl.DataFrame, fields: list[str], narrative: str | None, scale: Scale) -> list[InputProfile]:
    truth, weight = level_indices(train["truth"], scale), train["weight"].to_numpy()
    profiles = []
    for name in fields:
        values = train[FIELD + name]
        profile_field = _category_profile if values.dtype == pl.String else _number_profile
        profiles.append(profile_field(name, values, truth, weight))
    if narrative:
        profiles.append(_narrative_profile(narrative, train[NARRATIVE], weight))
    return profiles


def _category_profile(name: str, values: pl.Series, truth: np.ndarray, weight: np.ndarray) -> InputProfile:
    column = pl.col(values.name)
    levels = _levels(values, truth)
    seen = levels["value"].to_list()
    tests = {Fault.BLANK: column.is_null(), Fault.UNSEEN: ~column.is_in(seen)}
    # The Good-Turing estimate: new categories arrive about as often as training met one only once.
    seen_once = (values.is_unique() & values.is_not_null()).to_numpy()
    shares = {Fault.BLANK: Share.of(values.is_null().to_numpy(), weight), Fault.UNSEEN: Share.of(seen_once, weight)}
    common = levels.filter(pl.col("records") >= pl.min_horizontal(RARE * len(values), pl.col("records").max() / 10))
    by_risk = common.sort("risk", "value")["value"]
    typical = pl.Series([by_risk[0], levels["value"][0], by_risk[-1]], dtype=pl.String)
    size = column.str.len_chars()
    return InputProfile(name, values.name, False, tests, shares, size, _quantiles(values.str.len_chars()), typical)


def _number_profile(name: str, values: pl.Series, truth: np.ndarray, weight: np.ndarray) -> InputProfile:
    column, present = pl.col(values.name), values.is_not_null().to_numpy()
    numbers = values.to_numpy()[present]
    lowest, low, median, high, highest = np.quantile(numbers, [0.001, *TYPICAL, 0.999], method="nearest")
    # The floor of 1% lets a calendar year move on.
    margin = max(high - low or np.ptp(numbers), abs(median) / 100)
    # A quantity that was never negative is far out at a fraction of its least value, as an age of 0 or -1 is.
    floor = max(lowest - margin, lowest / 4) if lowest >= 0 else lowest - margin
    common = _levels(values, truth).filter(pl.col("records") >= max(len(numbers) / 1000, 2))
    # Speed limits and the like take few values, so a number between two of them is unusual too.
    is_discrete = common["records"].sum() >= 0.95 * len(numbers)
    usual = column.is_in(common["value"].to_list()) if is_discrete else column.is_between(lowest, highest)
    near = column.is_between(floor, highest + margin)
    tests = {Fault.BLANK: column.is_null(), Fault.FAR_OUT: ~near, Fault.UNUSUAL: near & ~usual}
    typical = [low, median, high]
    if truth[present][numbers <= low].mean() > truth[present][numbers >= high].mean():
        typical.reverse()
    shares = _shares(values, tests, weight)
    return InputProfile(name, values.name, True, tests, shares, column, _quantiles(values), pl.Series(typical))


def _narrative_profile(name: str, values: pl.Series, weight: np.ndarray) -> InputProfile:
    text = pl.col(NARRATIVE)
    length, blank = text.str.len_chars(), text == ""
    unfinished = ~text.str.contains(r"""[.!?。]["'”’)\]\s]*$""")
    placeholder = is_placeholder(text)
    written = values.to_frame().filter(~placeholder)
    tests = {Fault.BLANK: blank, Fault.PLACEHOLDER: placeholder & ~blank}
    if len(written):
        shortest, short, long = np.quantile(written.select(length).to_numpy(), [0.01, 0.1, 0.9])
        # Where officers often leave out the last full stop, its absence tells only in the shortest narratives.
        stopless = written.filter(unfinished).select(length).to_series().sort()
        tolerated = int(RARE / 2 * len(written))
        limit = stopless[tolerated] if len(stopless) > tolerated else np.inf
        cut_short = (length < shortest / 2) | (unfinished & (length < limit))
        whole = ~placeholder & ~cut_short
        tests |= {
            Fault.CUT_SHORT: ~placeholder & cut_short,
            Fault.UNFINISHED: whole & unfinished,
            Fault.SHORT: whole & ~unfinished & (length < short),
            Fault.LONG: whole & ~unfinished & (length > long),
        }
    size = pl.when(~blank).then(length)
    quantiles = _quantiles(values.to_frame().select(size).to_series())
    sample = written[NARRATIVE].gather_every(max(len(written) // SAMPLED_NARRATIVES, 1)).head(SAMPLED_NARRATIVES)
    return InputProfile(name, NARRATIVE, False, tests, _shares(values, tests, weight), size, quantiles, sample)


def _levels(values: pl.Series, truth: np.ndarray) -> pl.DataFrame:
    """Each distinct value with its count and its mean severity, the commonest first."""
    rows = pl.DataFrame({"value": values, "truth": truth}).drop_nulls()
    levels = rows.group_by("value").agg(records=pl.len(), risk=pl.col("truth").mean())
    return levels.sort("records", "value", descending=[True, False])


def _shares(values: pl.Series, tests: dict[Fault, pl.Expr], weight: np.ndarray) -> dict[Fault, Share]:
    found = values.to_frame().lazy().select(test.fill_null(False).alias(fault) for fault, test in tests.items())
    return {Fault(column.name): Share.of(column.to_numpy(), weight) for column in found.collect()}


def _quantiles(sizes: pl.Series) -> tuple[float, float, float] | None:
    if not sizes.count():
        return None
    least, median, greatest = np.quantile(sizes.drop_nulls().to_numpy(), [0, 0.5, 1]).tolist()
    return least, median, greatest
