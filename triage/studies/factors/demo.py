"""Synthetic expressway crashes of three behaviours, with effects and themes that are known."""

import numpy as np
import polars as pl

from triage.severity import DEFAULT_SCALE

_CRASHES = 1200
# The coefficients of night, rain, a truck and a decade of age, and the SD of the first.
_EFFECTS = {
    "speeding": (0.3, -0.3, 0.4, 0.0, 1.2),
    "drowsy": (0.2, 0.0, 0.8, 0.15, 0.0),
    "inattentive": (0.5, -0.1, 0.3, 0.1, 0.0),
}
_THEMES = (
    "skidded curve barrier spun guardrail median overcorrected slid embankment bend",
    "queue braking rear congestion slowed following pileup toll stationary tailback",
    "merging lane sideswiped signal ramp overtaking mirror blind weaving exit",
)
_ENDINGS = ("", " The driver complained of pain.", " The driver died at the hospital.")


def demo_table(seed: int) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    return pl.concat(_behaviour(name, np.array(effects), random) for name, effects in _EFFECTS.items())


def _behaviour(name: str, effects: np.ndarray, random: np.random.Generator) -> pl.DataFrame:
    night, rain, truck = (random.random((_CRASHES, 3)) < [0.35, 0.2, 0.25]).T
    age = random.integers(18, 80, _CRASHES)
    mixtures = random.dirichlet([0.2] * len(_THEMES), _CRASHES)
    latent = np.column_stack([night, rain, truck, (age - 40) / 10]) @ effects[:4] + 0.9 * mixtures[:, 1]
    latent += random.normal(0, np.sqrt(1 + effects[4] ** 2 * night))
    level = np.searchsorted([1.0, 1.9], latent)
    words = " ".join(_THEMES).split()
    narratives = [
        " ".join(random.choice(words, 8, p=mixture.repeat(10) / 10)).capitalize() + "." + _ENDINGS[grade]
        for mixture, grade in zip(mixtures, level, strict=True)
    ]
    columns = {
        "behaviour": name,
        "severity": np.array(DEFAULT_SCALE.levels)[level],
        "light": np.where(night, "night", "day"),
        "weather": np.where(rain, "rain", "dry"),
        "vehicle": np.where(truck, "truck", "car"),
        "age": age,
        "narrative": narratives,
    }
    return pl.DataFrame(columns)
