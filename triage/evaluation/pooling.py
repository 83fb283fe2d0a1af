"""Each predictor's test records from every split, taken together. A record that recurs is resampled as one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from triage.config.plan import Plan
from triage.decision.forecasts import Forecast, Key
from triage.decision.policies import Graded, Policy
from triage.evaluation.results import Evaluator, Measured


@dataclass(frozen=True)
class PooledTests:
    forecasts: dict[str, list[Forecast]]
    """By predictor, one for each split, in the setting that scores."""
    rows: pl.DataFrame
    evaluator: Evaluator

    @classmethod
    def of(cls, forecasts: Mapping[Key, Forecast], plan: Plan) -> Self:
        by_name: dict[str, list[Forecast]] = {}
        for key, forecast in forecasts.items():
            if key.setting == plan.scoring_setting:
                by_name.setdefault(key.predictor, []).append(forecast)
        rows = pl.concat(forecast.part("test") for forecast in by_name[plan.scoring_predictor])
        # A predictor that some split's inputs could not feed cannot be paired with the rest.
        whole = {name: own for name, own in by_name.items() if len(own) == len(by_name[plan.scoring_predictor])}
        return cls(whole, rows, Evaluator.of(rows, plan))

    def measure(self, forecasts: Sequence[Forecast]) -> Measured:
        """The most probable level, with nothing deferred."""
        plan, tests = self.evaluator.plan, [forecast.graded("test") for forecast in forecasts]
        sample = Graded(
            np.vstack([test.probabilities for test in tests]),
            np.concatenate([test.truth for test in tests]),
            np.concatenate([test.weight for test in tests]),
        )
        policy = Policy.of(plan.decision, plan.scale, "confidence")
        return self.evaluator.measure(sample, policy.actions(sample.probabilities))
