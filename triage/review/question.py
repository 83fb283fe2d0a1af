"""What reviewers are asked, and what they may answer."""

from collections.abc import Mapping, Sequence
from typing import Self

import polars as pl
from pydantic import BaseModel, ConfigDict, model_validator

from triage.data.header import name_key
from triage.severity import Scale
from triage.severity.grading import grade

CANNOT_TELL = "cannot tell"
UNDO_KEY = "z"
_SEVERITY = "How badly was anyone hurt?"
_ESTIMATE = (
    "If no injury is described, estimate it from the rest of the record. "
    f'Answer "{CANNOT_TELL}" only when there is too little to estimate from.'
)
_ALSO_WRITTEN = {
    "yes": ("y", "true"),
    "no": ("n", "false"),
    CANNOT_TELL: ("can't tell", "can’t tell", "cant tell", "can not tell", "unknown", "unsure", "unclear", "u", "?"),
}


class Answer(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    value: str
    meaning: str = ""
    keys: str = ""
    """Letters that give this answer. So does its number in the list."""


class Question(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    text: str
    answers: tuple[Answer, ...]
    guidance: str = ""

    @model_validator(mode="after")
    def _answers_differ(self) -> Self:
        keys = UNDO_KEY + "".join(answer.keys for answer in self.answers)
        if not 2 <= len(set(map(name_key, self.values))) == len(self.answers) or len(set(keys)) < len(keys):
            raise ValueError(f'a question needs two or more answers, with different names and keys but "{UNDO_KEY}"')
        return self

    @classmethod
    def of(cls, text: str, answers: Sequence[str] | Mapping[str, str], guidance: str = "") -> Self:
        """These answers (or answers with their meanings) and "cannot tell", each keyed by its first free letter."""
        taken, keyed = {UNDO_KEY, "u"}, []
        for value in answers:
            if value == CANNOT_TELL:
                continue
            key = next((letter for letter in value.lower() if letter.isalpha() and letter not in taken), "")
            taken.add(key)
            keyed.append(Answer(value=value, meaning=answers[value] if isinstance(answers, Mapping) else "", keys=key))
        unsure = Answer(value=CANNOT_TELL, meaning="The record does not say enough", keys="u")
        return cls(text=text, answers=(*keyed, unsure), guidance=guidance)

    @property
    def values(self) -> list[str]:
        return [answer.value for answer in self.answers]

    @property
    def instructions(self) -> str:
        """The guidance as reviewers see it."""
        return f"{self.guidance} {_ESTIMATE}" if self.text == _SEVERITY else self.guidance

    def read(self, written: str) -> str | None:
        """The answer that someone meant by what they typed, or None."""
        spellings = {also: value for value in self.values for also in _ALSO_WRITTEN.get(value, ())}
        spellings |= {name_key(value): value for value in self.values}
        if (value := spellings.get(name_key(written))) or self.text != _SEVERITY:
            return value
        try:
            levels = tuple(self.values[:-1])
            level = grade(pl.Series([written]), Scale(levels=levels, severe_from=levels[-1]), "")[0]
        except ValueError:
            return None
        return CANNOT_TELL if level is None else levels[level]


def severity_question(scale: Scale) -> Question:
    """A level that is made of KABCO letters takes each of them as a key."""
    meanings = {level: scale.meaning(level).capitalize() for level in scale.levels}
    question = Question.of(_SEVERITY, meanings, "Grade the worst injury in the crash.")
    if not all(meanings.values()):
        return question
    keyed = [Answer(value=level, meaning=meaning, keys=level.lower()) for level, meaning in meanings.items()]
    return Question(text=question.text, guidance=question.guidance, answers=(*keyed, question.answers[-1]))
