"""Plants each kind of leak, under a bland name, among strong honest causes. `pytest -s` prints the shares."""

from collections import Counter
from itertools import product

import numpy as np
import polars as pl
import pytest

from triage.leakage.last_check import check_fields
from triage.leakage.screen import Origin, screen_columns

SIZES, KA_SHARES = (500, 2_000, 10_000, 100_000), (0.02, 0.1, 0.3)


def crashes(rng, rows, ka_share):
    """Honest columns as strong as in police tables: nearly everyone on foot is hurt, and most ejections are severe."""
    truth = rng.choice(3, rows, p=[(1 - ka_share) * 0.6, (1 - ka_share) * 0.4, ka_share])

    def flag(*shares):
        return rng.random(rows) < np.array(shares)[truth]

    on_foot = flag(0.002, 0.15, 0.17)
    vehicles = np.where(on_foot, 1, rng.choice([1, 2, 3], rows, p=[0.15, 0.7, 0.15]))
    honest = {
        "on foot": on_foot,
        "vehicles": vehicles,
        "people": vehicles + rng.poisson(1, rows),
        "motorcycle": flag(0.003, 0.04, 0.16),
        "ejected": flag(0.0002, 0.002, 0.05),
        "unbelted": flag(0.02, 0.06, 0.25),
        "body weight": rng.normal(80 + truth, 15).round(),
        "delta-v": rng.normal(30 + 5 * truth, 10).round(),
        "light": rng.integers(5, size=rows),
    }
    return truth, flag, honest


def leaks(rng, truth, flag, people):
    rows = len(truth)
    hurt = np.where(truth > 0, 1 + rng.binomial(people - 1, 0.3), 0)
    killed, treated = flag(0, 0, 0.2), flag(0.01, 0.45, 0.8)
    by_ambulance = treated & flag(0.5, 0.5, 0.5)
    offset = rng.integers(12, size=rows)

    def where(mask):
        return np.where(mask, rng.normal(size=rows).round(2), np.nan)

    return {
        "a noisy copy": {"a": np.where(rng.random(rows) < 0.1, rng.integers(3, size=rows), truth)},
        "people less uninjured": {"a": people - hurt},
        "a count for each level": {"a": people - hurt, "b": hurt * (truth == 1), "c": hurt * (truth == 2)},
        "a flag on most of KA": {"a": flag(0.003, 0.003, 0.65)},
        "a death flag": {"a": killed},
        "filled in after care": {"a": where(treated)},
        "a family of care": {
            "a": where(treated),
            "b": where(by_ambulance),
            "c": where(by_ambulance & flag(1, 0.8, 0.8)),
        },
        "rows only for the injured": {"rows": hurt, "a": where(hurt > 0), "b": rng.binomial(hurt, 0.1)},
        "passengers only when hurt": {"rows": None, "passengers": flag(0, 0.35, 0.4)},
        "a sum that hides it": {"a": offset + 3.5 * truth + rng.normal(0, 0.3, rows), "!offset": offset + 0.5},
    }


def screened(columns, truth, origins):
    bland = {name: f"c{number}" for number, name in enumerate(columns)}
    fields = pl.DataFrame({bland[name]: np.asarray(values, float) for name, values in columns.items()}).fill_nan(None)
    origins = {bland[name]: Origin("t", bland[name], name == "rows", value) for name, value in origins.items()}
    caught = [found.column for found in screen_columns(fields, truth, origins=origins)]
    caught += [
        found.column for found in check_fields(fields.drop(caught), truth, {name: name for name in fields.columns})
    ]
    return {name for name in columns if bland[name] in caught}


@pytest.mark.slow
def test_planted_leaks_are_caught_and_causes_are_kept():
    caught, lost, planted, honest_columns = Counter(), Counter(), Counter(), 0
    for seed, (rows, ka_share) in enumerate(product(SIZES, KA_SHARES)):
        rng = np.random.default_rng(seed)
        truth, flag, honest = crashes(rng, int(0.65 * rows), ka_share)  # A run screens its training rows.
        for kind, columns in leaks(rng, truth, flag, honest["people"]).items():
            origins = dict.fromkeys(columns) if "rows" in columns else {}
            if "passengers" in columns:
                columns["rows"], origins["passengers"] = honest["vehicles"] + columns["passengers"], "passenger"
            withheld = screened(honest | columns, truth, origins)
            is_caught = withheld >= columns.keys() - {"!offset"}
            caught.update({kind: is_caught, rows: is_caught})
            planted.update([kind, rows])
            lost.update((name, rows) for name in withheld & honest.keys())
            honest_columns += len(honest)
            if not is_caught:
                print(f"Missed: {kind}, at {rows:,} rows and {ka_share:.0%} KA")
    share_caught = sum(caught[rows] for rows in SIZES) / sum(planted[rows] for rows in SIZES)
    print(*(f"{key}: {caught[key]} of {planted[key]}" for key in planted), sep="\n")
    print(f"Caught {share_caught:.1%}. Lost {lost.total()} of {honest_columns} honest columns: {dict(lost)}.")
    assert share_caught >= 0.97
    assert all(caught[rows] == planted[rows] for rows in SIZES[1:])
    # Where chance leaves no ejection outside KA, it is a death flag to anyone who cannot read its name.
    assert {name for name, _ in lost} <= {"ejected"}
    assert lost.total() <= 0.025 * honest_columns
