"""What tuning may vary in a predictor, unless the config says."""

from typing import Any

from triage.config import Range
from triage.config.plan import Plan
from triage.errors import InputError, suggestion
from triage.predictors.protocol import Predictor
from triage.predictors.scikit.classifier import ScikitLearnClassifier

Space = dict[str, Range | list[Any]]

# By the option's name, which libraries mostly share.
_RANGES: Space = {
    "c": Range(low=0.03, high=10.0, log=True),
    "C": Range(low=0.01, high=10.0, log=True),
    "alpha": Range(low=1e-4, high=10.0, log=True),
    "field_scale": Range(low=0.1, high=1.0, log=True),
    "depth": Range(low=3, high=6),
    "leaves": Range(low=8, high=64, log=True),
    "num_leaves": Range(low=4, high=64, log=True),
    "min_child_samples": Range(low=5, high=200, log=True),
    "min_child_weight": Range(low=0.001, high=50.0, log=True),
    "min_samples_leaf": Range(low=1, high=100, log=True),
    "colsample_bytree": Range(low=0.2, high=1.0),
    "reg_lambda": Range(low=0.1, high=100.0, log=True),
    "n_neighbors": Range(low=5, high=100, log=True),
    "var_smoothing": Range(low=1e-9, high=1.0, log=True),
}
_USUAL_LEARNING_RATE = 0.1


def search_space(name: str, predictor: Predictor, plan: Plan) -> Space:
    options = _options(predictor)
    if stated := plan.tuning.space.get(name):
        for option in stated:
            if option not in options:
                raise InputError(f'Config, tuning.space.{name}: it has no "{option}". {suggestion(option, options)}')
        return stated
    space: Space = {}
    for option, value in options.items():
        last = option.rpartition("__")[2]
        if last == "learning_rate" and not isinstance(value, str):
            middle = value or _USUAL_LEARNING_RATE
            space[option] = Range(low=middle / 3, high=min(middle * 3, 1.0), log=True)
        elif last == "max_depth" and option.replace(last, "grow_policy") in options:  # XGBoost has no num_leaves.
            space[option] = Range(low=2, high=8)
        elif last in _RANGES:
            space[option] = _RANGES[last]
    return space


def as_options(predictor: Predictor, values: dict[str, Any]) -> dict[str, Any]:
    """A trial's values as they would stand under `models.NAME`."""
    return {"params": values} if isinstance(predictor, ScikitLearnClassifier) else values


def _options(predictor: Predictor) -> dict[str, Any]:
    if isinstance(predictor, ScikitLearnClassifier):
        return predictor.unfitted().get_params()
    return predictor.options.model_dump()
