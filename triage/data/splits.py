"""Deals records into train, guarantee, validation and test parts."""

import numpy as np
import polars as pl

from triage.config import Split
from triage.config.plan import RecordPlan
from triage.data.names import named_outcome
from triage.data.records import ADDED, FIELD
from triage.data.same_crash import amended_reports, first_row_with, merged, similar_fields, similar_narratives
from triage.data.survey import survey_units
from triage.data.values import as_category, parse_times
from triage.errors import InputError
from triage.severity.grading import level_indices

PARTS = ("train", "guarantee", "validation", "test")
HELD_OUT = ("validation", "guarantee", "test")
LATER_COPY = "set aside: repeats an earlier part's narrative"
LATER_RECORD = "set aside: of a crash in an earlier part"
LATER_YEAR = "set aside: later than the test year"
_PART_SPELLINGS = {"training": "train", "val": "validation", "valid": "validation", "dev": "validation"} | {
    "testing": "test",
    **{part: part for part in PARTS},
}
_PLACEHOLDER = (
    r"^(n a|na|none|null|nil|unknown|unk|pending|tbd|blank|x+|redacted( confidential business information)?"
    r"|(no|see) (\w+ ){0,2}(narrative|data|description|text|report|attach\w+|diagram|supplement\w*)( \w+){0,2}"
    r"|(narrative )?(not (available|applicable|provided|reported)|unavailable|missing|withheld))?$"
)
_LONGEST_PLACEHOLDER = 100
# Text that fills this much of a table is a form's boilerplate, whatever it says.
BOILERPLATE_SHARE, BOILERPLATE_RECORDS = 0.1, 20


def split_records(records: pl.DataFrame, plan: RecordPlan) -> pl.DataFrame:
    """`split`, `record_id`, `part` and `unit` for every repeat. Records of one unit are resampled together."""
    if ADDED in records.columns:
        return _with_added(records, plan)
    options, truth = plan.split, level_indices(records["truth"], plan.scale)
    crashes, copies, alike = _same_crash(records, plan)
    units = crashes
    if options.by == "group":
        units = merged(crashes, first_row_with(records.select(as_category(pl.col("split_key"))).to_series()))
    splits = []
    for repeat in range(options.repeats):
        random = np.random.default_rng(plan.seed + repeat)
        if options.by == "column":
            part = _supplied(records, truth, alike, options, random)
        elif options.by == "time":
            times = parse_times(records["split_key"], f'Column "{options.column}"', plan.data.read.date_format)
            if options.years:
                part = _by_year(times.dt.year().to_numpy(), repeat, truth, alike, options, random)
            else:
                part = _cut(times.rank("dense").to_numpy(), _shares(options))
        elif options.folds:
            bound = units if options.by == "group" else alike
            fold = deal(truth, bound, np.ones(options.folds), np.random.default_rng(plan.seed))
            part = _around_test(fold == repeat, np.full(len(truth), True), truth, bound, options, random)
        else:
            part = deal(truth, units if options.by == "group" else alike, _shares(options), random)
        names = pl.Series("part", [*PARTS, LATER_YEAR]).gather(part)
        names = names.set(pl.Series(_later_copies(part, copies)), LATER_COPY)
        names = names.set(pl.Series(_later_copies(part, crashes)), LATER_RECORD)
        _require_parts(names, records["truth"], options)
        splits.append(
            records.select(
                pl.lit(repeat).alias("split"), "record_id", names, pl.Series("unit", survey_units(records, units))
            )
        )
    return pl.concat(splits)


def _same_crash(records: pl.DataFrame, plan: RecordPlan) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Three groupings, each wider than the last: by the crash's id, by its narrative too, and by its fields too.

    Like fields are the weakest evidence, so they bind records in a random split and never set one aside.
    """
    crashes = np.arange(len(records))
    if not plan.exact_copies_only:
        crashes = amended_reports(records["record_id"])
    if plan.split.crash:
        crashes = merged(crashes, first_row_with(records.select(as_category(pl.col("crash"))).to_series()))
    if not plan.split.separate_narratives:
        return crashes, crashes, crashes
    texts = records["split_text" if plan.split_texts else "narrative"]
    if plan.exact_copies_only:
        return crashes, (copies := narrative_copies(texts)), copies
    copies = merged(crashes, narrative_copies(texts), similar_narratives(texts))
    fields = [FIELD + name for name in plan.data.fields if name not in plan.summaries and not named_outcome(name)]
    return crashes, copies, merged(copies, similar_fields(records.select(fields))) if fields else copies


def _with_added(records: pl.DataFrame, plan: RecordPlan) -> pl.DataFrame:
    """The other records are dealt exactly as they were before any was added."""
    own = split_records(records.filter(pl.col(ADDED).is_null()).drop(ADDED), plan)
    added = records.select("record_id", ADDED, part=pl.lit("train"), unit=pl.int_range(pl.len())).drop_nulls()
    repeats = own.select("split").unique(maintain_order=True)
    return pl.concat([own, repeats.join(added, how="cross", maintain_order="left_right").select(own.columns)])


def parts_of(records: pl.DataFrame, splits: pl.DataFrame, split: int) -> dict[str, pl.DataFrame]:
    # Only the ids are joined, which spares a copy of a wide table.
    dealt = records.select("record_id").join(splits.filter(split=split), "record_id", "left", maintain_order="left")
    joined = records.hstack(dealt.drop("record_id"))
    return {part: joined.filter(part=part) for part in ("train", *HELD_OUT)}


def deal(truth: np.ndarray, unit: np.ndarray, shares: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each record's index in PARTS, at random within each class. A `unit` is a row number, and stays whole."""
    return _cut(_stratified_order(truth, unit, random), shares / shares.sum())


def stated_parts(stated: pl.Series, place: str) -> np.ndarray:
    """Each record's index in PARTS, as the user spelt it."""
    named = stated.fill_null("").str.to_lowercase().replace_strict(_PART_SPELLINGS, default=None)
    if named.has_nulls():
        raise InputError(f'{place} holds "{stated.filter(named.is_null())[0] or ""}". Use {", ".join(PARTS)}.')
    return named.cast(pl.Enum(PARTS)).to_physical().to_numpy().astype(np.int64)


def narrative_copies(narratives: pl.Series) -> np.ndarray:
    """For each record, the first row with the same narrative. Blanks and placeholders match nothing."""
    text = pl.col("text")
    plain = narratives.to_frame("text").select(_plain(text)).to_series()
    common = pl.len().over(text) > max(BOILERPLATE_RECORDS, BOILERPLATE_SHARE * len(narratives))
    meaningful = plain.to_frame("text").select(pl.when(~text.str.contains(_PLACEHOLDER) & ~common).then(text))
    return first_row_with(meaningful.to_series())


def is_placeholder(narrative: pl.Expr) -> pl.Expr:
    """Whether a narrative is blank or only stands for one, as "SEE ATTACHED" does."""
    # Tidying is slow, so a long narrative is first swapped for a word that is no placeholder.
    brief = pl.when(narrative.str.len_bytes() <= _LONGEST_PLACEHOLDER).then(narrative).otherwise(pl.lit("long"))
    return _plain(brief).str.contains(_PLACEHOLDER)


def _plain(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase().str.replace_all(r"[^\w ]", " ").str.replace_all(" {2,}", " ").str.strip_chars()


def shared_narratives(records: pl.DataFrame, part: pl.Series) -> int:
    """How many test records repeat the narrative of a record in another part."""
    copies, tested = narrative_copies(records["narrative"]), (part == "test").to_numpy()
    return int(np.isin(copies[tested], copies[part.is_in(PARTS[:-1]).to_numpy()]).sum())


def _shares(options: Split) -> np.ndarray:
    held_out = [options.guarantee, options.validation, options.test]
    return np.array([1 - sum(held_out), *held_out])


def _stratified_order(truth: np.ndarray, unit: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A random position for each unit, such that any stretch of positions has the class mix of the whole."""
    luck = random.random(len(truth))
    units = pl.DataFrame({"unit": unit, "truth": truth}).group_by("unit").agg(pl.col("truth").max(), size=pl.len())
    units = units.with_columns(luck=luck[units["unit"].to_numpy()]).sort("luck")
    size = pl.col("size")
    units = units.with_columns(position=((size.cum_sum() - size / 2) / size.sum()).over("truth"))
    rank = np.empty(len(truth), dtype=np.int64)
    rank[units.sort("position", "luck")["unit"].to_numpy()] = np.arange(len(units))
    return rank[unit]


def _cut(order: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each record's part, cutting the order as near to the shares as ties allow and leaving no part empty."""
    _, step, sizes = np.unique(order, return_inverse=True, return_counts=True)
    wanted = np.flatnonzero(shares)
    # Rounding down gives the published 3,346, 717 and 718 of 4,781.
    targets = np.floor(np.cumsum(shares[wanted])[:-1] * len(order) + 1e-9)
    ends = np.searchsorted(np.cumsum(sizes) - sizes / 2, targets)
    for index in range(len(ends)):
        ends[index] = min(max(ends[index], ends[index - 1] + 1 if index else 1), len(sizes) - len(ends) + index)
    return wanted[np.searchsorted(ends, step, side="right")]


def _supplied(
    records: pl.DataFrame, truth: np.ndarray, alike: np.ndarray, options: Split, random: np.random.Generator
) -> np.ndarray:
    """The user's parts. Those that they leave out, other than test, are drawn from their training rows."""
    part = stated_parts(records["split_key"], f'Column "{options.column}"')
    shares = np.where(np.isin(np.arange(len(PARTS)), part), 0, _shares(options)) * [0, 1, 1, 0]
    if shares.any() and (train := part == 0).any():
        shares[0] = max(train.mean() - shares.sum(), shares.sum())
        part[train] = deal(truth[train], first_row_with(pl.Series(alike[train])), shares, random)
    return part


def _by_year(
    year: np.ndarray, back: int, truth: np.ndarray, alike: np.ndarray, options: Split, random: np.random.Generator
) -> np.ndarray:
    """Tests on the year that is `back` before the last, so the split that scores is the newest."""
    if len(years := np.unique(year)) <= options.repeats:
        raise InputError(
            f'Column "{options.column}" spans {len(years)} years, and split.years={options.years} needs one more than '
            "it tests, to train on. Test on fewer years, or leave split.years out."
        )
    tested = years[-1 - back]
    return _around_test(year == tested, year <= tested, truth, alike, options, random)


def _around_test(
    is_test: np.ndarray,
    is_used: np.ndarray,
    truth: np.ndarray,
    unit: np.ndarray,
    options: Split,
    random: np.random.Generator,
) -> np.ndarray:
    """Deals the used records that are not tested into the other parts. One that is not used is past every part."""
    part, rest = np.where(is_test, PARTS.index("test"), len(PARTS)), is_used & ~is_test
    if rest.any():
        part[rest] = deal(truth[rest], first_row_with(pl.Series(unit[rest])), _shares(options)[:-1], random)
    return part


def _later_copies(part: np.ndarray, copies: np.ndarray) -> np.ndarray:
    earliest = np.full(len(part), len(PARTS))
    np.minimum.at(earliest, copies, part)
    return part > earliest[copies]


def _require_parts(part: pl.Series, truth: pl.Series, options: Split) -> None:
    for name in ("train", "validation", "test"):
        if not (part == name).any():
            needs = "more records" if options.by == "stratified" else f'more distinct values in "{options.column}"'
            raise InputError(
                f"The split of {len(part):,} usable records leaves the {name} part empty. It needs {needs}."
            )
    if (seen := truth.filter(part == "train").unique()).len() < 2:
        raise InputError(f"Every training record is {seen[0]}. A model needs at least two severities to learn from.")
