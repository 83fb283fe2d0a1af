"""Missed flags from a review sample, and from the table of police against hospital."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from triage.errors import InputError
from triage.review.sample_estimates import Sample, judged_count
from triage.studies.protocol import Figure


def missed_count(candidates: int, reviewed: int, confirmed: int) -> Figure:
    """The interval keeps every total for which both hypergeometric tails at `confirmed` exceed 2.5%."""
    if not 0 <= confirmed <= reviewed <= candidates:
        raise InputError(f"Impossible counts: {confirmed:,} confirmed of {reviewed:,} read of {candidates:,} records.")
    if reviewed == candidates:
        return Figure(confirmed, confirmed, confirmed)
    if not reviewed:
        raise InputError(f"Empty stratum: none of {candidates:,} records has a yes or a no. Settle some in the queue.")
    return Figure(*judged_count(Sample(candidates, reviewed, confirmed, 0)))


def summed(first: Figure, second: Figure) -> Figure:
    """Two counts together. Adding their limits errs on the wide side."""
    return Figure(*np.add(np.array(first, dtype=float), np.array(second, dtype=float)).tolist())


def against_flagged(missed: Figure, flagged: int) -> tuple[Figure, Figure]:
    """Misses for each flagged crash, and their share of all known cases."""
    if not flagged:
        return Figure(None), Figure(None)
    ends = np.array(missed, dtype=float)
    return Figure(*(ends / flagged).tolist()), Figure(*(ends / (ends + flagged)).tolist())


def recall(found: Figure, beyond: Figure) -> Figure:
    """The candidates' share of all misses. Each limit pairs one count's lowest with the other's highest."""
    own, other = np.array(found, dtype=float), np.array(beyond, dtype=float)[[0, 2, 1]]
    if not own[0] + other[0]:
        return Figure(None)
    return Figure(*(own / (own + other)).tolist())


@dataclass(frozen=True)
class Agreement:
    """Linked drivers, by which source records alcohol."""

    both: int
    police_only: int
    hospital_only: int
    neither: int

    @property
    def table(self) -> np.ndarray:
        return np.array([[self.both, self.police_only], [self.hospital_only, self.neither]])

    @property
    def missed_share(self) -> Figure:
        """Of hospital-positive drivers, with the Clopper-Pearson interval."""
        if not (positive := self.both + self.hospital_only):
            return Figure(None)
        interval = stats.binomtest(self.hospital_only, positive).proportion_ci()
        return Figure(self.hospital_only / positive, float(interval.low), float(interval.high))

    @property
    def per_flagged(self) -> float | None:
        return self.hospital_only / flagged if (flagged := self.both + self.police_only) else None

    @property
    def chapman(self) -> float | None:
        """Drivers with alcohol, by capture and recapture. It assumes that the two sources are independent."""
        police, hospital = self.both + self.police_only, self.both + self.hospital_only
        return (police + 1) * (hospital + 1) / (self.both + 1) - 1 if self.both else None
