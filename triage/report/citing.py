"""A methods paragraph and its BibTeX, written from what a run recorded."""

import re

from triage.evaluation.leads import SIGNIFICANCE
from triage.report.page import SYNTHETIC
from triage.report.research import splits_in_words
from triage.report.templating import asset
from triage.runs.run import Run

_SETTINGS = {
    "full": "Narratives were used as written",
    "masked": "Outcome terms in the narratives were masked",
    "redacted": "Statements of an outcome were removed from the narratives",
}
_CALIBRATIONS = {
    "temperature": "temperature scaling",
    "biased": "temperature scaling with a bias for each level",
    "netcal_temperature": "netcal's temperature scaling",
    "netcal_logistic": "netcal's logistic calibration",
}
_LIBRARIES = {"lightgbm": "ke2017", "xgboost": "chen2016", "sklearn": "pedregosa2011"}
_CATBOOST = {"catboost", "stacked_trees", "word_trees"}


def documents(run: Run, digest: str | None) -> dict[str, str]:
    """methods.md cites in Pandoc's style, and references.bib holds exactly what it cites."""
    paragraph = " ".join([*_data(run, digest), *_models(run), *_evaluation(run)])
    library = asset("references.bib")
    entries = {re.findall(r"\{(\w+),", entry)[0]: entry.strip() for entry in library.split("\n\n")}
    entries["crashtriage"] = entries["crashtriage"].replace("VERSION", _version(run))
    cited = [key for key in dict.fromkeys(re.findall(r"\[@(\w+)\]", paragraph)) if key in entries]
    return {"methods.md": f"{paragraph}\n", "references.bib": "\n\n".join(entries[key] for key in cited) + "\n"}


def _version(run: Run) -> str:
    return re.sub(r"[^\w.+-]", "", run.manifest.libraries.get("crash-triage", "unknown"))


def _data(run: Run, digest: str | None) -> list[str]:
    plan, parts = run.plan, {part: sum(counts.values()) for part, counts in run.findings.parts.items()}
    used, sealed = sum(parts.values()), f" (run {digest[:12]})" if digest else ""
    sentences = [SYNTHETIC] if plan.data.synthetic else []
    sentences.append(
        f"We analysed {used:,} crash records, graded {run.scale.describe()}, with crash-triage {_version(run)} "
        f"[@crashtriage]{sealed}, which implements the framework of [@chhetri2026]."
    )
    if set_aside := sum(run.findings.set_aside.values()):
        sentences.append(f"A further {set_aside:,} records were set aside.")
    how = {
        "stratified": "at random within each level",
        "group": "by whole groups",
        "time": "by time",
        "column": "as the table stated",
    }[plan.split.by]
    sizes = ", ".join(f"{count:,} {part}" for part, count in parts.items())
    if plan.split.repeats > 1:
        sentences.append(f"Records were split {how}, and test results were pooled over {splits_in_words(run)}.")
        sentences.append(f"The first split held {sizes} records (seed {plan.seed}).")
    else:
        sentences.append(f"Records were split {how} into {sizes} records (seed {plan.seed}).")
    if plan.data.weight:
        sentences.append("Calibration and all figures used the survey weights.")
        if plan.weighted and run.has_models:
            sentences.append("The built-in regressions and trees were fitted with them too, tempered if very unequal.")
    return sentences


def _models(run: Run) -> list[str]:
    plan, sentences = run.plan, []
    if run.has_models:
        sentences.append(
            f"Columns were screened for outcomes on training rows, and {len(run.findings.fields)} fields were kept."
        )
        if plan.data.narrative:
            sentences.append(f"{_SETTINGS[plan.scoring_setting]}.")
    names = []
    for name in run.predictions["predictor"].unique(maintain_order=True):
        options = plan.models.get(name, {})
        key = _LIBRARIES.get(str(options.get("estimator")).partition(".")[0])
        if run.has_models and options.get("kind", name) in _CATBOOST:
            key = "prokhorenkova2018"
        elif run.has_models and options.get("kind", name) in ("field_trees", "wide_trees"):
            key = "ke2017"
        names.append(f"`{name}` [@{key}]" if key else f"`{name}`")
    sentences.append(f"The predictors were {', '.join(names)}, of which `{plan.scoring_predictor}` made the decisions.")
    if plan.tuning.predictors:
        tuned = ", ".join(f"`{name}`" for name in plan.tuning.predictors)
        sentences.append(
            f"We tuned {tuned} within each split for validation log loss with Optuna [@akiba2019], in at most "
            f"{plan.tuning.trials} trials."
        )
    sentences.append(
        f"Probabilities were calibrated on validation rows by {_CALIBRATIONS[plan.calibration]} [@guo2017]."
    )
    return sentences


def _evaluation(run: Run) -> list[str]:
    plan = run.plan
    sentences = [
        f"The {plan.decision.policy.replace('_', ' ')} policy aimed to decide {plan.decision.coverage:.0%} of records "
        "automatically, with its threshold fixed on validation rows.",
        f"Figures are for test rows, with 95% intervals from {plan.evaluation.resamples:,} bootstrap resamples.",
    ]
    if len(leads := run.figures("leads")):
        sentences.append(
            "The best predictor was compared with each other one on the same records, with a Bonferroni correction "
            f"for {leads['comparisons'][0]} comparisons at an overall level of {SIGNIFICANCE}."
        )
    if len(run.figures("importance")):
        sentences.append(
            "An input's importance is the rise in test log loss when its SHAP values [@lundberg2017] are shuffled "
            "among records; it describes the model, and not causes."
        )
    if plan.ablations:
        sentences.append("For each ablation, the predictors were fitted again on the same splits without those inputs.")
    if plan.learning_curve:
        shares = ", ".join(f"{share:.0%}" for share in sorted(plan.learning_curve))
        sentences.append(f"Learning curves used nested samples of {shares} of the training rows.")
    if len(sets := run.figures("sets")):
        sentences.append(
            f"Conformal sets at {sets['confidence'][0]:.0%} used a threshold for each level [@sadinle2019], set on "
            f"{sets['calibrated_on'][0]} rows, and any gap between their levels was filled."
        )
    return sentences
