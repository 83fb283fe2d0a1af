"""The surveillance study: screen, classify, audit, validate, correct, and then describe."""

import numpy as np

from triage.data.reader import source_name
from triage.errors import InputError
from triage.studies.inputs import named
from triage.studies.protocol import Figure, Study, StudyResult, Tables, Workspace
from triage.studies.reviewing import SIMULATED, review_tables
from triage.studies.surveillance import associations, page, population
from triage.studies.surveillance.config import Config
from triage.studies.surveillance.correction import homogeneity
from triage.studies.surveillance.counting import Count, count, figure
from triage.studies.surveillance.demo import demo_tables
from triage.studies.surveillance.funnel import funnel_tables
from triage.studies.surveillance.labelling import label
from triage.studies.surveillance.screen import screen
from triage.studies.surveillance.trend import fit_trends
from triage.studies.wording import FIRTH


def conduct(config: Config, work: Workspace) -> StudyResult:
    source, persons = demo_tables(config.seed) if work.source is None else (work.source, config.persons.path)
    if persons is None and (config.expected.fertility or config.persons.factors):
        raise InputError("Config: expected.fertility and persons.factors need a table of people. Give persons.path.")
    screened, people, options = screen(source, config, work), None, config.persons
    if persons is not None:
        factors = (factor.column for factor in options.factors.values())
        columns = named(options.crash_id, options.role, options.age, options.sex if options.sexes else None, *factors)
        people = population.eligible(work.read(persons, options.read, columns=columns), options, source_name(persons))

    random, labelled = np.random.default_rng([config.seed, 1]), label(screened, config, work)
    found, hits = count(screened.crashes, labelled, config, random), labelled.hits
    units = population.population(screened.crashes, people, hits, options)
    denominator, share = population.exposure(units, hits, found.years)
    eligible_cases = found.draws.cases * share

    tables, agreement = review_tables(labelled.reviews, list(labelled.reviews) if config.review.simulated else [])
    tables |= funnel_tables(screened.crashes, labelled, found, config)
    tables["years"] = tables["years"].with_columns(
        denominator=denominator,
        eligible_share=share,
        **population.with_interval("eligible_cases", eligible_cases),
        **population.with_interval("rate", 1000 * eligible_cases / denominator),
    )
    figures = found.figures | agreement | {"rate": figure(1000 * eligible_cases.sum(axis=1) / denominator.sum())}
    figures |= {"eligible_cases": figure(eligible_cases.sum(axis=1)), "denominator": Figure(int(denominator.sum()))}
    warnings = _warnings(tables, found, config)
    if test := homogeneity(tables["years"]["flagged"].to_numpy(), tables["years"]["audited"].to_numpy()):
        figures |= {"audit_chi_square": Figure(test[0]), "audit_homogeneity_p": Figure(test[2])}
        if test[2] < 0.05:
            warnings.append("The audit's rate differs between years (p < 0.05), but is pooled.")
    try:
        trends = fit_trends(eligible_cases, denominator, found.years, config.unusual_years)
        figures["yearly_rate_ratio"] = figure(trends.draw_ratios(random))
    except InputError as error:  # Nobody asked for it, so it does not hold up the count.
        warnings.append(str(error))

    if config.expected.prevalence or config.expected.fertility:
        tables["completeness"], draws = population.completeness(units, hits, found, config.expected)
        figures["completeness"] = figure(draws)
        if np.median(draws) > 1:
            warnings.append("More cases are documented than expected. Check the prevalence.")
    if config.data.county:
        tables["counties"] = population.county_rates(units)
    sample = associations.CaseControl.draw(units, config.controls, random)
    if config.factors:
        fit, tables["documentation"], rows, area = associations.who_is_documented(sample, config)
        figures |= {"documentation_rows": Figure(rows), "documentation_auc": Figure(area)}
        if fit.firth:
            warnings.append(FIRTH.format("being documented"))
    if config.data.severity:
        tables["severity"], tables["bias_grid"] = associations.severity_models(sample, config)

    unit = "crashes" if people is None else options.label
    answer = page.answer(figures, tables, config, unit)
    sections = page.sections(figures, tables, config, unit)
    return StudyResult(answer, figures, tables, sections, warnings, page.definitions(config))


def _warnings(tables: Tables, found: Count, config: Config) -> list[str]:
    warnings = []
    if config.review.simulated:
        warnings.append(SIMULATED)
    if undated := tables["funnel"].filter(status="no year")["crashes"].sum():
        warnings.append(f"{undated:,} crashes have no year and are left out.")
    if found.by_strata and found.validation.size.any():
        warnings.append(
            "The reviews or the scores hold too few of one class to estimate both sensitivity and specificity, so hits "
            "are corrected by each score band's confirmed share."
        )
    if (clipped := found.draws.clipped.any(axis=1).mean()) >= 0.01:
        warnings.append(
            f"A year's corrected count was clipped to lie between 0 and its hits in {clipped:.0%} of draws."
        )
    return warnings


STUDY = Study("Crashes that the form has no field for", Config, conduct)
