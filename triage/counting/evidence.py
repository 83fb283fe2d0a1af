"""From a scored batch and its review queue to what the estimator needs."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np
import polars as pl

from triage.counting.design import Design
from triage.counting.estimator import Evidence
from triage.counting.recalibration import Recalibration
from triage.decision.forecasts import Key
from triage.review import CANNOT_TELL, Queue, is_queue, queue_beside
from triage.review.opening import DECISIONS, open_queue
from triage.review.selection import QueueOptions, deferred_in_turn, severe_chances, with_positions
from triage.review.verification import require_whole
from triage.runs.run import Run
from triage.scoring.batch import Batch
from triage.severity import Scale


@dataclass(frozen=True)
class Reviewed:
    evidence: Evidence
    design: Design
    """Of a batch that has no queue yet, the one that it would get."""


def batch_evidence(batch: Batch, run: Run) -> Reviewed:
    scale, grades = run.scale, pl.concat(batch.grades())
    in_turn = deferred_in_turn(grades, severe_chances(grades, scale))
    if is_queue(queue_beside(batch.path)):
        with closing(open_queue(batch.path)) as queue:
            design, answers = queue_evidence(queue, in_turn, scale)
    else:
        planned = with_positions(grades, QueueOptions(), batch.point, batch.digest)
        design = Design.drawn(in_turn, planned)
        answers = np.zeros((len(grades), scale.size), dtype=bool)

    # A model trained with balanced classes has probabilities that add up to far too many severe crashes.
    validation = run.forecast(Key(0, batch.point.setting, batch.point.predictor)).graded("validation")
    labels, weight = np.eye(scale.size)[validation.truth], validation.weight
    answered = validation.answered
    calibrate = Recalibration.fit(validation.probabilities[answered], labels[answered], weight[answered])
    probabilities = calibrate(grades.select(scale.probability_columns).to_numpy())
    probabilities[np.isnan(probabilities[:, 0])] = np.average(labels, axis=0, weights=weight)
    chances = design.review_probabilities(answers.sum(axis=1) > 0)
    return Reviewed(Evidence(probabilities, answers, chances, validation.effective_records).recalibrated(), design)


def queue_evidence(queue: Queue, in_turn: np.ndarray, scale: Scale) -> tuple[Design, np.ndarray]:
    """How a queue was drawn, and the levels that its reviewers left open for each record."""
    require_whole(queue)
    decisions = queue.table(DECISIONS)
    with queue.reading():
        settled, answers = queue.settled(), levels_left_open(queue, len(decisions), scale)
    position = np.full(len(decisions), np.inf)
    position[settled["item"].to_numpy()] = settled["position"].to_numpy()
    if "inclusion_probability" in decisions.columns:
        inclusion = decisions["inclusion_probability"].to_numpy()
    else:  # 0.1.0 drew every automatic decision with the same chance.
        inclusion = np.full(len(decisions), (len(settled) - len(in_turn)) / max(len(decisions) - len(in_turn), 1))
        inclusion[in_turn] = 1
    return Design(in_turn, inclusion, position), answers


def levels_left_open(queue: Queue, records: int, scale: Scale) -> np.ndarray:
    """By item and level, as `Evidence.answers`. A disputed record may have any of the levels that it was given."""
    settled, given = queue.settled(), queue.answers()
    disputed = given.join(settled.filter(status="disputed"), "item", "semi")
    standing = pl.concat([rows.select("item", "grade") for rows in (settled.drop_nulls("grade"), disputed)])
    answers = np.zeros((records, scale.size), dtype=bool)
    for index, level in enumerate(scale.levels):
        answers[standing.filter(pl.col("grade").is_in([level, CANNOT_TELL]))["item"].to_numpy(), index] = True
    return answers
