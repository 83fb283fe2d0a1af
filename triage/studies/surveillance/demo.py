"""Synthetic crashes in which a known few narratives mention a pregnancy."""

import numpy as np
import polars as pl

_OPENINGS = (
    "Unit 1 failed to control speed and struck Unit 2, which was stopped at the light.",
    "Unit 1 turned left across the path of Unit 2 at the intersection.",
    "Unit 1 left the roadway on a curve and hit a guardrail.",
    "Unit 2 changed lanes when unsafe and sideswiped Unit 1.",
)
_STATED = (
    "The {} said she is pregnant",
    "The {} is 30 weeks pregnant",
    "The {} is in her third trimester",
    "The {} said she is expecting a baby",
    "The {} is eight weeks along",
)
_UNLISTED = "The {} said she is carrying a baby"
_CONDITIONS = (".", " and had no complaint.", " and felt abdominal pain.", " and was transported to check on the baby.")
_DECOYS = (
    "The driver was not expecting traffic to stop.",
    "A pregnant cow had wandered onto the road.",
    "The driver said she is not pregnant.",
    "A witness who is pregnant saw it from the pavement.",
    "The registration was past its due date.",
)
_ORDINARY = ("", "The driver said she is fine.", "The passenger had no complaint.", "The driver felt neck pain.")


def demo_tables(seed: int, crashes: int = 40_000) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Crashes, whose `truth` says whether the narrative records a pregnancy, and their drivers."""
    random = np.random.default_rng(seed)

    def pick(choices: tuple[str, ...], shares: list[float] | None = None) -> np.ndarray:
        return random.choice(choices, crashes, p=shares)

    year, county = random.integers(2017, 2025, crashes), random.geometric(0.15, crashes).clip(max=20)
    severity, sex = pick(("O", "C", "B", "A", "K"), [0.6, 0.2, 0.12, 0.07, 0.01]), pick(("F", "M"))
    age, hurt = random.integers(16, 70, crashes), severity != "O"
    lean = 0.95 ** (year - 2017) * np.where(hurt, 3, 1) * random.gamma(8, 1 / 8, 21)[county]
    drives = (sex == "F") & (age < 43) & (random.random(crashes) < 0.025 * lean)
    truth = drives | (random.random(crashes) < 0.004 * lean)
    statement = np.where(random.random(crashes) < 0.05, _UNLISTED, pick(_STATED))
    stated = np.char.replace(statement, "{}", np.where(drives, "driver", "passenger")) + pick(_CONDITIONS)
    # Decoys that read like a case, and cases that read like a decoy, leave the classifier something to get wrong.
    decoy = np.where(random.random(crashes) < 0.04, "The driver may be pregnant.", pick(_DECOYS))
    stated = np.where(random.random(crashes) < 0.03, "The driver may be pregnant.", stated)
    ending = np.where(truth, stated, np.where(random.random(crashes) < 0.008, decoy, pick(_ORDINARY)))
    written = truth | (random.random(crashes) > 0.02)
    ids = np.arange(1, crashes + 1)
    table = {
        "crash_id": ids,
        "year": year,
        "county": np.char.add("County ", county.astype(str)),
        "severity": severity,
        "rural": pick(("no", "yes"), [0.7, 0.3]),
        "narrative": np.where(written, pick(_OPENINGS) + " " + ending, ""),
        "truth": truth,
    }
    injured = hurt & (random.random(crashes) < 0.7)
    drivers = {
        "crash_id": ids,
        "role": pick(("driver",)),
        "sex": sex,
        "age": age,
        "injured": np.where(injured, "yes", "no"),
    }
    return pl.DataFrame(table), pl.DataFrame(drivers)
