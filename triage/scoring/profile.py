"""What each input looked like in the training rows, and the ways in which a new value can be unlike them."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
import polars as pl
from pydantic import BaseModel

from triage.audit import layout
from triage.audit.folder import FolderWriter, SealedFolder
from triage.config.plan import Plan
from triage.data.records import FIELD
from triage.data.splits import is_placeholder
from triage.predictors.protocol import InputKind
from triage.scoring.endings import breaks_off, is_unfinished, open_endings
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


class CategoryLimits(BaseModel, frozen=True):
    seen: list[str]

    def tests(self, column: pl.Expr) -> dict[Fault, pl.Expr]:
        return {Fault.BLANK: column.is_null(), Fault.UNSEEN: ~column.is_in(self.seen)}

    def size(self, column: pl.Expr) -> pl.Expr:
        return column.str.len_chars()


class NumberLimits(BaseModel, frozen=True):
    near: tuple[float, float]
    usual: tuple[float, float]
    common: list[float] | None
    """Of a number that takes few values, those values. They then stand in place of `usual`."""

    def tests(self, column: pl.Expr) -> dict[Fault, pl.Expr]:
        near = column.is_between(*self.near)
        usual = column.is_between(*self.usual) if self.common is None else column.is_in(self.common)
        return {Fault.BLANK: column.is_null(), Fault.FAR_OUT: ~near, Fault.UNUSUAL: near & ~usual}

    def size(self, column: pl.Expr) -> pl.Expr:
        return column


class NarrativeLimits(BaseModel, frozen=True):
    lengths: tuple[float, float, float] | None
    """The shortest, a short and a long one. None if training had no narrative."""
    open_endings: list[str] = []
    """What a whole narrative hardly ever ends in."""
    broken_from: int | None = None
    """The length from which training's own narratives often seemed to break off."""

    def tests(self, text: pl.Expr) -> dict[Fault, pl.Expr]:
        blank, placeholder = text == "", is_placeholder(text)
        tests = {Fault.BLANK: blank, Fault.PLACEHOLDER: placeholder & ~blank}
        if self.lengths is None:
            return tests
        (shortest, short, long), length, unfinished = self.lengths, text.str.len_chars(), is_unfinished(text)
        limit = np.inf if self.broken_from is None else self.broken_from
        cut_short = (length < shortest / 2) | (breaks_off(text, shortest, self.open_endings) & (length < limit))
        whole = ~placeholder & ~cut_short
        return tests | {
            Fault.CUT_SHORT: ~placeholder & cut_short,
            Fault.UNFINISHED: whole & unfinished,
            Fault.SHORT: whole & ~unfinished & (length < short),
            Fault.LONG: whole & ~unfinished & (length > long),
        }

    def size(self, text: pl.Expr) -> pl.Expr:
        return pl.when(text != "").then(text.str.len_chars())


class InputProfile(BaseModel, frozen=True):
    """One field, or the narrative. Its expressions apply to a frame of records, and it can be stored as JSON."""

    name: str
    """The user's name for the column."""
    column: str
    """Its name among the records."""
    summarises: str | None = None
    """For a summary of units or people, the column that it is worked out from."""
    limits: CategoryLimits | NumberLimits | NarrativeLimits
    shares: dict[Fault, Share]
    quantiles: tuple[float, float, float] | None
    """The least, median and greatest size."""
    ordinary: list[str] | list[float]
    """A field has three, from low risk to high; the narrative has a sample, in no order."""

    @property
    def source(self) -> str:
        """The column to name in a warning. One that is lost spoils all its summaries, and is named once."""
        return self.summarises or self.name

    @property
    def numeric(self) -> bool:
        return isinstance(self.limits, NumberLimits)

    @cached_property
    def tests(self) -> dict[Fault, pl.Expr]:
        """True for the records that have each fault, and otherwise false or null. No record has two."""
        return self.limits.tests(pl.col(self.column))

    @property
    def size(self) -> pl.Expr:
        """The number, or the length of the text; null where blank."""
        return self.limits.size(pl.col(self.column))

    @cached_property
    def typical(self) -> pl.Series:
        return pl.Series(self.column, self.ordinary, pl.Float64 if self.numeric else pl.String)

    @property
    def kind(self) -> InputKind:
        return "narrative" if self.column == NARRATIVE else "fields"

    @property
    def rare_losses(self) -> list[Fault]:
        """The losses that the model had too few examples of to learn from."""
        return [fault for fault, share in self.shares.items() if fault in LOSSES and share.of_rows < RARE]


def profile_run(folder: SealedFolder | FolderWriter, plan: Plan) -> list[InputProfile]:
    """The profile of each input of the split that scores, from the run's own records."""
    fields, narrative = folder.read_json(layout.fields_file(0)), plan.data.narrative
    train_ids = folder.read_table(layout.SPLITS).filter(split=0, part="train").lazy()
    records = pl.scan_parquet(folder.file(layout.DATA), glob=False, hive_partitioning=False)
    train = records.join(train_ids, on="record_id", how="semi", maintain_order="left").collect()
    return [
        each.model_copy(update={"summarises": plan.source_of(each.name)}) if each.name in plan.summaries else each
        for each in profile_records(train, fields, narrative, plan.scale)
    ]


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
    levels = _levels(values, truth)
    # The Good-Turing estimate: new categories arrive about as often as training met one only once.
    seen_once = (values.is_unique() & values.is_not_null()).to_numpy()
    shares = {Fault.BLANK: Share.of(values.is_null().to_numpy(), weight), Fault.UNSEEN: Share.of(seen_once, weight)}
    common = levels.filter(pl.col("records") >= pl.min_horizontal(RARE * len(values), pl.col("records").max() / 10))
    by_risk = common.sort("risk", "value")["value"]
    return InputProfile(
        name=name,
        column=values.name,
        limits=CategoryLimits(seen=levels["value"].to_list()),
        shares=shares,
        quantiles=_quantiles(values.str.len_chars()),
        ordinary=[by_risk[0], levels["value"][0], by_risk[-1]],
    )


def _number_profile(name: str, values: pl.Series, truth: np.ndarray, weight: np.ndarray) -> InputProfile:
    present = values.is_not_null().to_numpy()
    numbers = values.to_numpy()[present]
    lowest, low, median, high, highest = np.quantile(numbers, [0.001, *TYPICAL, 0.999], method="nearest")
    # The floor of 1% lets a calendar year move on.
    margin = max(high - low or np.ptp(numbers), abs(median) / 100)
    # A quantity that was never negative is far out at a fraction of its least value, as an age of 0 or -1 is.
    floor = max(lowest - margin, lowest / 4) if lowest >= 0 else lowest - margin
    common = _levels(values, truth).filter(pl.col("records") >= max(len(numbers) / 1000, 2))
    # Speed limits and the like take few values, so a number between two of them is unusual too.
    is_discrete = common["records"].sum() >= 0.95 * len(numbers)
    limits = NumberLimits(
        near=(floor, highest + margin),
        usual=(lowest, highest),
        common=common["value"].to_list() if is_discrete else None,
    )
    if low == high and values.dtype == pl.Float32:  # A summary's count is mostly 0, yet a motorcycle is no rarity.
        low, high = np.quantile(numbers, [RARE, 1 - RARE], method="nearest")
    typical = [low, median, high]
    if truth[present][numbers <= low].mean() > truth[present][numbers >= high].mean():
        typical.reverse()
    return _profile(name, values, limits, weight, typical)


def _narrative_profile(name: str, values: pl.Series, weight: np.ndarray) -> InputProfile:
    text = pl.col(NARRATIVE)
    written, limits = values.to_frame().filter(~is_placeholder(text)), NarrativeLimits(lengths=None)
    if len(written):
        shortest, short, long = np.quantile(written[NARRATIVE].str.len_chars().to_numpy(), [0.01, 0.1, 0.9])
        endings = open_endings(written[NARRATIVE])
        # Where the model has learnt from many that break off, that tells only in the shortest narratives.
        broken = written.filter(breaks_off(text, shortest, endings))[NARRATIVE].str.len_chars().sort()
        tolerated = int(RARE / 2 * len(written))
        limit = broken[tolerated] if len(broken) > tolerated else None
        limits = NarrativeLimits(lengths=(shortest, short, long), open_endings=endings, broken_from=limit)
    sample = written[NARRATIVE].gather_every(max(len(written) // SAMPLED_NARRATIVES, 1)).head(SAMPLED_NARRATIVES)
    return _profile(name, values, limits, weight, sample.to_list())


def _profile(
    name: str, values: pl.Series, limits: NumberLimits | NarrativeLimits, weight: np.ndarray, ordinary: list
) -> InputProfile:
    column = pl.col(values.name)
    return InputProfile(
        name=name,
        column=values.name,
        limits=limits,
        shares=_shares(values, limits.tests(column), weight),
        quantiles=_quantiles(values.to_frame().select(limits.size(column)).to_series()),
        ordinary=ordinary,
    )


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
