"""Stage A: one pass over the narratives, which keeps the text of hits and of a random sample of the rest."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from triage.data.reader import Source
from triage.data.records import FIELD
from triage.data.terms import TermList
from triage.data.values import parse_numbers
from triage.errors import InputError
from triage.severity import DEFAULT_SCALE
from triage.severity.grading import grade
from triage.studies.deidentification import redact
from triage.studies.inputs import crash_ids, named, times
from triage.studies.protocol import Workspace
from triage.studies.surveillance.config import Attribute, Config, Detail

STATUSES = pl.Enum(["no year", "empty", "too short", "non-hit", "hit"])
BACKGROUND = 5_000
DETAIL = "detail."


@dataclass(frozen=True)
class ScreenedCrashes:
    """The last three are in random order, with a redacted `narrative`, and `p` and `truth` where columns give them."""

    crashes: pl.DataFrame
    """`record_id`, `year`, `status`, and any `county`, `severity` and factors."""
    hits: pl.DataFrame
    audited: pl.DataFrame
    background: pl.DataFrame
    """Other non-hits, to teach a classifier what an ordinary narrative says."""


def screen(source: Source, config: Config, work: Workspace) -> ScreenedCrashes:
    data, terms, place, simulated = config.data, config.attribute.screen, work.place, config.review.simulated
    every = named(data.id, data.year, data.county, data.severity, *(factor.column for factor in data.factors.values()))
    given = [detail.column for detail in config.attribute.details.values()]
    truth = simulated.column if simulated else None
    columns = named(*every, data.narrative, config.classifier.column, truth, *given, *data.names)
    text, random = pl.col(data.narrative), np.random.default_rng(config.seed)
    status = (
        pl.when(terms.contains(text))
        .then(pl.lit("hit"))
        .when(text.is_null())
        .then(pl.lit("empty"))
        .when(text.str.len_chars() < config.shortest)
        .then(pl.lit("too short"))
        .otherwise(pl.lit("non-hit"))
    )
    wanted, seen = config.audit.sample + BACKGROUND, 0
    parts, hits, sample = [], [], list[pl.DataFrame]()
    for batch in work.batches(source, columns=columns):
        rows = pl.int_range(seen, seen + len(batch))
        batch = batch.with_columns(_status=status.cast(STATUSES), _row=rows, _lot=random.random(len(batch)))
        seen += len(batch)
        parts.append(batch.select(*every, "_status"))
        hits.append(_detached(batch.filter(_status="hit")))
        sample.append(batch.filter(_status="non-hit"))
        if sum(map(len, sample)) > 1.5 * wanted:
            sample = [_detached(pl.concat(sample).bottom_k(wanted, by="_lot"))]
    crashes = _crashes(pl.concat(parts), config, place)

    def prepared(batches: list[pl.DataFrame], most: int) -> pl.DataFrame:
        table = pl.concat(batches).sort("_lot").head(most)
        return _prepare(table.filter(crashes["year"].gather(table["_row"]).is_not_null()), crashes, config, place)

    found, others = prepared(hits, seen), prepared(sample, wanted)
    if found.is_empty():
        raise InputError(f"{place}: no dated narrative holds a search term. Check attribute.terms; a prefix ends in *.")
    spare = 0 if config.classifier.column else min(BACKGROUND, len(others) // 4)
    return ScreenedCrashes(crashes, found, others.slice(spare, config.audit.sample), others.head(spare))


def sentences_with(terms: TermList, text: pl.Expr) -> pl.Expr:
    return text.str.extract_all(r"[^.!?]+").list.filter(terms.contains(pl.element())).list.join(".")


def _detached(rows: pl.DataFrame) -> pl.DataFrame:
    """A filtered text column still holds its whole batch's bytes; a copy lets them go."""
    return rows.with_columns(pl.col(pl.String) + "")


def _crashes(table: pl.DataFrame, config: Config, place: str) -> pl.DataFrame:
    data = config.data
    columns = {
        "record_id": crash_ids(table[data.id], place),
        "year": times(table[data.year], place, data.read).dt.year(),
        "status": table["_status"],
    }
    if data.county:
        columns["county"] = table[data.county].str.to_uppercase()
    if data.severity:
        column_place = f'{place}, column "{data.severity}"'
        columns["severity"] = grade(table[data.severity], DEFAULT_SCALE, column_place, data.severity_map)
    columns |= {FIELD + name: factor.levels(table, place, data.read) for name, factor in data.factors.items()}
    status = pl.when(pl.col("year").is_null()).then(pl.lit("no year", STATUSES)).otherwise("status")
    return pl.DataFrame(columns).with_columns(status=status)


def _prepare(table: pl.DataFrame, crashes: pl.DataFrame, config: Config, place: str) -> pl.DataFrame:
    data = config.data
    names = (
        table.select(pl.concat_str(data.names, separator=" ", ignore_nulls=True)).to_series() if data.names else None
    )
    columns = {"narrative": redact(table[data.narrative], names, config.roster)}
    if simulated := config.review.simulated:
        columns["truth"] = simulated.truth(table, data.narrative, place)
    if name := config.classifier.column:
        # Parsed at their own rows, so that a message names the right one.
        column = (
            pl.Series(name, dtype=pl.String).extend_constant(None, len(crashes)).scatter(table["_row"], table[name])
        )
        columns["p"] = p = parse_numbers(column, f'{place}, column "{name}"', data.read.decimal).gather(table["_row"])
        if wrong := (~p.is_between(0, 1)).fill_null(True).sum():
            raise InputError(
                f'{place}, column "{name}": {wrong:,} narratives have no probability from 0 to 1. Score every one.'
            )
    if (table["_status"] == "hit").any():
        columns["terms"] = _matched_terms(table[data.narrative], config.attribute.screen)
        for name, detail in config.attribute.details.items():
            columns[DETAIL + name] = _answers(table, data.narrative, detail, config.attribute)
    return crashes.select("record_id", "year")[table["_row"]].with_columns(**columns)


def _matched_terms(narratives: pl.Series, terms: TermList) -> pl.Series:
    each = (pl.when(TermList((one,), terms.exclusions).contains(pl.first())).then(pl.lit(one)) for one in terms.terms)
    return narratives.to_frame().select(pl.concat_list(each).list.drop_nulls()).to_series()


def _answers(table: pl.DataFrame, narrative: str, detail: Detail, attribute: Attribute) -> pl.Series:
    if detail.column:
        return table[detail.column].str.to_lowercase().fill_null("unstated")
    text = pl.col(narrative)
    if detail.within == "sentence":
        text = sentences_with(attribute.screen, text)
    lists = {name: TermList.parse(terms, f"Config, the answer {name}") for name, terms in detail.answers.items()}
    answers = (pl.when(terms.contains(pl.first())).then(pl.lit(name)) for name, terms in lists.items())
    return table.select(text).select(pl.coalesce(*answers, pl.lit("unstated"))).to_series()
