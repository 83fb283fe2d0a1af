"""The one prompt builder, for both back ends."""

import json
import re
from collections.abc import Mapping
from string import Template
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, field_validator

from triage.config import Section
from triage.config.loading import read_config, validate
from triage.errors import InputError
from triage.leakage.control import MASK
from triage.predictors.protocol import Examples, Inputs
from triage.severity import DEFAULT_SCALE, Scale

Mode = Literal["likelihood", "json"]
Messages = list[dict[str, str]]
EXAMPLE_CONFIDENCE = 0.8
# Special tokens open with one of these brackets: <|im_end|>, <start_of_turn>, [INST]. Servers look for them in content.
_TOKEN_OPENING = re.compile(rf"(?!{re.escape(MASK)})[<\[](?=[^\s\d])")


class Wording(Section):
    version: str
    instructions: str
    record: str
    """With $narrative and, if wanted, $fields."""
    questions: dict[Mode, str]

    @field_validator("record")
    @classmethod
    def _has_known_places(cls, record: str) -> str:
        template = Template(record)
        if not template.is_valid() or set(template.get_identifiers()) - {"fields"} != {"narrative"}:
            raise ValueError("use $narrative, and no other $ but $fields")
        return record

    @field_validator("questions")
    @classmethod
    def _has_both_modes(cls, questions: dict[Mode, str]) -> dict[Mode, str]:
        if len(questions) < 2:
            raise ValueError("give one question under likelihood and one under json")
        return questions


class PromptFile(Wording):
    """A wording whose instructions and questions may leave the grades to the scale."""

    meanings: dict[str, str] = {}
    """Descriptions of levels, in place of the scale's own."""

    def filled(self, scale: Scale, labels: tuple[str, ...]) -> Wording:
        meanings = [self.meanings.get(level) or scale.meaning(level) or level for level in scale.levels]
        lines = [label if text == label else f"{label}: {text}" for label, text in zip(labels, meanings, strict=True)]
        places = {
            "$scale": "the KABCO scale" if all(map(scale.meaning, scale.levels)) else "this scale, mildest first",
            "$grades": "\n".join(lines),
            "$choices": f"{', '.join(labels[:-1])} or {labels[-1]}",
            "$json_choices": " or ".join(f'"{label}"' for label in labels),
        }

        def fill(text: str) -> str:
            return re.sub(r"\$\w+", lambda place: places.get(place[0], place[0]), text)

        questions = {mode: fill(question) for mode, question in self.questions.items()}
        return Wording(
            version=self.version, instructions=fill(self.instructions), record=self.record, questions=questions
        )


class Prompter(BaseModel, frozen=True):
    wording: Wording
    mode: Mode
    fields: bool
    labels: tuple[str, ...] = DEFAULT_SCALE.levels
    """What the model answers for each level."""
    examples: list[tuple[str, str]] = []
    """The text and grade of each training record that is shown."""

    @classmethod
    def from_template(cls, template: str, mode: Mode, *, fields: bool, scale: Scale = DEFAULT_SCALE) -> Self:
        labels = scale.levels
        # A server scores only an answer's first token, so levels that begin alike are asked for by number.
        if mode == "likelihood" and len({level[0].casefold() for level in labels}) < scale.size:
            labels = tuple(str(number) for number in range(1, scale.size + 1))
        file = validate(PromptFile, read_config(template, "configs/prompts"), f"Prompt {template}")
        wording = file.filled(scale, labels)
        shown = f"{wording.instructions} {wording.record} {wording.questions[mode]}"
        unnamed = [label for label in labels if not re.search(rf"(?<!\w){re.escape(label)}(?!\w)", shown)]
        if unnamed and labels != DEFAULT_SCALE.levels:
            raise InputError(f'Prompt {template} never offers the answer "{unnamed[0]}". List the grades with $grades.')
        return cls(wording=wording, mode=mode, fields=fields, labels=labels)

    def with_examples(self, train: Examples, per_class: int, seed: int) -> Self:
        """Drawn from each class's middle lengths, so that none is empty or crowds out the record."""
        random, lengths, rows = np.random.default_rng(seed), train.inputs.narrative.str.len_chars().to_numpy(), []
        for level in range(len(self.labels)):
            own = np.flatnonzero(train.truth == level)
            own = own[np.argsort(lengths[own], kind="stable")]
            rows += random.permutation(own[len(own) // 4 :][: max(per_class, len(own) // 3)])[:per_class].tolist()
        records = self.records(train.inputs) if rows else []
        examples = [(records[row], self.labels[train.truth[row]]) for row in random.permutation(rows).tolist()]
        return self.model_copy(update={"examples": examples})

    def records(self, inputs: Inputs) -> list[str]:
        fields = fields_as_text(inputs) if self.fields else [""] * len(inputs)
        return [
            Template(self.wording.record).substitute(fields=as_data(coded), narrative=as_data(narrative))
            for coded, narrative in zip(fields, inputs.narrative, strict=True)
        ]

    def messages(self, record: str) -> Messages:
        """What all records share comes first. There is no system turn, which Gemma's template lacks."""
        question, turns = self.wording.questions[self.mode], []
        for text, grade in self.examples:
            answer = json.dumps({"severity": grade, "confidence": EXAMPLE_CONFIDENCE}) if self.mode == "json" else grade
            turns += [("user", f"{text}\n{question}"), ("assistant", answer)]
        turns.append(("user", f"{record}\n{question}"))
        turns[0] = ("user", f"{self.wording.instructions}\n{turns[0][1]}")
        return [{"role": role, "content": content} for role, content in turns]


def as_data(text: str) -> str:
    """On one line, and with a space inside anything shaped like a special token."""
    return _TOKEN_OPENING.sub(r"\g<0> ", " ".join(text.split())) or "none given"


def fields_as_text(inputs: Inputs) -> list[str]:
    """Such as "speed limit 55, rollover no". A code is given as its label, and missing values are left out."""
    labels = [inputs.labels.get(name, {}) for name in inputs.fields.columns]

    def shown(value: str | float, meanings: Mapping[str, str]) -> str:
        return format(value, ".10g") if isinstance(value, float) else meanings.get(value, value)

    names = [name.replace("_", " ") for name in inputs.fields.columns]
    return [
        ", ".join(
            f"{name} {shown(value, meanings)}"
            for name, value, meanings in zip(names, row, labels, strict=True)
            if value is not None
        )
        for row in (inputs.fields.iter_rows() if names else [()] * len(inputs))
    ]
