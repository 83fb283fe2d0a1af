"""What the guards of `score` would add to a run's figures, which leave them out."""

import polars as pl

from triage.decision.policies import DEFERRED
from triage.report.page import Block, Column, Table
from triage.runs.run import Run
from triage.scoring.guards import LOST_INPUT, STATED_OUTCOME
from triage.scoring.held_out import suspects_by_guard

_GUARDS = {
    STATED_OUTCOME: "A text states a severe injury or a death",
    LOST_INPUT: "An input is lost",
}


def guards_apart(run: Run) -> list[Block]:
    if not (suspects := suspects_by_guard(run, "test")):
        return []
    if run.plan.data.narrative is None:
        suspects.pop(STATED_OUTCOME, None)
    test, scale = run.forecast(run.key).graded("test"), run.scale
    actions = run.default_point.policy.actions(test.probabilities)
    automatic = actions != DEFERRED
    missed = automatic & (test.truth >= scale.severe) & (actions < scale.severe)
    table = pl.DataFrame(
        {"guard": _GUARDS[name], "added": int((held & automatic).sum()), "caught": int((held & missed).sum())}
        for name, held in suspects.items()
    )
    shown = [
        Column("guard", "Guard"),
        Column("added", "More records for review", ","),
        Column("caught", "Missed severe crashes among them", ","),
    ]
    note = (
        f"Unweighted counts among {len(actions):,} test records, of which the policy grades {automatic.sum():,} and "
        f"misses {missed.sum():,} severe ones. The count for lost inputs is the most that it can be, since such a "
        "record goes to people only if its decision hangs on that input. No other figure in this report includes a "
        "guard."
    )
    return [Table("guards", "What the guards would add when these records are scored", table, shown, note)]
