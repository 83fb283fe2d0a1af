"""Synthetic crashes with boxes left unticked on purpose, their drivers, and some of the drivers' hospital visits."""

import numpy as np
import polars as pl

_EVENTS = (
    "ran into the back of Unit 2 at a red light.",
    "drifted over the centre line and sideswiped Unit 2.",
    "left the road and struck a utility pole.",
    "pulled out from a stop sign in front of Unit 2.",
)
# The share of crashes, how often the box is then missed by day, and what is written when it is true and when not.
_TOPICS = {
    "distraction": (
        0.12,
        0.3,
        ("Driver was texting.", "Driver was reaching for a phone.", "Driver looked down at the radio."),
        "Driver denied texting.",
    ),
    "alcohol": (
        0.07,
        0.35,
        ("Driver smelled of intoxicants.", "Driver admitted to drinking.", "Driver failed sobriety tests."),
        "Driver passed sobriety tests.",
    ),
}
_SYLLABLES = ("ba", "cor", "del", "fi", "gan", "jo", "ka", "lum", "mi", "nor", "pe", "ras", "ti", "vo", "zen")


def demo_tables(seed: int, crashes: int = 12_000) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Crashes, where `true_TOPIC` is what a careful reader would answer; persons; and visits."""
    random = np.random.default_rng(seed)

    def pick(choices: tuple[str, ...]) -> np.ndarray:
        return random.choice(choices, crashes)

    def chance(share: float | np.ndarray) -> np.ndarray:
        return random.random(crashes) < share

    first, last = (np.char.capitalize(pick(_SYLLABLES) + pick(_SYLLABLES) + pick(_SYLLABLES)) for _ in range(2))
    date, light = np.datetime64("2019-01-01") + random.integers(0, 1461, crashes), pick(("day", "day", "dark", "lit"))
    narrative = "Unit 1, driven by " + first + " " + last + ", " + pick(_EVENTS)
    columns, involved = dict[str, np.ndarray](), {}
    for topic, (share, missed, signs, denial) in _TOPICS.items():
        involved[topic] = chance(share)
        written = involved[topic] & chance(0.85)
        narrative = narrative + np.where(written, " " + pick(signs), np.where(chance(0.005), " " + denial, ""))
        ticked = involved[topic] & ~chance(np.where(light == "day", missed, missed / 3))
        columns |= {topic: np.where(chance(0.01), "U", np.where(ticked, "Y", "N")), f"true_{topic}": written}
    ids, severity = np.arange(1, crashes + 1), pick(("O", "O", "O", "C", "C", "B", "A"))
    table = {
        "crash_id": ids,
        "date": date,
        "hour": random.integers(0, 24, crashes),
        "severity": severity,
        "light": light,
    }
    born = np.datetime64("1950-01-01") + random.integers(0, 18_000, crashes)
    people = pl.DataFrame({"first_name": first, "surname": last, "birth_date": born, "sex": pick(("F", "M"))})
    visits = people.with_columns(
        admission_date=date + chance(0.2).astype(int),
        diagnoses="S06.0X0A" + np.where(involved["alcohol"] & chance(0.6), pick((" F10.129", " Y90.6")), ""),
    )
    return (
        pl.DataFrame(table | {"narrative": narrative} | columns),
        people.with_columns(crash_id=ids, role=pick(("driver",)), alcohol=columns["alcohol"]),
        visits.filter((severity != "O") & chance(0.6)),
    )
