"""How redaction and the guard do on held_out.txt: python experiments/reader/measure.py [FILE] [--errors]

Each sentence is set between two others, as written and in upper case without punctuation. An outcome survives if any
word of it is left, and a cause only if all of its words are. Two words that join clauses, such as "and", are let off.
"""

import re
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from triage.config import Leakage
from triage.leakage.control import fit_control
from triage.leakage.statements import worst_stated

BEFORE, AFTER = "Unit 1 was northbound in the left lane.", "The road was wet."
JOINING = Counter(["and", "but", "when", "after", "y"])
SEVERE = ["severe injury", "death"]


def words(text: str) -> Counter[str]:
    return Counter(re.findall(r"\w+", text.upper().lower()))


def labelled(file: Path) -> pl.DataFrame:
    rows = []
    for line in file.read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            kind = line.strip("[]")
        elif line and not line.startswith("#"):
            cause = line if kind == "cause" else " ".join(re.findall(r"\{(.*?)\}", line))
            rows.append({"kind": kind, "sentence": re.sub("[{}]", "", line), "cause": cause})
    return pl.DataFrame(rows)


def measure(table: pl.DataFrame, shouted: bool) -> pl.DataFrame:
    text = f"{BEFORE} " + table["sentence"].str.strip_suffix(".") + f". {AFTER}"
    if shouted:
        text = text.str.to_uppercase().str.replace_all(r"[^\w]+", " ")
    control = fit_control("redacted", pl.Series([""]), np.zeros(1, dtype=int), Leakage())
    left = control.apply(text)
    extra = [words(kept) - words(f"{BEFORE} {AFTER}") for kept in left]
    return table.with_columns(
        left=left,
        stated=worst_stated(text)["stated"].cast(pl.String),
        survives=pl.Series([bool(e - words(c) - JOINING) for e, c in zip(extra, table["cause"], strict=True)]),
        kept=pl.Series([not words(c) - words(k) - JOINING for k, c in zip(left, table["cause"], strict=True)]),
    )


def main(file: Path, errors: bool) -> None:
    severe, held = pl.col("kind").is_in(SEVERE), pl.col("stated").is_in(SEVERE)
    figures = {
        "Outcomes that survive": (pl.col("kind") != "cause", pl.col("survives"), True),
        "Causes that survive, alone": (pl.col("kind") == "cause", pl.col("kept"), False),
        "Causes that survive, beside an outcome": (
            (pl.col("kind") != "cause") & (pl.col("cause") != ""),
            pl.col("kept"),
            False,
        ),
        "Severe injuries and deaths held": (severe, held, False),
        "Other sentences held": (~severe, held, True),
    }
    for shouted in (False, True):
        print("In upper case without punctuation" if shouted else "As written")
        found = measure(labelled(file), shouted)
        for name, (among, test, wrong) in figures.items():
            rows = found.filter(among)
            print(f"  {name}: {len(rows.filter(test))} of {len(rows)}")
            if errors and not shouted:
                for row in rows.filter(test == wrong).to_dicts():
                    print(f"      {row['sentence']} -> {row['left'][len(BEFORE) : -len(AFTER)]} ({row['stated']})")


if __name__ == "__main__":
    files = [Path(name) for name in sys.argv[1:] if name != "--errors"]
    main(files[0] if files else Path(__file__).parent / "held_out.txt", "--errors" in sys.argv)
