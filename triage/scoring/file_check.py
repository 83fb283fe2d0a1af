"""Looks at a file's first records, before any is scored, for a column that is lost or has changed its unit."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import polars as pl

from triage.errors import InputError, suggestion
from triage.scoring.drift import FEWEST_FAULTS, FEWEST_RECORDS, Tally, least_difference, readable
from triage.scoring.profile import LOSSES, NARRATIVE, Fault, InputProfile

FIRST_RECORDS = 5_000
MOSTLY, CAUGHT = 0.5, 0.9
LEAST_RISE = 0.1
UNIT_RATIO, UNIT_VALUES = 1.3, 4


class UnlikeColumns(InputError):
    """The file check stopped. Someone must say of each of these columns that it is lost, or right."""

    def __init__(self, findings: str, columns: list[str]) -> None:
        self.findings, self.columns = findings, columns
        super().__init__(
            f"{findings} Nothing was graded. Correct the file, or name each such column: "
            f'--lost "{columns[0]}" defers the records whose decision hangs on it, and --accept "{columns[0]}" says '
            "that its values are right. In Python, these are lost=[...] and accept=[...]."
        )

    def __reduce__(self) -> tuple[type, tuple[str, list[str]]]:
        """Spark sends an error from one process to another."""
        return type(self), (self.findings, self.columns)


def first_records(batches: Iterable[pl.DataFrame]) -> tuple[pl.DataFrame, Iterator[pl.DataFrame]]:
    """The start of a stream, however it is cut up, and the whole stream again."""
    rest, taken = iter(batches), []
    for batch in rest:
        taken.append(batch)
        if sum(map(len, taken)) >= FIRST_RECORDS:
            break
    return pl.concat(taken).head(FIRST_RECORDS), chain(taken, rest)


def check_file(
    first: pl.DataFrame, inputs: Sequence[InputProfile], lost: Collection[str] = (), accept: Collection[str] = ()
) -> list[str]:
    """Warnings about the columns of a file. It is refused if it has lost one in a way that no one record shows.

    The user has already spoken for the columns in `lost` and `accept`.
    """
    names = [profile.name for profile in inputs]
    for name in [*lost, *accept]:
        if name not in names:
            raise InputError(f'--lost, --accept: the model reads no column "{name}". {suggestion(name, names)}')
    first = readable(first)
    if len(first) < FEWEST_FAULTS:
        return []
    tally = Tally([profile for profile in inputs if profile.name not in [*lost, *accept]])
    tally.add(first)
    warnings = {excess.profile.source: str(excess) for excess in tally.excesses()}
    refusals = {}
    for profile in tally.inputs if len(first) >= FEWEST_RECORDS else []:
        counts = tally.faults[profile.name]
        caught = sum(counts[fault] for fault in profile.rare_losses)
        if finding := _changed_unit(profile, first, tally):
            spoilt = len(first) - counts[Fault.BLANK]
        elif finding := _lost_column(profile, tally):
            spoilt = sum(counts[fault] for fault in LOSSES)
        elif finding := _one_length(profile, first, tally):
            spoilt = _commonest_length(first[NARRATIVE])[1]
        else:
            continue
        if caught >= CAUGHT * spoilt:
            warnings[profile.source] = f"{finding} Records whose decision hangs on it are deferred."
        else:
            refusals[profile.source] = finding
    if refusals:
        raise UnlikeColumns(" ".join(refusals.values()), list(refusals))
    return list(warnings.values())


def _lost_column(profile: InputProfile, tally: Tally) -> str | None:
    counts = tally.faults[profile.name]
    # A field that often met new categories, such as a street's name, loses nothing by meeting more.
    losses = [fault for fault in profile.shares if fault in LOSSES]
    losses = [fault for fault in losses if fault != Fault.UNSEEN or fault in profile.rare_losses]
    share = sum(counts[fault] for fault in losses) / tally.records
    # A column that was often empty in training counts as lost once most of the rest has gone too.
    usual = _usual_share(profile, losses)
    if share < MOSTLY + usual / 2 or _rise(profile, losses, tally) <= LEAST_RISE:
        return None
    fault = max(losses, key=lambda fault: counts[fault])
    return (
        f'"{profile.source}" is {fault} in {counts[fault] / tally.records:.0%} of the first {tally.records:,} '
        f"records, against {profile.shares[fault].of_rows:.1%} in training."
    )


def _changed_unit(profile: InputProfile, first: pl.DataFrame, tally: Tally) -> str | None:
    """The median has moved by a factor, to numbers that training rarely held. A subset of ordinary ones passes."""
    if not profile.numeric or profile.quantiles is None:
        return None
    numbers = first[profile.column].drop_nulls().to_numpy()
    # One month's file has one month in it, whatever the unit.
    if len(np.unique(numbers)) < UNIT_VALUES or _rise(profile, [Fault.FAR_OUT, Fault.UNUSUAL], tally) <= LEAST_RISE:
        return None
    least, usual, greatest = profile.quantiles
    median = np.median(numbers)
    if max(abs(median), abs(usual)) <= UNIT_RATIO * min(abs(median), abs(usual)):
        return None
    return (
        f'"{profile.name}" seems to have changed its unit or coding: the first {tally.records:,} records run from '
        f"{numbers.min():g} to {numbers.max():g} with a median of {median:g}, against {least:g} to {greatest:g} and "
        f"{usual:g} in training."
    )


def _one_length(profile: InputProfile, first: pl.DataFrame, tally: Tally) -> str | None:
    """Narratives that were cut at a limit, or replaced by a notice, are of one length whatever they say."""
    if profile.kind != "narrative" or profile.typical.is_empty():
        return None
    narratives = first.select(other.column for other in tally.inputs).unique()[NARRATIVE]  # Copies prove nothing.
    length, count = _commonest_length(narratives)
    usual = _commonest_length(profile.typical)[1] / len(profile.typical)
    if (
        count < FEWEST_RECORDS
        or least_difference(count / len(narratives), len(narratives), usual, len(profile.typical)) <= 0
    ):
        return None
    return (
        f'"{profile.name}" seems to have been cut or replaced: it is {length:,} characters long in '
        f"{count / len(narratives):.0%} of the first {tally.records:,} records."
    )


def _commonest_length(narratives: pl.Series) -> tuple[int, int]:
    """The length that most of the written narratives have, and how many have it."""
    counts = np.bincount(narratives.filter(narratives != "").str.len_chars().to_numpy(), minlength=1)
    return int(counts.argmax()), int(counts.max())


def _usual_share(profile: InputProfile, faults: list[Fault]) -> float:
    return min(sum(profile.shares[fault].most for fault in faults), 1)


def _rise(profile: InputProfile, faults: list[Fault], tally: Tally) -> float:
    """How much commoner these faults are than in training, at the least."""
    share = sum(tally.faults[profile.name][fault] for fault in faults) / tally.records
    trained_on = profile.shares[Fault.BLANK].effective_records
    return least_difference(share, tally.records, _usual_share(profile, faults), trained_on)
