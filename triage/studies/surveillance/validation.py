"""The classifier's accuracy among hits, from reviews sampled by score."""

from dataclasses import dataclass

import numpy as np

from triage.errors import InputError
from triage.studies.mode import Z95
from triage.studies.surveillance.correction import jeffreys

THRESHOLD = 0.5
# The middle band is split at the threshold, so that a stratum's hits are all positive or all negative.
EDGES = (0.30, THRESHOLD, 0.95)
STRATA = ("p up to 0.30", "p 0.30 to 0.50", "p 0.50 to 0.95", "p over 0.95")
EMPHASIS = np.array([1, 3, 3, 1])
POSITIVE = np.array([False, False, True, True])
FEWEST_REVIEWS = 10


def stratum_of(probability: np.ndarray) -> np.ndarray:
    return np.searchsorted(EDGES, probability)


def allocate(sizes: np.ndarray, reviews: int) -> np.ndarray:
    """Reviews for each stratum: a few in each, and the rest by size, with the doubtful ones oversampled."""
    taken = np.minimum(sizes, FEWEST_REVIEWS)
    for _ in range(min(reviews, sizes.sum()) - taken.sum()):
        taken[np.argmax(np.where(taken < sizes, sizes * EMPHASIS / (taken + 0.5), -1))] += 1
    return taken


def accuracy(tp: np.ndarray, fn: np.ndarray, fp: np.ndarray, tn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sensitivity and specificity from weighted cells; NaN where a class is absent."""
    with np.errstate(invalid="ignore"):
        return np.divide(tp, tp + fn), np.divide(tn, tn + fp)


@dataclass(frozen=True)
class Validation:
    """Hits and their reviews in each of the `STRATA`."""

    size: np.ndarray
    yes: np.ndarray
    no: np.ndarray
    unsure: np.ndarray

    def __post_init__(self) -> None:
        if np.any(self.yes + self.no + self.unsure > self.size) or np.min([self.yes, self.no, self.unsure]) < 0:
            raise InputError("Impossible counts: a stratum's reviews must lie between 0 and its hits.")
        if len(unanswered := self.size[(self.size > 0) & (self.yes + self.no == 0)]):
            raise InputError(
                f"Empty stratum: none of the {unanswered[0]:,} hits in one score band has a yes or a no. "
                "Settle some of its unsure records in the review queue."
            )

    @property
    def cases(self) -> np.ndarray:
        """Each stratum's size times its share confirmed. Unsure rows are set aside."""
        return self.size * self.yes / np.maximum(self.yes + self.no, 1)

    def cells(self, cases: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """True positives, false negatives, false positives and true negatives, given the cases in each stratum."""
        others = self.size - cases
        return cases @ POSITIVE, cases @ ~POSITIVE, others @ POSITIVE, others @ ~POSITIVE

    def worst_case(self) -> "Validation":
        """Every unsure label counted against the classifier."""
        yes, no = self.yes + self.unsure * ~POSITIVE, self.no + self.unsure * POSITIVE
        return Validation(self.size, yes, no, 0 * self.unsure)

    def resample_accuracy(self, draws: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The published draws: reviews resampled within strata, and a Beta if no false positive was seen.

        Resampling would take a stratum whose reviews all agree for certain, so that one is drawn from its posterior.
        """
        decided = np.maximum(self.yes + self.no, 1)
        cases = self.size * random.binomial(decided, self.yes / decided, (draws, len(decided))) / decided
        cases = np.where(self.yes * self.no == 0, self.draw_cases(draws, random), cases)
        sensitivity, specificity = accuracy(*self.cells(cases))
        if not self.no @ POSITIVE:
            specificity = jeffreys(self.no.sum(), self.no.sum(), draws, random)
        return sensitivity, specificity

    def draw_cases(self, draws: int, random: np.random.Generator) -> np.ndarray:
        """Cases in each stratum: those confirmed, and a Jeffreys posterior for the hits without an answer."""
        share = jeffreys(self.yes, self.yes + self.no, (draws, len(self.size)), random)
        return self.yes + random.binomial(self.size - self.yes - self.no, share)

    def margin(self, reviews: int) -> float:
        """Half the width of the cross-check's interval to expect from this many reviews, at the shares seen so far."""
        share, taken = (self.yes + 0.5) / (self.yes + self.no + 1), allocate(self.size, reviews)
        return float(Z95 * np.sqrt(self.size * (self.size - taken) @ (share * (1 - share) / np.maximum(taken, 1))))
