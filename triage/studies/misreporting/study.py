"""The misreporting study: search narratives for each topic's missed flags, and link drivers to hospital visits."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from triage.data.reader import Source, source_name
from triage.data.records import FIELD
from triage.errors import InputError
from triage.studies.deidentification import redact
from triage.studies.inputs import crash_ids, flags, named, references, times
from triage.studies.misreporting import hospital, page
from triage.studies.misreporting.circumstances import profile, regress
from triage.studies.misreporting.config import Config, Topic
from triage.studies.misreporting.demo import demo_tables
from triage.studies.misreporting.estimate import against_flagged, missed_count, recall, summed
from triage.studies.misreporting.search import BELOW, CANDIDATE, Search, review_sample, search
from triage.studies.protocol import Figure, Study, StudyResult, Workspace
from triage.studies.reviewing import SIMULATED, Ask, cohen_kappa, review, review_tables
from triage.studies.wording import FIRTH

FEWEST_MISSES = 10


@dataclass(frozen=True)
class Estimates:
    figures: dict[str, Figure] = field(default_factory=dict)
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def conduct(config: Config, work: Workspace) -> StudyResult:
    stated = work.source, config.persons.path, config.visits.path
    source, persons, visits = demo_tables(config.seed) if work.source is None else stated
    assert source is not None
    data, topics, found = config.data, config.topics, Estimates()
    columns = [data.narrative, *data.names, *(factor.column for factor in data.factors.values())] if topics else []
    boxes = [topic.flag for topic in topics.values()]
    truths = [topic.simulated.column for topic in topics.values() if topic.simulated]
    table = work.read(source, columns=named(data.id, data.date, *columns, *boxes, *truths))
    crashes = pl.DataFrame(
        {"record_id": crash_ids(table[data.id], work.place), "time": times(table[data.date], work.place, data.read)}
    ).with_columns(year=pl.col("time").dt.year())
    if not crashes["year"].count():
        raise InputError(f'{work.place}, column "{data.date}" holds no date. Name the right one in data.date.')
    year = config.year or crashes["year"].drop_nulls().sort()[-1]

    people = None if persons is None else _read_persons(persons, visits is not None, config, work)
    if persons is not None and people is not None and visits is not None:
        places = source_name(persons), source_name(visits)
        _add_linkage(hospital.link(crashes, people, _read_visits(visits, config, work), config, places), found)
    if topics:
        crashes = crashes.with_columns(
            narrative=redact(table[data.narrative], _own_names(table, people, config), config.roster),
            readable=table[data.narrative].str.len_chars().fill_null(0) >= config.shortest,
            **{FIELD + name: factor.levels(table, work.place, data.read) for name, factor in data.factors.items()},
        )
        _search_topics(crashes, table, year, config, work, found)
    answer = page.answer(found.figures, config, year)
    sections = page.sections(found.figures, found.tables, config)
    return StudyResult(answer, found.figures, found.tables, sections, found.warnings, page.definitions(config))


def _search_topics(
    crashes: pl.DataFrame, table: pl.DataFrame, year: int, config: Config, work: Workspace, found: Estimates
) -> None:
    searches, asks, flagged = {}, {}, {}
    for name, topic in config.topics.items():
        records = _with_flag(crashes, table, topic, config, work.place)
        target, usable = records.filter(year=year), pl.col("readable") & pl.col("flag").is_not_null()
        earlier, unflagged = records.filter(usable, pl.col("year") < year), target.filter(usable, ~pl.col("flag"))
        if unflagged.is_empty():
            raise InputError(
                f'Empty stratum: {year} has no readable narrative with "{topic.flag}" unticked. Check year.'
            )
        options = config.model.model_copy(update={"cutoff": topic.cutoff or config.model.cutoff})
        searches[name], flagged[name] = search(earlier, unflagged, options, config.seed, name), target.filter("flag")
        sample = review_sample(searches[name].scored, config.review, config.seed)
        question = topic.question or f"Does the narrative show that this crash involved {name.replace('_', ' ')}?"
        shown = sample.select(pl.col("^(record_id|narrative|truth|stratum)$"))
        asks[name] = Ask(question, topic.criteria, shown, config.review.twice, topic.slips)
        counts = {"trained_on": len(earlier), "searched": len(unflagged), "flagged": len(flagged[name])}
        counts["not_searched"] = len(target) - len(unflagged) - len(flagged[name])
        found.figures.update({f"{name}.{key}": Figure(count) for key, count in counts.items()})
    reviews = review(work, asks, config.reuse)
    simulated = [name for name, ask in asks.items() if ask.slips is not None]
    tables, agreement = review_tables(reviews, simulated)
    found.tables.update(tables)
    found.figures.update(agreement)
    if simulated:
        found.warnings.append(SIMULATED)
    if undated := crashes["year"].null_count():
        found.warnings.append(f"{undated:,} crashes have no date and are left out.")
    for name, topic in config.topics.items():
        _count(name, topic, searches[name], reviews[name].records, len(flagged[name]), found)
        confirmed = reviews[name].records.filter("label", stratum=CANDIDATE)
        _describe(name, searches[name].scored.join(confirmed, "record_id", "semi"), flagged[name], config, found)


def _with_flag(crashes: pl.DataFrame, table: pl.DataFrame, topic: Topic, config: Config, place: str) -> pl.DataFrame:
    box = flags(table[topic.flag], place)
    hidden = box & pl.Series(np.random.default_rng([config.seed, 1]).random(len(box)) < topic.hide)
    truth = topic.simulated.truth(table, config.data.narrative, place) if topic.simulated else box
    return crashes.with_columns(flag=box & ~hidden, hidden=hidden, truth=truth)


def _count(name: str, topic: Topic, result: Search, reviews: pl.DataFrame, flagged: int, found: Estimates) -> None:
    candidates, rest = (result.scored.filter(stratum=stratum) for stratum in (CANDIDATE, BELOW))
    read, below = (reviews.filter(stratum=stratum)["label"] for stratum in (CANDIDATE, BELOW))
    in_all = missed = missed_count(len(candidates), read.count(), int(read.sum()))
    counts = {
        "candidates": len(candidates),
        "reviewed": read.count(),
        "confirmed": int(read.sum()),
        "unsure": read.null_count(),
    }
    figures = {key: Figure(count) for key, count in counts.items()} | {"missed": missed}
    figures["missed_per_flagged"], figures["missed_share"] = against_flagged(missed, flagged)
    figures["missed_if_unsure_is_no"] = missed_count(len(candidates), len(read), int(read.sum()))
    if len(below):
        figures["missed_below_cutoff"] = beyond = missed_count(len(rest), below.count(), int(below.sum()))
        figures["recall"] = recall(missed, beyond)
        figures |= {"reviewed_below_cutoff": Figure(below.count()), "confirmed_below_cutoff": Figure(int(below.sum()))}
        in_all = summed(missed, beyond)
    figures["missed_in_all"] = in_all
    figures["missed_in_all_per_flagged"], figures["missed_in_all_share"] = against_flagged(in_all, flagged)
    if topic.hide:
        hidden, recovered = int(result.scored["hidden"].sum()), int(candidates["hidden"].sum())
        figures |= {"hidden": Figure(hidden), "hidden_among_candidates": Figure(recovered)}
    found.figures.update({f"{name}.{key}": figure for key, figure in figures.items()})
    found.tables[f"{name}_candidates"] = candidates.select("record_id", "score", "evidence", "triggers")
    found.tables[f"{name}_tuning"] = result.tuning
    if result.terms is not None:
        found.tables[f"{name}_terms"] = result.terms
    if (best := result.tuning["f_score"][0]) < 0.2:
        found.warnings.append(
            f"The narratives say little about {name}: on held-out crashes the model's F-score is {best:.2f}. "
            "Most missed boxes will not be found."
        )


def _describe(name: str, missed: pl.DataFrame, flagged: pl.DataFrame, config: Config, found: Estimates) -> None:
    if not (factors := config.data.factors):
        return
    if min(len(missed), len(flagged)) < FEWEST_MISSES:
        found.warnings.append(
            f"The circumstances of {name} misses are not identified: there are {len(missed):,} confirmed misses and "
            f"{len(flagged):,} flagged crashes, and each needs {FEWEST_MISSES}."
        )
        return
    missed, flagged = (
        part.sort("record_id").select(**{key: FIELD + key for key in factors}) for part in (missed, flagged)
    )
    if not all(factor.numeric for factor in factors.values()):
        found.tables[f"{name}_profile"] = profile(missed, flagged)
    fit, found.tables[f"{name}_regression"] = regress(
        missed, flagged, references(factors), config.controls, config.seed
    )
    if fit.firth:
        found.warnings.append(FIRTH.format(f"a missed {name} box"))


def _read_persons(source: Source, linking: bool, config: Config, work: Workspace) -> pl.DataFrame:
    options, also = config.persons, config.linkage.also
    linked = [*hospital.identity_columns(options), options.role, options.alcohol, *also] if linking else []
    return work.read(
        source, options.read, columns=named(options.crash_id, options.first_name, options.surname, *linked)
    )


def _read_visits(source: Source, config: Config, work: Workspace) -> pl.DataFrame:
    options = config.visits
    identity = [options.token] if options.token else [*hospital.identity_columns(options), *config.linkage.also]
    return work.read(source, options.read, columns=named(*identity, options.date, options.setting, *options.diagnoses))


def _own_names(table: pl.DataFrame, people: pl.DataFrame | None, config: Config) -> pl.Series | None:
    """For each crash, the names in its own columns and in its people's rows."""
    names, persons = [table[name] for name in config.data.names], config.persons
    if people is not None:
        full = pl.concat_str(persons.first_name, persons.surname, separator=" ", ignore_nulls=True)
        crew = people.group_by(crash=persons.crash_id).agg(names=full.str.join(" "))
        names.append(table.select(crash=config.data.id).join(crew, "crash", "left", maintain_order="left")["names"])
    return pl.select(pl.concat_str(map(pl.lit, names), separator=" ", ignore_nulls=True)).to_series() if names else None


def _add_linkage(linked: hospital.Linked, found: Estimates) -> None:
    cells = linked.agreement
    others = {"missed_per_flagged": cells.per_flagged, "kappa": cohen_kappa(cells.table), "chapman": cells.chapman}
    figures = {key: Figure(value) for key, value in (vars(cells) | others).items()}
    figures["missed_share"] = cells.missed_share
    found.figures.update({f"linkage.{key}": figure for key, figure in figures.items()})
    found.tables["linkage"] = pl.DataFrame(list(linked.funnel.items()), ["step", "count"], orient="row")
    found.tables["linkage_misses"] = linked.drivers.filter("hospital", ~pl.col("police")).select("record_id")
    if linked.weights is not None:
        found.tables["linkage_weights"] = linked.weights


STUDY = Study("Boxes that officers did not tick", Config, conduct)
