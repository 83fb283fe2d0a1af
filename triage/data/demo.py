"""A synthetic cohort of dementia-related crashes, shaped like the published one. No record describes a real event.

Fields, and circumstances that only the narrative tells, add up to a hidden risk. Risk and chance set the severity.
Some narratives then state the outcome, as police narratives do.
"""

import re
from itertools import product

import numpy as np
import polars as pl

# Each label's share of the records, and what it adds to the risk. None is a blank.
Choices = dict[str | None, tuple[float, float]]

# Not a seed that a user would give a run: drawn from one seed, the split would sort the records by their first field.
DEMO_SEED = 20_260_922
_SHARES = {"O": 0.37, "C": 0.29, "B": 0.24, "A": 0.082, "K": 0.018}
_CHANCE = 1.1  # The spread of what no record tells; it sets how hard the cohort is.

# fmt: off
_CATEGORIES: dict[str, Choices] = {
    "weekday": dict.fromkeys(["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"], (1, 0)),
    "season": dict.fromkeys(["Winter", "Spring", "Summer", "Autumn"], (1, 0)),
    "area": {"Urban": (55, 0), "Suburban": (20, .05), "Rural": (25, .3)},
    "road_class": {"City street": (45, 0), "State highway": (27, .15), "Farm road": (13, .2), "Interstate": (10, .1),
                   "Service road": (5, -.4)},
    "alignment": {"Straight": (84, 0), "Curve": (13, .2), None: (3, 0)},
    "junction": {"Not at a junction": (52, 0), "Intersection": (36, .1), "Driveway": (12, -.2)},
    "traffic_control": {"Marked lanes": (40, 0), "Signal": (24, .05), "Stop sign": (14, .1), "No control": (20, 0),
                        None: (2, 0)},
    "light": {"Daylight": (70, 0), "Dark, lighted": (14, .05), "Dark, unlighted": (12, .25), "Dawn or dusk": (4, 0)},
    "weather": {"Clear": (72, 0), "Cloudy": (18, 0), "Rain": (7, -.1), "Fog": (1, .1), None: (2, 0)},
    "surface": {"Asphalt": (70, 0), "Concrete": (23, 0), "Gravel": (4, -.1), None: (3, 0)},
    "work_zone": {"No": (95, 0), "Yes": (5, 0)},
    "collision": {"Fixed object": (30, .1), "Rear end": (22, -.2), "Angle": (24, .2), "Sideswipe": (13, -.55),
                  "Head on": (7, .85), "Overturn": (4, .7)},
    "body_type": {"Car": (48, .05), "SUV": (24, 0), "Pickup": (21, -.1), "Van": (5, 0), None: (2, 0)},
    "movement": {"Going straight": (62, .1), "Turning left": (16, .1), "Turning right": (8, -.2),
                 "Changing lanes": (9, -.1), "Backing": (5, -.6)},
    "contributing_factor": {"Inattention": (28, 0), "Failed to yield": (20, .05), "Left the lane": (22, .1),
                            "Wrong way": (8, .35), "Taken ill": (12, .25), None: (10, 0)},
    "driver_sex": {"Male": (57, 0), "Female": (42, .1), None: (1, 0)},
    "licence": {"Valid": (80, 0), "Expired": (10, 0), "Unlicensed": (6, .05), None: (4, 0)},
    "restraint": {"Belted": (85, 0), "Unbelted": (7, .8), None: (8, .1)},
    "airbag": {"Not deployed": (58, 0), "Deployed": (36, .55), None: (6, .1)},
    "alcohol": {"No": (90, 0), "Yes": (3, .25), None: (7, 0)},
}

# In narrative text, {a|b} is one of its choices, drawn for each record.
_OPENING = (
    "Unit 1 was {traveling|driving|heading|proceeding} {north|south|east|west}{bound|} {on|along} "
    "{Cedar|Mesquite|Prairie|Lakeview|Orchard|Canyon|Market|Depot|Pecan|Ridge|Harbor|Quarry|Meadow|Summit} "
    "{Street|Road|Avenue|Parkway|Drive} {in the left lane|in the right lane|near a bridge|past a school|in traffic}."
)
_IMPACTS = {
    "Fixed object": "Unit 1 {left the roadway|drifted off the road|ran wide} and {struck|hit} a "
                    "{fence|tree|utility pole|guardrail|culvert|sign}.",
    "Rear end": "Unit 1 {failed to slow|did not stop in time} and {struck|ran into} the {rear|back} of Unit 2.",
    "Angle": "Unit 1 {pulled out|crossed the lane|failed to yield} and {struck|was struck by|collided with} Unit 2.",
    "Sideswipe": "Unit 1 {drifted|moved|veered} {left|right} and {sideswiped|made contact with|clipped} Unit 2.",
    "Head on": "Unit 1 {crossed the center line|entered the oncoming lane} and {struck|met} Unit 2 head on.",
    "Overturn": "Unit 1 {overcorrected|slid sideways|entered the ditch} and {rolled over|overturned}.",
}
_CIRCUMSTANCES: list[Choices] = [
    {
        "{A witness|A passerby|Another motorist} said Unit 1 was {barely moving|creeping along|going slowly}.":
            (20, -.6),
        "{A witness|A passerby|Another motorist} said Unit 1 {never braked|sped up|was going very fast}.": (20, .6),
        None: (60, 0),
    },
    {
        "Unit 1 had {light scratches|a small dent|a cracked mirror|scuffed paint} and was "
        "{driven away|moved to the shoulder|released to a relative}.": (26, -.7),
        "Unit 1 had {front|side|bumper|wheel} damage and was {towed|removed by a wrecker}.": (34, .1),
        "Unit 1 had {heavy|extensive|major} {front|side|roof} damage and was {towed|removed by a wrecker}.": (18, .8),
        None: (22, 0),
    },
]
_DEMENTIA = (
    "{A relative|The spouse|A caregiver|A neighbor|The family} {said|stated|advised|reported} that the driver "
    "{has|was diagnosed with|lives with|shows signs of} {dementia|early dementia|Alzheimer's disease|vascular dementia}"
    "{ and had been missing since morning| and was not supposed to drive| and often gets lost|||}."
)
_CONFUSION = (
    "{The driver|Driver 1} {did not know the date|could not recall the crash|seemed confused|was looking for home|"
    "believed it was another town|could not name a destination}{. A license review was requested||}."
)
_NO_INJURY = "{No injuries were reported|Nobody was injured|The driver was uninjured|All parties were unhurt}."
_CHECKED = "{EMS|A paramedic|An ambulance crew} {checked|evaluated|saw} the driver{ at the scene| as a precaution|}."
_MINOR = "The driver {complained of|reported|had} {neck pain|back pain|chest pain|minor injuries|a small laceration}."
_CARRIED = "The driver was {transported|taken} to {the county|a nearby|the regional} hospital{ by ambulance| by EMS|}."
_SERIOUS = "The driver {had serious injuries|had several fractures|was found unconscious|was airlifted}."
_FATAL = "The driver {died at the scene|was pronounced dead|later died|had fatal injuries}."
# How often each outcome sentence, or none, closes the narrative of an O, C, B, A and K crash.
_OUTCOMES = {
    None:       (56, 52, 48, 36, 20),
    _NO_INJURY: (28, 3, 1, 0, 0),
    _CHECKED:   (10, 11, 8, 3, 0),
    _MINOR:     (1, 21, 19, 3, 0),
    _CARRIED:   (5, 13, 23, 28, 15),
    _SERIOUS:   (0, 0, 1, 30, 15),
    _FATAL:     (0, 0, 0, 0, 50),
}
# fmt: on


def demo_cohort(seed: int = DEMO_SEED, records: int = 4781) -> pl.DataFrame:
    """Synthetic crashes: `crash_id`, `year`, `severity` (KABCO), `narrative` and 25 predictors."""
    rng = np.random.default_rng(seed)
    drawn = {name: _draw(rng, choices, records) for name, choices in _CATEGORIES.items()}
    circumstances = [_draw(rng, choices, records) for choices in _CIRCUMSTANCES]
    fields = pl.DataFrame({name: labels for name, (labels, _) in drawn.items()})
    year = rng.integers(2017, 2026, records)
    fields = _numbers(rng, fields, year).hstack(fields)

    risk = sum(added for _, added in [*drawn.values(), *circumstances]) + rng.normal(0, _CHANCE, records)
    risk += 0.015 * fields["speed_limit"].fill_null(45).to_numpy() + 0.008 * fields["driver_age"].to_numpy()
    rank = (risk.argsort().argsort() + 0.5) / records
    grade = np.searchsorted(np.cumsum(list(_SHARES.values())), rank)

    sentences = [
        _written(rng, _OPENING, records),
        _each_written(rng, fields["collision"].replace_strict(_IMPACTS)),
        _written(rng, _DEMENTIA, records),
        _written(rng, _CONFUSION, records),
        *(_each_written(rng, templates) for templates, _ in circumstances),
        _each_written(rng, _outcomes(rng, grade)),
    ]
    text = pl.concat_str(sentences, separator=" ", ignore_nulls=True)
    shouted = pl.when(pl.Series(rng.random(records) < 0.15)).then(text).str.replace_all("[.']", "").str.to_uppercase()
    return fields.select(
        pl.format("SYN-{}", pl.int_range(1, records + 1).cast(pl.String).str.zfill(6)).alias("crash_id"),
        pl.Series("year", year),
        pl.Series("severity", list(_SHARES)).gather(grade),
        pl.coalesce(shouted, text).alias("narrative"),
        pl.all(),
    )


def _draw(rng: np.random.Generator, choices: Choices, records: int) -> tuple[pl.Series, np.ndarray]:
    """A label for each record, and the risk that it adds."""
    shares, risks = np.array(list(choices.values())).T
    picked = rng.choice(len(choices), records, p=shares / shares.sum())
    return pl.Series(list(choices)).gather(picked), risks[picked]


def _numbers(rng: np.random.Generator, fields: pl.DataFrame, year: np.ndarray) -> pl.DataFrame:
    """The numeric fields, in keeping with the road, the light and the collision."""
    records = len(year)
    usual_limits = {"City street": 35, "State highway": 55, "Farm road": 55, "Interstate": 70, "Service road": 30}
    limit = fields["road_class"].replace_strict(usual_limits).to_numpy() + 5 * rng.integers(-2, 3, records)
    hour = np.select(
        [(fields["light"] == light).to_numpy() for light in ("Daylight", "Dawn or dusk")],
        [rng.integers(7, 19, records), rng.choice([6, 19], records)],
        rng.integers(20, 30, records) % 24,
    )
    alone = fields["collision"].is_in(["Fixed object", "Overturn"]).to_numpy()
    return pl.DataFrame(
        {
            "speed_limit": pl.Series(limit).scatter(np.flatnonzero(rng.random(records) < 0.03), None),
            "driver_age": (98 - rng.gamma(4, 5, records)).clip(25).astype(np.int64),
            "hour": hour,
            "vehicles": np.where(alone, 1, 2 + rng.binomial(2, 0.07, records)),
            "vehicle_year": year - rng.gamma(3, 3.5, records).clip(0, 40).astype(np.int64),
        }
    )


def _outcomes(rng: np.random.Generator, grade: np.ndarray) -> pl.Series:
    percent = np.array(list(_OUTCOMES.values())).T.cumsum(axis=1)
    picked = (rng.integers(0, 100, (len(grade), 1)) >= percent[grade]).sum(axis=1)
    return pl.Series(list(_OUTCOMES), dtype=pl.String).gather(picked)


def _each_written(rng: np.random.Generator, templates: pl.Series) -> pl.Series:
    """Each record's own template, written out."""
    wordings = {template: _wordings(template) for template in templates.drop_nulls().unique().sort()}
    listed = pl.Series([wording for each in wordings.values() for wording in each], dtype=pl.String)
    sizes = np.array([len(each) for each in wordings.values()], dtype=np.int64)
    which = templates.cast(pl.Enum(list(wordings))).to_physical()
    offset = pl.Series(sizes).gather(which) * pl.Series(rng.random(len(templates)))
    return listed.gather(pl.Series(sizes.cumsum() - sizes).gather(which) + offset.cast(pl.Int64))


def _written(rng: np.random.Generator, template: str, records: int) -> pl.Series:
    wordings = _wordings(template)
    return pl.Series(wordings).gather(rng.integers(0, len(wordings), records))


def _wordings(template: str) -> list[str]:
    """Every way to write a template."""
    return ["".join(parts) for parts in product(*(piece.split("|") for piece in re.split("[{}]", template)))]
