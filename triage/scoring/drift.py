"""How a scored file differs from the records that the run was fitted on. It is reported, and changes no decision."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from pydantic import BaseModel

from triage.data.personal import is_personal
from triage.decision.policies import DEFERRED, Graded
from triage.scoring.point import OperatingPoint
from triage.scoring.profile import LOSSES, Fault, InputProfile, Share

BLANK = "(blank)"
EXAMPLES = 3
FEWEST_RECORDS, FEWEST_FAULTS = 30, 5
Z = 3.0
# How far beyond chance a share must move to matter. Lengths and ranges wander from year to year without harm.
COVERAGE_GAP, LOSS_GAP, OTHER_GAP = 0.01, 0.03, 0.15


class Unseen(BaseModel, frozen=True):
    field: str
    records: int
    examples: list[str]


class Summary(BaseModel, frozen=True):
    """One input in one set of records. The size of a number is its value, and that of a text is its length."""

    faults: dict[Fault, float]
    """The share of records with each fault, `blank` among them."""
    least: float | None
    greatest: float | None


class Comparison(BaseModel, frozen=True):
    field: str
    numeric: bool
    training: Summary
    file: Summary


class Drift(BaseModel, frozen=True):
    promised_coverage: float
    achieved_coverage: float
    inputs: list[Comparison] = []
    unseen: list[Unseen]
    warnings: list[str]


@dataclass(frozen=True)
class Excess:
    """A fault that more of a file's records have than chance allows."""

    profile: InputProfile
    fault: Fault
    share: float

    def __str__(self) -> str:
        usual = self.profile.shares[self.fault].of_rows
        name = self.profile.source if self.fault == Fault.BLANK else self.profile.name
        return f'"{name}" is {self.fault} in {self.share:.0%} of records, against {usual:.1%} in training.'


class Tally:
    """Counts of the readable records. They do not depend on how the file was cut up."""

    def __init__(self, inputs: Sequence[InputProfile]) -> None:
        self.inputs, self.records = inputs, 0
        self.faults: dict[str, Counter[Fault]] = {profile.name: Counter() for profile in inputs}
        self._extremes: dict[str, list[float]] = {profile.name: [] for profile in inputs}
        self._examples: dict[str, list[str]] = {profile.name: [] for profile in inputs}
        self._summaries = [
            pl.struct(
                *(test.sum().alias(fault) for fault, test in profile.tests.items()),
                least=profile.size.min(),
                greatest=profile.size.max(),
            ).alias(profile.name)
            for profile in inputs
        ]

    def counting(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """The same batches, added as they pass."""
        for records in batches:
            self.add(records)
            yield records

    def add(self, records: pl.DataFrame) -> None:
        records = readable(records)
        self.records += len(records)
        if not self.inputs or records.is_empty():
            return
        found = records.lazy().select(self._summaries).collect(engine="in-memory").row(0, named=True)
        for profile in self.inputs:
            name, summary = profile.name, found[profile.name]
            self.faults[name].update({fault: summary[fault] for fault in profile.tests})
            if summary["least"] is not None:
                extremes = [*self._extremes[name], summary["least"], summary["greatest"]]
                self._extremes[name] = [min(extremes), max(extremes)]
            if summary.get(Fault.UNSEEN) and len(self._examples[name]) < EXAMPLES:
                new = records.select(profile.column).filter(profile.tests[Fault.UNSEEN]).to_series().str.head(40)
                values = new.unique(maintain_order=True).head(0 if is_personal(name, new) else EXAMPLES)
                self._examples[name] = list(dict.fromkeys([*self._examples[name], *values]))[:EXAMPLES]

    def excesses(self) -> list[Excess]:
        """For each column that has any, the commonest fault that is in excess."""
        found: dict[str, Excess] = {}
        for profile in self.inputs:
            for fault, count in sorted(self.faults[profile.name].items(), key=lambda item: (-item[1], item[0])):
                share, usual = count / self.records, profile.shares[fault]
                rise = least_difference(share, self.records, usual.most, usual.effective_records)
                if count >= FEWEST_FAULTS and rise > (LOSS_GAP if fault in LOSSES else OTHER_GAP):
                    found.setdefault(profile.source, Excess(profile, fault, share))
        return list(found.values())

    def comparisons(self) -> list[Comparison]:
        compared = []
        for profile in self.inputs:
            least, _, greatest = profile.quantiles or (None, None, None)
            usual = {fault: share.of_rows for fault, share in profile.shares.items()}
            training = Summary(faults=usual, least=least, greatest=greatest)
            least, greatest = self._extremes[profile.name] or (None, None)
            found = {fault: self.faults[profile.name][fault] / max(self.records, 1) for fault in usual}
            file = Summary(faults=found, least=least, greatest=greatest)
            compared.append(Comparison(field=profile.name, numeric=profile.numeric, training=training, file=file))
        return compared

    def unseen(self) -> list[Unseen]:
        """The categories and blanks that no training row had, the commonest first."""
        found: dict[str, Unseen] = {}
        for profile in self.inputs:
            counts, examples = self.faults[profile.name], self._examples[profile.name]
            records = counts[Fault.UNSEEN]
            if counts[Fault.BLANK] and not profile.shares[Fault.BLANK].of_rows:
                records, examples = records + counts[Fault.BLANK], [BLANK, *examples][:EXAMPLES]
            if records:
                found.setdefault(profile.source, Unseen(field=profile.source, records=records, examples=examples))
        return sorted(found.values(), key=lambda unseen: (-unseen.records, unseen.field))


def readable(records: pl.DataFrame) -> pl.DataFrame:
    """A record that cannot be read is deferred already, and its cells may have moved."""
    return records.filter(pl.col("fault").is_null()) if "fault" in records.columns else records


def least_difference(first: float, first_records: float, second: float, second_records: float) -> float:
    """The lower end of Newcombe's interval for one share less another, which holds for small counts too."""
    below = first - _wilson(first, first_records, -Z)
    above = _wilson(second, second_records, Z) - second
    return first - second - float(np.hypot(below, above))


def _wilson(share: float, records: float, z: float) -> float:
    spread = np.sqrt(max(share * (1 - share), 0) / records + (z / records) ** 2 / 4)
    return (share + z**2 / (2 * records) + z * spread) / (1 + z**2 / records)


def expected_coverage(validation: Graded, point: OperatingPoint) -> Share:
    """The share of validation records that the point decides, by weight as it promised, and by rows."""
    decided = point.policy.actions(validation.probabilities) != DEFERRED
    return Share(float(decided.mean()), point.coverage, validation.effective_records)


def measure_drift(tally: Tally, records: int, deferred: int, lost_input: int, stated: int, expected: Share) -> Drift:
    achieved, promised, warnings = 1 - deferred / records, expected.of_weight, []
    rise = least_difference(achieved, records, expected.most, expected.effective_records)
    # The promise left out the guards, which hold back a few records of any file.
    usually_lost = sum(profile.shares[fault].most for profile in tally.inputs for fault in profile.rare_losses)
    unguarded = min(achieved + min(lost_input / records, usually_lost) + stated / records, 1)
    fall = least_difference(expected.least, expected.effective_records, unguarded, records)
    if records >= FEWEST_RECORDS and max(rise, fall) > COVERAGE_GAP:
        warnings.append(
            f"{achieved:.1%} of the records were decided automatically, not the {promised:.1%} promised. "
            "They differ from the run's, so its figures and any guarantee may not hold for them."
        )
    warnings += [f"{excess} Check how the column was exported." for excess in tally.excesses()]
    return Drift(
        promised_coverage=promised,
        achieved_coverage=achieved,
        inputs=tally.comparisons(),
        unseen=tally.unseen(),
        warnings=warnings,
    )
