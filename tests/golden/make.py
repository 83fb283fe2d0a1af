"""Makes `format-N.set.zip`: one of everything that the installed version stores, and what it gave for each.

Run it once for each format version, with the code that is released. All records are synthetic.
"""

import json
import subprocess
import sys
import tempfile
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl

from triage.studies import run_study

LEVELS = ["O", "BC", "KA"]
EXPECTED = Path("expected")
QUICK = {"tracking.enabled": False, "evaluation.resamples": 100}
POINTS = {
    "coverage": ["--coverage", "0.8"],
    "capacity": ["--capacity", "250", "--of", "1000", "--minutes", "4"],
    "cap": ["--max-missed-ka", "0.35"],
}
STUDIES = {"factors": {"method": "ml"}, "carriers": {}, "misreporting": {}, "surveillance": {}}


def triage(*arguments, settings=None):
    stated = [f"--set={key}={json.dumps(value)}" for key, value in (settings or {}).items()]
    command = [sys.executable, "-m", "triage", *map(str, arguments), *stated]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def keep_json(name, content):
    (EXPECTED / f"{name}.json").write_text(json.dumps(content, indent=2), encoding="utf-8")


def write_records(scratch):
    """The demo's records, as a run stores them: some to fit on, and some to grade."""
    triage(
        "run", "demo", "--out", scratch / "demo", settings=QUICK | {"settings": ["full"], "predictors": ["narrative"]}
    )
    records = pl.read_parquet(scratch / "demo/data.parquet").select(
        pl.col("record_id").alias("crash_id"),
        pl.col("truth").alias("severity"),
        "narrative",
        pl.col(r"^field\..*$").name.map(lambda name: name.removeprefix("field.")),
        year=2020,
    )
    records = records.with_columns(pl.col(pl.Float64).cast(pl.Int64)).sample(fraction=1, shuffle=True, seed=7)
    records.head(900).write_csv("crashes.csv")
    weight = pl.col("severity").replace_strict({"O": 4.0, "BC": 2.5, "KA": 1.0}) + pl.int_range(pl.len()) % 3 / 4
    records.head(900).with_columns(weight=weight).write_csv("weighted.csv")

    new = records.tail(200).cast(pl.String)
    new[0, "narrative"] = None
    new[1, "speed_limit"] = "fast"
    new[2, "weather"] = "Hail"
    new.write_csv("new.csv")


def make_runs(scratch):
    default = {"name": "run", "settings": ["redacted"]}
    default |= {f"models.{name}.iterations": 15 for name in ("catboost", "stacked_trees", "word_trees")}
    paper = {"name": "paper", "recipe": "paper", "data.weight": "weight", "models.catboost.iterations": 15}
    triage("run", "demo", "--data", "crashes.csv", "--out", "run", settings=QUICK | default)
    triage("run", "demo", "--data", "weighted.csv", "--out", "paper", settings=QUICK | paper)

    triage("keygen", "--out", scratch / "signing.pem")
    triage("sign", "run", "--key", scratch / "signing.pem")
    Path("signing.pem.pub").write_bytes((scratch / "signing.pem.pub").read_bytes())
    triage("export", "run", "--out", "export.zip")
    compared = json.loads(triage("compare", "run", "paper", "--out", scratch / "comparison", "--json"))
    keep_json("comparison", {key: compared[key] for key in ("runs", "paired")})


def make_evaluation():
    random = np.random.default_rng(0)
    probabilities = random.dirichlet([2, 2, 1], 600)
    truth = [random.choice(LEVELS, p=row) for row in probabilities]
    table = pl.DataFrame(probabilities.round(4), schema=[f"p_{name}" for name in LEVELS]).with_row_index("record_id")
    table.with_columns(truth=pl.Series(truth)).write_csv("probabilities.csv")
    triage("evaluate", "probabilities.csv", "--out", "evaluation", settings=QUICK | {"data.synthetic": True})


def make_points_and_scores(scratch):
    # A weighted run cannot promise a cap, and an evaluation has no model to score with.
    objectives = {"run": POINTS, "paper": ["coverage"], "evaluation": ["cap"]}
    for run, names in objectives.items():
        for name in names:
            triage("choose", run, *POINTS[name], "--out", f"{run}.point-{name}.json")
    for run in ("run", "paper"):
        options = {"default": []} | {name: ["--point", f"{run}.point-{name}.json"] for name in objectives[run]}
        for name, option in options.items():
            out = scratch / f"{run}.scores-{name}.csv"
            triage("score", run, "new.csv", *option, "--out", out)
            (EXPECTED / out.name).write_bytes(out.read_bytes())


def answer(scratch, target, reviewer, grades, *options):
    sheet = scratch / "sheet.csv"
    pl.DataFrame({"record_id": list(grades), "grade": list(grades.values()), "note": "Seen."}).write_csv(sheet)
    triage("review", "import", target, sheet, "--reviewer", reviewer, *options)


def make_reviewed_batch(scratch):
    """A queue with a record in every state, and an answer that was undone."""
    triage("score", "run", "new.csv", "--out", "batch.csv")
    triage("review", "export", "batch.csv", "--out", scratch / "queued.csv", "--twice", "0.3", "--sample", "20")
    queued = pl.read_csv(scratch / "queued.csv")["record_id"].to_list()
    truth = dict(pl.read_csv("new.csv", columns=["crash_id", "severity"]).iter_rows())
    wrong = {record: "KA" if grade == "BC" else "BC" for record, grade in truth.items()}
    undone, unclear, disputed, adjudicated, *others = queued[:-10]

    first = {record: truth[record] for record in [disputed, adjudicated, *others]}
    answer(scratch, "batch.csv", "first", first | {undone: wrong[undone], unclear: "cannot tell"})
    answer(scratch, "batch.csv", "first", {undone: truth[undone]}, "--replace")
    second = {record: truth[record] for record in others[:20]}
    answer(scratch, "batch.csv", "second", second | {record: wrong[record] for record in (disputed, adjudicated)})
    answer(scratch, "batch.csv", "third", {adjudicated: truth[adjudicated]}, "--adjudicate")
    tables = ["--out", EXPECTED / "final.csv", "--answers", EXPECTED / "answers.csv"]
    keep_json("review", json.loads(triage("review", "results", "batch.csv", *tables, "--json")))

    # The first of each pair is relative. The second would name this machine's folders.
    places = Path("batch.csv.audit.places.json")
    relative = {what: paths[:1] for what, paths in json.loads(places.read_text(encoding="utf-8")).items()}
    places.write_text(json.dumps(relative), encoding="utf-8")


def make_cohort(scratch):
    pl.read_csv("new.csv", infer_schema=False).tail(12).write_csv(scratch / "searched.csv")
    triage("cohort", scratch / "searched.csv", "--terms", "dementia", "--out", "hits.csv")
    refused, *confirmed = pl.read_csv("hits.csv")["crash_id"]
    answer(scratch, "hits.csv", "first", {refused: "no"} | dict.fromkeys(confirmed, "yes"))
    triage("confirmed", "hits.csv", "--out", scratch / "confirmed.csv")
    (EXPECTED / "confirmed.csv").write_bytes((scratch / "confirmed.csv").read_bytes())


def make_studies():
    for name, overrides in STUDIES.items():
        run_study(name, out=name, overrides={"tracking.enabled": False} | overrides)


def pack(folder):
    version = json.loads((folder / "run/manifest.json").read_text(encoding="utf-8"))["format_version"]
    out = Path(__file__).with_name(f"format-{version}.set.zip")
    files = [file for file in sorted(folder.rglob("*")) if file.is_file()]
    for file in files:
        for place in (folder.parent, Path(__file__).parents[2], Path(sys.prefix)):
            if str(place).encode() in file.read_bytes():
                sys.exit(f"{file.relative_to(folder)} names {place}, which is a folder of this machine.")
    with zipfile.ZipFile(out, "x", zipfile.ZIP_DEFLATED) as archive:  # "x" never replaces a released set.
        for file in files:
            archive.write(file, file.relative_to(folder))
    return out


def main():
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary).resolve()
        (scratch / "set" / EXPECTED).mkdir(parents=True)
        with chdir(scratch / "set"):
            write_records(scratch)
            make_runs(scratch)
            make_evaluation()
            make_points_and_scores(scratch)
            make_reviewed_batch(scratch)
            make_cohort(scratch)
            make_studies()
        print(pack(scratch / "set"))


if __name__ == "__main__":
    main()
