"""The Python interface: data frames in, data frames out."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from triage.config.loading import ConfigSource, load_config
from triage.data.databases import is_address
from triage.data.folders import Sources
from triage.data.reader import Source
from triage.errors import names_arguments
from triage.runs.run import Run
from triage.severity import Scale

if TYPE_CHECKING:
    from triage.report.comparison import Comparison


@names_arguments
def run(
    config: ConfigSource | Source = None,
    *,
    data: Sources | None = None,
    target: str | None = None,
    text: str | None = None,
    id: str | Sequence[str] | None = None,
    scale: Scale | Mapping[str, Any] | str | None = None,
    predictors: Sequence[Any] | None = None,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    ray: str | None = None,
    reuse: bool = True,
    **keys: Any,
) -> Run:
    """Fit, evaluate and seal a run, as `triage run` does. With no arguments, run the demo.

    Parameters
    ----------
    config : a YAML file, the name of a shipped config, or a mapping. A data frame in its place is taken as `data`.
    data : a pandas or Polars frame, or the path of a file, a folder or a zip. Several tables go in a list, or in a
        mapping by name.
    target, text, id : the columns of severity, narrative and record id. Each is inferred if it is not given.
    scale : a `Scale`, or the name of a known one. By default O, BC and KA.
    predictors : the predictors to compare, each a name, a scikit-learn classifier, a classifier's import path, or a
        pair of a name and a classifier. By default the recipe's.
    out : the folder to create. By default a new one in audit_logs.
    overrides : config values by dotted key, such as {"decision.coverage": 0.8}.
    ray : the HOST:PORT of a running Ray cluster, on which splits, ablations and trials run side by side.
    reuse : if `out` already holds this very run, return it, so that a notebook's cell can be run again.
    **keys : further top-level config keys, such as `recipe="paper"` or `seed=3`.

    Returns
    -------
    The sealed run.

    Examples
    --------
    >>> run = triage.run(data="crashes.csv", scale="kabco", predictors=["ordinal"], settings=["redacted"])
    >>> run.scale.levels
    ('O', 'C', 'B', 'A', 'K')
    """
    from triage.runs.experiment import run_experiment

    if not isinstance(config, str | Path | Mapping | None):
        config, data = None, config
    roles = {"data.target": target, "data.narrative": text, "data.id": id}
    stated = {**keys, **(overrides or {}), **_given(roles | {"scale": scale, "predictors": predictors})}
    if config is None and data is None and not (stated.keys() & {"data.path", *roles}):
        config = "demo"
    request = load_config(config, stated)
    if data is None and is_address(request.data.path):
        data = request.data.path
    # The caller has just named whatever this config names.
    return Run(run_experiment(request, data, None if out is None else Path(out), ray, reuse), trust=None)


@names_arguments
def evaluate(
    data: Source,
    *,
    scale: Scale | Mapping[str, Any] | str | None = None,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    reuse: bool = True,
    **keys: Any,
) -> Run:
    """Calibrate, decide and evaluate another model's probabilities, as `triage evaluate` does.

    Parameters
    ----------
    data : a frame or file with `record_id`, `truth`, and `p_LEVEL` for each level.
    scale : by default the known scale whose probability columns the table has.
    out, overrides, reuse, **keys : as for `run`.

    Returns
    -------
    A sealed evaluation. It holds no model, so it cannot score.

    Examples
    --------
    >>> triage.evaluate("probabilities.csv").results["predictor"].unique().to_list()
    ['given']
    """
    from triage.external import evaluate_probabilities

    stated = {**keys, **(overrides or {}), **_given({"scale": scale})}
    return Run(evaluate_probabilities(data, stated, None if out is None else Path(out), reuse))


def compare(*runs: Run | str | Path) -> "Comparison":
    """Set runs side by side, as `triage compare` does.

    Parameters
    ----------
    *runs : two runs or more, or their paths. The first is the one to beat.

    Returns
    -------
    The frames `runs`, `paired`, `config` and `data`. A notebook displays them as a page.

    Examples
    --------
    >>> triage.compare("RUN", "OTHER").paired["at"].to_list()
    ['operating points', 'nothing deferred']
    """
    from triage.report import comparison

    return comparison.compare([run if isinstance(run, Run) else load(run) for run in runs])


def load(path: str | Path, *, trust: Collection[str] = ()) -> Run:
    """Open a run folder, or an export of one.

    Parameters
    ----------
    path : the folder or the .zip file.
    trust : any plug-in, download or address that its models need. A run uses none that is not named here.

    Returns
    -------
    The run.

    Examples
    --------
    >>> triage.load("RUN").default_point.coverage
    0.7
    """
    return Run(path, trust)


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
