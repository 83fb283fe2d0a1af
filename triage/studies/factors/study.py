"""The factors study: prepare the crashes, and analyse each group by itself."""

import logging

import polars as pl

from triage.errors import InputError
from triage.studies.factors import page
from triage.studies.factors.config import Config
from triage.studies.factors.crashes import ALL, columns_of, prepare
from triage.studies.factors.demo import demo_table
from triage.studies.factors.group import Analysed, analyse_group
from triage.studies.protocol import Figure, Study, StudyResult, Workspace
from triage.threads import one_blas_thread

log = logging.getLogger(__name__)


def conduct(config: Config, work: Workspace) -> StudyResult:
    source = demo_table(config.seed) if work.source is None else work.source
    prepared = prepare(work.read(source, columns=columns_of(config)), config, work.place)
    analysed, notes = [], [*prepared.notes]
    for number, group in enumerate(prepared.groups, 1):
        log.info("Fitting group %d of %d.", number, len(prepared.groups))
        within = "" if group.name == ALL else f'Group "{group.name}": '
        try:
            with one_blas_thread():
                analysed.append(analyse_group(group, config))
        except InputError as error:
            raise InputError(f"{within}{error}") from None
        notes += [within + note for note in analysed[-1].notes]

    figures = {
        name if group.name == ALL else f"{group.name}/{name}": figure
        for group in analysed
        for name, figure in _figures(group).items()
    }
    tables = {
        name: pl.concat(group.tables[name].select(pl.lit(group.name).alias("group"), pl.all()) for group in analysed)
        for name in analysed[0].tables
    }
    answer, sections = page.answer(analysed, config), page.sections(analysed, config)
    return StudyResult(
        answer, figures, tables | {"dropped": prepared.dropped}, sections, notes, page.definitions(config)
    )


def _figures(group: Analysed) -> dict[str, Figure]:
    """The fit's numbers, and each term's effect on the chance of the worst severity."""
    figures = {name: Figure(number) for name, number in group.numbers.items()}
    worst = group.tables["severities"]["severity"][-1]
    for row in group.tables["effects"].filter(severity=worst).iter_rows(named=True):
        figures[f"effect_on_{worst}/{row['term']}"] = Figure(row["effect"], row["effect_low"], row["effect_high"])
    return figures


STUDY = Study("What makes crashes worse?", Config, conduct)
