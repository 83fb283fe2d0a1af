"""What the reviews of a list of suspects show: the corrections, and how many of all the codes are wrong."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from triage.counting.design import Design
from triage.counting.estimator import Evidence, Totals, estimates, limits
from triage.counting.evidence import levels_left_open
from triage.rechecking.queueing import SUSPECTS
from triage.review import CANNOT_TELL, Queue
from triage.review.verification import require_whole
from triage.severity import Scale
from triage.severity.grading import level_indices


@dataclass(frozen=True)
class RecheckResults:
    corrections: pl.DataFrame
    """The records whose settled grade is not their code: `record_id`, `coded`, `corrected` and `source`."""
    figures: dict[str, float]
    """The error rate is NaN until a random sample speaks for every unread record."""


def is_recheck(queue: Queue) -> bool:
    return f"{SUSPECTS}.parquet" in queue.definition.files


def recheck_results(queue: Queue) -> RecheckResults:
    require_whole(queue)
    scale, listed = Scale.model_validate(queue.definition.about["scale"]), queue.table(SUSPECTS)
    with queue.reading():
        settled = queue.settled()
        answers = levels_left_open(queue, int(listed["item"].to_numpy().max()) + 1, scale)[listed["item"].to_numpy()]
    read = listed.join(settled.filter(pl.col("grade") != CANNOT_TELL), "item", maintain_order="left")
    corrected = read.filter(pl.col("grade") != pl.col("coded"))

    is_code = np.eye(scale.size, dtype=bool)[level_indices(listed["coded"], scale)]
    right_or_wrong = np.column_stack([(answers & is_code).any(axis=1), (answers & ~is_code).any(axis=1)])
    design, wrong = Design.drawn(np.flatnonzero(listed["suspect"]), listed), listed["wrong"].to_numpy()
    chances = design.review_probabilities(answers.sum(axis=1) > 0)
    evidence = Evidence(np.column_stack([1 - wrong, wrong]), right_or_wrong, chances, 1).recalibrated()
    totals = Totals.of(evidence, np.eye(2), np.zeros(len(listed), dtype=np.int64), 1)
    rates = [
        np.nan if totals.modelled.any() else count[0, 1] / len(listed)
        for count in (estimates(totals, 2), *limits(totals))
    ]
    figures = {
        "records": len(listed),
        "suspects_read": int(read["suspect"].sum()),
        "suspects_wrong": int(corrected["suspect"].sum()),
        "sampled_read": int((~read["suspect"]).sum()),
        "sampled_wrong": int((~corrected["suspect"]).sum()),
        **dict(zip(("error_rate", "error_rate_low", "error_rate_high"), map(float, rates), strict=True)),
    }
    return RecheckResults(corrected.select("record_id", "coded", pl.col("grade").alias("corrected"), "source"), figures)
