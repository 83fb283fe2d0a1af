"""Finds predictors by name, built in or plugged in, and puts them in fitting order."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Protocol, runtime_checkable

from triage.config import Config
from triage.config.loading import validate
from triage.config.plan import Plan
from triage.errors import InputError, suggestion
from triage.predictors.protocol import Predictor
from triage.severity import DEFAULT_SCALE

GROUP = "triage.predictors"
BUILT_IN = {
    "majority": "triage.predictors.majority:Majority",
    "catboost": "triage.predictors.trees:Trees",
    "narrative": "triage.predictors.linear:NarrativeRegression",
    "early_fusion": "triage.predictors.linear:EarlyFusion",
    "late_fusion": "triage.predictors.fusion:LateFusion",
    "encoder": "triage.predictors.neural.encoder:Encoder",
    "distilbert": "triage.predictors.neural.encoder:Encoder",
    "embedding": "triage.predictors.neural.encoder:Embedding",
    "llm": "triage.predictors.neural.llm:LanguageModel",
    "ordinal": "triage.predictors.linear:OrdinalRegression",
    "stacked_trees": "triage.predictors.text_trees:StackedTrees",
    "word_trees": "triage.predictors.text_trees:WordTrees",
    "field_trees": "triage.predictors.field_trees:FieldTrees",
    "wide_trees": "triage.predictors.wide_trees:WideTrees",
    "pooled": "triage.predictors.fusion:Pooled",
    "sklearn": "triage.predictors.scikit.classifier:ScikitLearnClassifier",
}


@runtime_checkable
class ExternalModel(Protocol):
    """A predictor that learns what it must reach only as it loads, because a run's config withholds addresses."""

    def admit(self, trusted: Collection[str]) -> None:
        """Take what the caller named. `load` and `pinned` may reach that and nothing else."""

    def pinned(self, provenance: Mapping[str, Any]) -> dict[str, Any]:
        """Options under which `fit` starts afresh from the recorded model, and reaches only what was admitted."""


def kind_of(name: str, config: Config) -> str:
    options = config.models.get(name, {})
    return str(options.get("kind", "sklearn" if "estimator" in options else name))


def build(name: str, config: Config, trusted: Collection[str] | None = None) -> Predictor:
    """An unfitted predictor. For a saved run, `trusted` holds the plug-ins and addresses that the caller named."""
    kind = kind_of(name, config)
    if kind in BUILT_IN:
        entry = EntryPoint(kind, BUILT_IN[kind], GROUP)
    else:
        installed = {entry.name: entry for entry in entry_points(group=GROUP)}
        if kind not in installed:
            raise InputError(f'There is no predictor "{kind}". {suggestion(kind, [*BUILT_IN, *installed])}')
        entry = installed[kind]
        if not (entry.dist and entry.dist.name == "crash-triage"):
            require_trust([kind], trusted)
    predictor_type = entry.load()
    options = {key: value for key, value in config.models.get(name, {}).items() if key != "kind"}
    predictor: Predictor = predictor_type(validate(predictor_type.Options, options, f"Config, models.{name}"))
    predictor.scale = config.scale or DEFAULT_SCALE
    require_trust(predictor.reaches, trusted)
    if trusted is not None and isinstance(predictor, ExternalModel):
        predictor.admit(trusted)
    return predictor


def refuse_unknown_models(config: Config) -> None:
    """Options under a misspelt name would be ignored."""
    for name in config.models:
        if (kind := kind_of(name, config)) not in BUILT_IN and kind not in entry_points(group=GROUP).names:
            raise InputError(f'Config, models.{name}: there is no predictor "{kind}". {suggestion(kind, BUILT_IN)}')


def build_in_order(
    names: Iterable[str], config: Config, available: Collection[str], trusted: Collection[str] | None = None
) -> dict[str, Predictor]:
    """These predictors and their members, members first, less those that the `available` inputs cannot feed."""
    ordered: dict[str, Predictor] = {}

    def add(name: str, within: tuple[str, ...]) -> None:
        if name in within:
            raise InputError(f'Config, models.{name}: "{name}" is among its own members.')
        if name in ordered:
            return
        predictor = build(name, config, trusted)
        for member in predictor.members:
            add(member, (*within, name))
        fed = any(source in available for source in predictor.reads) or any(m in ordered for m in predictor.members)
        if fed or not (predictor.reads or predictor.members):
            ordered[name] = predictor

    for name in names:
        add(name, ())
    return ordered


def can_fit_at_once(predictors: Collection[Predictor]) -> bool:
    """Whether these may be fitted on several threads. If so, what they import is loaded now."""
    if not all(predictor.thread_safe for predictor in predictors):
        return False
    for library in dict.fromkeys(library for predictor in predictors for library in predictor.libraries):
        with suppress(ImportError, OSError):  # Its predictor says what to install, when it is fitted.
            import_module(library)
    return True


def inputs_read(name: str, predictors: Mapping[str, Predictor]) -> set[str]:
    """The kinds of input that a predictor reads, itself or through its members."""
    members = (inputs_read(member, predictors) for member in predictors[name].members if member in predictors)
    return set[str](predictors[name].reads).union(*members)


def for_refit(
    config: Plan, available: Collection[str], trusted: Collection[str] | None, provenance: Mapping[str, Any]
) -> Plan:
    """A saved run's config, made safe to fit again. `provenance` is the manifest's, by SPLIT/SETTING/NAME."""
    recorded, models = {key.rpartition("/")[2]: facts for key, facts in provenance.items()}, dict(config.models)
    for name, predictor in build_in_order(config.predictors, config, available, trusted).items():
        if isinstance(predictor, ExternalModel):
            models[name] = models.get(name, {}) | predictor.pinned(recorded[name])
    return config.model_copy(update={"models": models})


def require_trust(needs: Iterable[str], trusted: Collection[str] | None) -> None:
    if trusted is not None and (unnamed := [need for need in needs if need not in trusted]):
        options = " ".join(f"--trust {need}" for need in unnamed)
        raise InputError(f"This run needs {', '.join(unnamed)}, from outside its folder. To allow that, add {options}")
