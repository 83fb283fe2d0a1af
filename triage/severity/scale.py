"""The severity scale: ordered levels, where severe starts, and what a wrong grade costs by default."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from triage.errors import suggestion
from triage.severity.spellings import UNKNOWN, WORDS, exact_key, letters_of

MOST_LEVELS = 7
# A level's name becomes part of column names.
LevelName = Annotated[str, Field(pattern=r"^\w([\w +-]{0,38}[\w+])?$")]


class Scale(BaseModel):
    """Ordered severity levels. `Scale.model_validate("kabco")` gives a known scale by its name.

    Parameters
    ----------
    levels : two to seven names, from the mildest to the worst. A name made of KABCO letters, such as `BC`, or one
        that agencies use for them, such as `fatal`, takes in all the usual spellings of those letters.
    severe_from : the mildest level that counts as severe. Figures with `ka` in their names count the severe levels.
    spellings : for any level, further values that mean it.

    Examples
    --------
    >>> scale = Scale(levels=["slight", "serious", "fatal"], severe_from="serious")
    >>> scale.severe_name, scale.default_cost()
    ('serious or fatal', [[0, 2, 2], [3, 0, 1], [5, 1, 0]])
    """

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    levels: tuple[LevelName, ...] = Field(min_length=2, max_length=MOST_LEVELS)
    severe_from: str
    spellings: dict[str, tuple[str, ...]] = {}

    @model_validator(mode="before")
    @classmethod
    def _by_name(cls, stated: Any) -> Any:
        if not isinstance(stated, str):
            return stated
        if stated not in KNOWN_SCALES:
            raise ValueError(f'there is no scale "{stated}". {suggestion(stated, KNOWN_SCALES)}')
        return KNOWN_SCALES[stated].model_dump()

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.severe_from not in self.levels[1:]:
            raise ValueError(f"severe_from must be a level above the mildest: {', '.join(self.levels[1:])}")
        if strays := self.spellings.keys() - set(self.levels):
            raise ValueError(f'spellings names "{min(strays)}", which is not a level')
        names = [exact_key(name) for level in self.levels for name in {level, *self.spellings.get(level, ())}]
        if len(set(names)) < len(names) or "cannot tell" in names or UNKNOWN in map(letters_of, self.levels):
            raise ValueError('give each level and spelling once, and none that means "unknown"')
        return self

    @property
    def size(self) -> int:
        return len(self.levels)

    @property
    def severe(self) -> int:
        """The index of the mildest severe level."""
        return self.levels.index(self.severe_from)

    @property
    def severe_name(self) -> str:
        worst_first = "".join(reversed(self.levels[self.severe :]))
        return "KA" if worst_first == "KA" else " or ".join(self.levels[self.severe :])

    @property
    def probability_columns(self) -> list[str]:
        return [f"p_{level}" for level in self.levels]

    @property
    def logit_columns(self) -> list[str]:
        return [f"logit_{level}" for level in self.levels]

    def meaning(self, level: str) -> str:
        """KABCO letters in words, such as "minor or possible injury". Any other name speaks for itself."""
        return f"{_either([WORDS[letter] for letter in level])} injury" if set(level) <= WORDS.keys() else ""

    def describe(self) -> str:
        """The levels as a phrase, each with its meaning."""
        return _either([f"{level} ({self.meaning(level)})" if self.meaning(level) else level for level in self.levels])

    def default_cost(self) -> list[list[float]]:
        """Rows are the true level and columns the grade given.

        A wrong grade costs the number of levels that it is off by. A false severe flag costs at least 2, and a
        missed severe crash costs 1, and 2 for each level.
        """

        def cost(truth: int, grade: int) -> int:
            distance = abs(truth - grade)
            if grade < self.severe <= truth:
                return 1 + 2 * distance
            return max(distance, 2) if truth < self.severe <= grade else distance

        return [[cost(truth, grade) for grade in range(self.size)] for truth in range(self.size)]


def _either(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} or {names[-1]}"


KNOWN_SCALES = {
    "ka_bc_o": Scale(levels=("O", "BC", "KA"), severe_from="KA"),
    "kabco": Scale(levels=("O", "C", "B", "A", "K"), severe_from="A"),
    "ka": Scale(levels=("OBC", "KA"), severe_from="KA"),
    "stats19": Scale(levels=("slight", "serious", "fatal"), severe_from="serious"),
    "k_abc_o": Scale(levels=("O", "ABC", "K"), severe_from="K"),
}
DEFAULT_SCALE = KNOWN_SCALES["ka_bc_o"]
