"""What the guards and the drift checks do on real data: lost_input.py DATA_DIR

The first table spoils one column of a later year of CISS. The second counts warnings on months that did not change.
"""

import logging
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import triage
from triage.errors import InputError
from triage.scoring.drift import Tally, expected_coverage, measure_drift
from triage.scoring.file_check import FIRST_RECORDS, check_file

QUICK = {"tracking.enabled": False, "evaluation.resamples": 100, "settings": ["redacted"]}
MONTH_SIZES, MONTHS = (30, 100, 300, 1_000, 3_000, 10_000), 100
GUARDED = pl.col("reason").str.starts_with("lost input").fill_null(False)
STATED = pl.col("reason").str.starts_with("stated outcome").fill_null(False).alias("stated")
SPOILT = {
    "Nothing": pl.col("oldest_age"),
    "Ages blank": pl.lit(None, pl.Int64).alias("oldest_age"),
    "Ages 999": pl.lit(999).alias("oldest_age"),
    "SEE ATTACHED": pl.lit("SEE ATTACHED").alias("narrative"),
    "Narratives cut at 100 characters": pl.col("narrative").str.head(100),
    "Narratives cut at 255 characters": pl.col("narrative").str.head(255),
    "Final full stops removed": pl.col("narrative").str.strip_chars_end(". "),
    "Two-digit years": pl.col("model_year") % 100,
    "km/h": (pl.col("speed_limit_mph") * 1.609).round(),
}
SOUTH_AUSTRALIA = {
    "id": "REPORT_ID",
    "target": "CSEF Severity",
    "severity_map": {"1: PDO": "O", "2: MI": "B", "3: SI": "A", "4: Fatal": "K"},
    "categorical": [
        *("Stats Area", "LGA Name", "Suburb", "Month", "Day", "Position Type", "Horizontal Align", "Vertical Align"),
        *("Other Feat", "Road Surface", "Moisture Cond", "Weather Cond", "DayNight", "Crash Type", "Entity Code"),
        *("Traffic Ctrls", "DUI Involved", "Drugs Involved"),
    ],
    "numeric": ["Total Units", "Area Speed", "ACCLOC_X", "ACCLOC_Y"],
    "others": "ignore",
}


def spoilt_year(run: triage.Run, year: pl.DataFrame) -> pl.DataFrame:
    point = run.choose(max_missed_ka=0.15)
    severe = year["severity"].is_in(["K", "A"])
    rows = []
    for name, change in SPOILT.items():
        file, lost = year.with_columns(change), []
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            try:
                scored = run.score(file, point=point)
            except InputError:
                lost = [change.meta.output_name()]
                scored = run.score(file, point=point, lost=lost)
        guarded = scored.select(GUARDED).to_series()
        missed = (scored["decision"] != "KA").fill_null(False) & ~scored["deferred"]
        rows.append(
            {
                "spoilt": name,
                "file check": "refused, then --lost" if lost else "warned" if warned else "passed",
                "missed KA unguarded": (missed | guarded & (scored["decision"] != "KA")).filter(severe).mean(),
                "missed KA": missed.filter(severe).mean(),
                "deferred unguarded": (scored["deferred"] & ~guarded).mean(),
                "deferred": scored["deferred"].mean(),
            }
        )
    return pl.DataFrame(rows)


def false_alarms(run: triage.Run, new: pl.DataFrame, weight: str | None = None) -> dict[str, float]:
    """The share of months with any warning or refusal, when each is drawn from records that the run did not see."""
    scorer, random = run.scorer(run.point()), np.random.default_rng(0)
    records = pl.concat(scorer.records(new))
    scored, expected = scorer.score(records), expected_coverage(run.forecast(run.key).graded("validation"), run.point())
    flags = scored.select("deferred", GUARDED, STATED)
    chances = (new[weight] / new[weight].sum()).to_numpy() if weight else None

    def warns(size: int) -> bool:
        drawn, tally = random.choice(len(records), size, p=chances), Tally(scorer.inputs)
        tally.add(records[drawn])
        try:
            early = check_file(records[drawn[:FIRST_RECORDS]], scorer.inputs)
        except InputError:
            return True
        return bool(early or measure_drift(tally, size, *flags[drawn].sum().row(0), expected).warnings)

    return {str(size): float(np.mean([warns(size) for _ in range(MONTHS)])) for size in MONTH_SIZES}


def halves(table: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    shuffled = table.sample(fraction=1, shuffle=True, seed=0)
    return shuffled[: len(table) // 2], shuffled[len(table) // 2 :]


def main(data: Path, scratch: Path) -> None:
    ciss = pl.read_csv(data / "ciss_2017_2021.csv", infer_schema_length=None)
    run = triage.run("ciss", data=ciss.filter(pl.col("year") <= 2020), out=scratch / "earlier", overrides=QUICK)
    print(spoilt_year(run, ciss.filter(year=2021)))

    old, new = halves(ciss)
    plain = triage.run("ciss", data=old, out=scratch / "plain", overrides=QUICK)
    weighted = triage.run(
        "ciss", data=old, out=scratch / "weighted", overrides=QUICK | {"data.weight": "sampling_weight"}
    )
    alarms = {
        "CISS": false_alarms(plain, new),
        "CISS weighted, drawn as rows": false_alarms(weighted, new),
        "CISS weighted, drawn by weight": false_alarms(weighted, new, "sampling_weight"),
    }
    old, new = halves(pl.read_csv(data / "agencies/south_australia/crash.csv.gz", infer_schema=False))
    run = triage.run({"data": SOUTH_AUSTRALIA}, data=old, out=scratch / "south_australia", overrides=QUICK)
    alarms["South Australia"] = false_alarms(run, new)
    print(pl.DataFrame([{"months of": name} | shares for name, shares in alarms.items()]))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, pl.Config(float_precision=3, tbl_width_chars=160, fmt_str_lengths=40):
        main(Path(sys.argv[1]), Path(folder))
