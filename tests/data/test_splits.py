import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from triage import InputError
from triage.config.loading import load_config
from triage.config.plan import Plan
from triage.data.splits import LATER_COPY, shared_narratives, split_records
from triage.severity import DEFAULT_SCALE


def records(n, narrative=None, key=None):
    return pl.DataFrame(
        {
            "record_id": [str(i) for i in range(n)],
            "narrative": narrative or [f"unit {i} left the road" for i in range(n)],
            "truth": np.random.default_rng(0).choice(["O", "BC", "KA"], n, p=[0.37, 0.53, 0.1]),
            "split_key": pl.Series(key or [None] * n, dtype=pl.String),
        }
    )


def split(table, recipe="default", seed=0, **options):
    config = Plan.settled(load_config({"recipe": recipe, "seed": seed, "split": options}), {"scale": DEFAULT_SCALE})
    return split_records(table, config).join(table, on="record_id", maintain_order="left")


def sizes(parts):
    return dict(parts["part"].value_counts().rows())


def test_the_paper_recipe_gives_the_published_sizes_with_the_class_mix_kept():
    parts = split(records(4781), "paper")
    assert sizes(parts) == {"train": 3346, "validation": 717, "test": 718}
    severe = parts.filter(truth="KA")
    assert abs(sizes(severe)["test"] - 0.15 * len(severe)) <= 1


def test_a_seed_fixes_the_split_and_repeats_use_the_next_seeds():
    repeated = split(records(300), repeats=2)
    assert repeated.filter(split=1)["part"].equals(split(records(300), seed=1)["part"])
    assert not repeated.filter(split=1)["part"].equals(repeated.filter(split=0)["part"])


@given(st.integers(0, 1000), st.integers(2, 12))
def test_copies_of_a_narrative_stay_in_one_part(seed, copies):
    text = [f"Unit {i // copies} hit a pole." if i % 2 else f"UNIT {i // copies}  HIT A POLE" for i in range(400)]
    parts = split(records(400, text), seed=seed)
    assert parts.group_by(pl.int_range(400) // copies).agg(pl.col("part").n_unique())["part"].max() == 1
    assert shared_narratives(parts, parts["part"]) == 0


@pytest.mark.parametrize("placeholder", ["", "N/A", "No narrative provided.", "See attached report"])
def test_blanks_and_placeholders_are_not_repeats(placeholder):
    text = [placeholder if i < 18 else f"unit {i} left the road" for i in range(200)]
    assert split(records(200, text)).head(18)["part"].n_unique() > 1


def test_the_paper_recipe_keeps_its_sizes_and_reports_overlap():
    parts = split(records(400, [f"unit {i // 4} left the road" for i in range(400)]), "paper")
    assert sizes(parts)["test"] == 60
    assert shared_narratives(parts, parts["part"]) > 40


def test_a_group_is_never_divided():
    parts = split(records(600, key=[f"site {i % 13}" for i in range(600)]), by="group", column="site")
    assert parts.group_by("split_key").agg(pl.col("part", "unit").n_unique()).select("part", "unit").max().row(0) == (
        1,
        1,
    )


def test_a_time_split_tests_on_the_latest_and_sets_later_copies_aside():
    text = [f"unit {i % 499} left the road" for i in range(500)]
    parts = split(records(500, text, [str(2017 + i // 100) for i in range(500)]), by="time", column="year")
    assert set(parts.filter(part="test")["split_key"]) == {"2021"}
    assert parts["part"].gather([0, 499]).to_list() == ["train", LATER_COPY]


def test_supplied_parts_are_kept_and_missing_ones_come_from_training_rows():
    parts = split(records(400, key=["Test"] * 100 + ["train"] * 300), by="column", column="fold", guarantee=0.1)
    assert set(parts.head(100)["part"]) == {"test"}
    assert sizes(parts) == {"test": 100, "train": 220, "validation": 40, "guarantee": 40}


def test_too_few_groups_is_an_error():
    with pytest.raises(InputError, match='more distinct values in "site"'):
        split(records(100, key=["a", "b"] * 50), by="group", column="site")
