"""Times crss_paper.py beside the same study written by hand, or a default run with and without importance.

Usage: python experiments/research_speed.py study [CRASHES [TRIALS]]    (0 crashes means all of CRSS)
       python experiments/research_speed.py default
"""

import sys
import tempfile
from pathlib import Path

import polars as pl
from timing import TRIAGE, data_file, timed

HERE = Path(__file__).resolve().parent


def study(scratch: Path, crashes: int = 3000, trials: int = 4) -> None:
    accident, person = (
        pl.read_csv(data_file(f"agencies/crss/{name}.csv.gz"), infer_schema=False) for name in ("accident", "person")
    )
    accident = accident.sample(crashes, seed=1) if crashes else accident
    (tables := scratch / "crss").mkdir()
    accident.write_csv(tables / "accident.csv")
    person.join(accident, on="CASENUM", how="semi").write_csv(tables / "person.csv")
    ours = timed(sys.executable, HERE / "crss_paper.py", tables, scratch / "out", trials).seconds
    theirs = timed(sys.executable, "-W", "ignore", HERE / "crss_paper_by_hand.py", tables, trials).seconds
    print(
        f"{len(accident):,} crashes, {trials} trials: {ours:.1f} s, by hand {theirs:.1f} s, {ours / theirs:.2f} times"
    )


def default(scratch: Path) -> None:
    command = (*TRIAGE, "run", "ciss", "--data", data_file("ciss_2017_2021.csv"), "--set", "tracking.enabled=false")
    without = timed(*command, "--set", "importance.records=0", "--out", scratch / "without").seconds
    whole = timed(*command, "--out", scratch / "whole").seconds
    print(f"A default run: {whole:.1f} s, without importance {without:.1f} s, {whole / without - 1:+.1%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        {"study": study, "default": default}[sys.argv[1]](Path(folder), *map(int, sys.argv[2:]))
