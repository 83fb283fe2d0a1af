"""What all studies share: finding one by name, loading its config, and sealing its outcome with a report."""

from collections.abc import Mapping
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import polars as pl

from triage.audit import layout
from triage.audit.folder import FolderWriter, open_folder
from triage.audit.recording import recording
from triage.config.loading import ConfigSource, find_config, override, read_config, validate
from triage.data.reader import Source, source_name
from triage.errors import InputError, suggestion
from triage.studies.protocol import Figure, Study, StudyConfig, StudyResult, Workspace

STUDIES = ("surveillance", "misreporting", "factors", "carriers")
_CONFIGS = "configs/studies"


class StudyRun:
    """A finished study. Its tables are Polars frames; `to_pandas()` converts them."""

    def __init__(self, path: str | Path) -> None:
        self.folder = open_folder(path, "study")
        self.path, self.digest, self.synthetic = self.folder.path, self.folder.digest, self.folder.manifest.synthetic
        self.report = self.path / layout.REPORT
        findings = self.folder.read_json(layout.FINDINGS)
        self.answer: list[str] = findings["answer"]
        self.warnings: list[str] = findings["warnings"]
        self.tables: list[str] = findings["tables"]

    @cached_property
    def figures(self) -> dict[str, Figure]:
        results = self.folder.read_table(layout.RESULTS).select("figure", *Figure._fields)
        return {name: Figure(*numbers) for name, *numbers in results.iter_rows()}

    def table(self, name: str) -> pl.DataFrame:
        if name not in self.tables:
            raise InputError(f'{self.path.name} has no table "{name}". {suggestion(name, self.tables)}')
        return self.folder.read_table(layout.table_file(name))

    def __repr__(self) -> str:
        mark = " (synthetic)" if self.synthetic else ""
        return f"<StudyRun {self.path.name} {self.digest[:12]}{mark}>"


def run_study(
    name: str,
    config: ConfigSource = None,
    *,
    data: Source | None = None,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> StudyRun:
    """Conduct and seal a study, as `triage study` does. With only a name, run its demo.

    Parameters
    ----------
    name : "surveillance", "misreporting", "factors" or "carriers".
    config : a YAML file, the name of a config that is shipped for this study, or a mapping.
    data : a pandas or Polars frame, or the path of a table.
    out : the folder to create. By default a new one in audit_logs.
    overrides : config values by dotted key, such as {"seed": 3}.

    Returns
    -------
    The sealed study. `answer` gives its findings in words, `figures` gives each with its interval, and `table(name)`
    reads any of its `tables`.

    Raises
    ------
    `triage.studies.Waiting`, if people have a queue to answer first. Once they have, make the same call again.

    Examples
    --------
    >>> from triage.studies import run_study
    >>> run_study("carriers", data="counts.csv", out="carriers").report.name
    'report.html'
    """
    if name not in STUDIES:
        raise InputError(f'There is no study "{name}". {suggestion(name, STUDIES)}')
    study: Study = import_module(f"triage.studies.{name}.study").STUDY
    if config is None and data is None and "data.path" not in (overrides or {}):
        config = name
    stated = override({"name": name, "study": name} | _read(config), overrides or {})
    if stated["study"] != name:
        raise InputError(f'This config is for the study "{stated["study"]}", not "{name}".')
    settings, source = _locate(validate(study.config, stated), data)
    place = None if out is None else Path(out)
    with recording(
        place,
        "study",
        settings,
        tracking=settings.tracking,
        name=settings.name,
        seeds=[settings.seed],
        synthetic=settings.data.synthetic,
    ) as folder:
        _record(folder, study, study.conduct(settings, Workspace(source, settings, folder, place)), settings)
    return StudyRun(folder.path)


def _read(config: ConfigSource) -> dict[str, Any]:
    values = read_config(config, _CONFIGS)
    if isinstance(config, str | Path):
        for key, section in values.items():
            if key != "data" and isinstance(section, dict) and isinstance(section.get("path"), str):
                section["path"] = str(find_config(config, _CONFIGS).parent / Path(section["path"]).expanduser())
    return values


def _locate(config: StudyConfig, source: Source | None) -> tuple[StudyConfig, Source | None]:
    """The main table, None for the demo, and the config as it is recorded."""
    data = config.data
    source = data.path if source is None else source
    if source is None and not data.demo:
        raise InputError("There is no table to read. Name one with --data or data.path.")
    settled = {"synthetic": True} if source is None else {"path": source_name(source), "demo": False}
    return config.model_copy(update={"data": data.model_copy(update=settled)}), source


def _record(folder: FolderWriter, study: Study, outcome: StudyResult, config: StudyConfig) -> None:
    from triage.report.page import Facts, Note, Page, PageSection

    synthetic = config.data.synthetic
    figures = pl.DataFrame(
        [(name, *figure) for name, figure in outcome.figures.items()],
        schema={"figure": pl.String} | dict.fromkeys(Figure._fields, pl.Float64),
        orient="row",
    )
    files = {layout.RESULTS: figures} | {layout.table_file(name): table for name, table in outcome.tables.items()}
    for file, table in files.items():
        folder.write_table(file, table.fill_nan(None).with_columns(synthetic=pl.repeat(synthetic, pl.len())))
    findings = {"answer": outcome.answer, "warnings": outcome.warnings, "tables": list(outcome.tables)}
    folder.write_json(layout.FINDINGS, findings)

    inputs = [Facts({"Input": read.name, "Rows": read.rows, "SHA-256": read.sha256}) for read in folder.inputs]
    code = Facts({"Seed": str(config.seed), "Code commit": folder.manifest.commit or "not known"})
    page = Page(
        title=study.title,
        subtitle=config.name,
        answer=outcome.answer[0],
        opening=[*outcome.answer[1:], *map(Note, outcome.warnings), *outcome.definitions],
        sections=[*outcome.sections, PageSection("Provenance", [*inputs, code])],
        synthetic=synthetic,
    )
    folder.write_text(layout.REPORT, page.html())
