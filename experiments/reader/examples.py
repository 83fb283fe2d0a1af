"""Model-labelled passages for the reader to learn from, drawn from grammar/ and then roughened.

In a grammar file, `[name]` starts or adds to a list, whose choices are parted by `|` or a new line. `(a|b|)` is a
choice too, `{name}` draws from a list, and `<kind>` starts a clause of that kind. `{coined}` is a made-up word.
"""

import random
import re
from collections.abc import Iterator
from pathlib import Path
from string import ascii_lowercase

from triage.leakage.reader import OUTCOMES, Kind
from triage.leakage.tagger import WORD, normal_form

KINDS = {kind.value: kind for kind in Kind} | {"denial": Kind.NO_INJURY, "severe": Kind.SEVERE_INJURY}
SHORTHAND = {"vehicle": "veh", "driver": "drvr", "passenger": "pass", "with": "w /", "and": "&", "hospital": "hosp"}
SHORTHAND |= {"left": "lt", "right": "rt", "injuries": "inj", "reported": "rptd", "possible": "poss", "at": "@"}
DROPPED_IN_NOTES = {"the", "a", "an", "was", "were", "his", "her", "is", "that"}

Choices = list[list["str | Choices"]]
Passage = list[tuple[Kind, list[str]]]


def parse(tokens: Iterator[str]) -> Choices:
    choices: Choices = [[]]
    for token in tokens:
        if token == ")":
            break
        if token == "|":
            choices.append([])
        else:
            choices[-1].append(parse(tokens) if token == "(" else token)
    return choices


def plain_words() -> list[str]:
    return sorted(set((Path(__file__).parent / "plain_words.txt").read_text().split()))


def read_grammar() -> dict[str, Choices]:
    lists: dict[str, Choices] = {}
    for file in sorted((Path(__file__).parent / "grammar").glob("*.txt")):
        for line in file.read_text(encoding="utf-8").splitlines():
            if heading := re.fullmatch(r"\[([a-z ]+)\]", line):
                choices = lists.setdefault(heading[1], [])
            elif line and not line.startswith("# "):
                choices += parse(iter(re.findall(r"[()|]|\{[^}]+\}|[^()|{]+", line)))
    return lists | {"plain": [[word] for word in plain_words()]}


def words_of(text: str) -> list[str]:
    return [normal_form(word) for word in re.findall(WORD, text)]


class Writer:
    def __init__(self, seed: int) -> None:
        self.random, self.grammar = random.Random(seed), read_grammar()
        self.words = sorted(set(re.findall("[a-z]{4,}", str(self.grammar))))

    def passage(self) -> Passage:
        """One sentence, or several that have lost their punctuation."""
        chance = self.random.random
        if chance() < 0.25:
            clauses = [clause for _ in range(self.random.randint(1, 5)) for clause in self.sentence()]
            clauses = [(kind, [word for word in words if word.isalnum()]) for kind, words in clauses]
        else:
            clauses = self.sentence()
            if chance() < 0.15:
                words = self.random.choice(clauses)[1]
                at = self.random.randint(1, len(words))
                words[at:at] = ["(", *words_of(self.draw(self.grammar["aside"])), ")"]
            if chance() < 0.85:
                clauses[-1][1].append(".")
        is_note, slips = chance() < 0.15, self.random.choice([0, 0, 0.05, 0.2])
        roughened = [(kind, self.roughen(words, kind in OUTCOMES, is_note, slips)) for kind, words in clauses]
        return [(kind, words) for kind, words in roughened if words]

    def sentence(self) -> Passage:
        parts = re.split(r"<(\w+)>", self.draw(self.grammar["sentence"]))[1:]
        return [(KINDS[kind], words_of(text)) for kind, text in zip(parts[::2], parts[1::2], strict=True)]

    def draw(self, choices: Choices) -> str:
        parts = []
        for part in self.random.choice(choices):
            if not isinstance(part, str):
                parts.append(self.draw(part))
            elif part == "{coined}":
                parts.append(self.coin())
            else:
                parts.append(self.draw(self.grammar[part[1:-1]]) if part[0] == "{" else part)
        return "".join(parts)

    def coin(self) -> str:
        """The start of one word and the end of another, which stands for any word that the reader has not met."""
        first, second = self.random.sample(self.words, 2)
        return first[: self.random.randint(2, 3)] + self.random.choice("aeiou") + second[-self.random.randint(2, 4) :]

    def roughen(self, words: list[str], is_outcome: bool, is_note: bool, slips: float) -> list[str]:
        chance, rough = self.random.random, []
        for word in words:
            if rough and chance() < 0.04:
                rough += words_of(self.draw(self.grammar["aside"]))
            if is_note and word in DROPPED_IN_NOTES:
                continue
            if is_note and word in SHORTHAND and chance() < 0.6:
                rough += SHORTHAND[word].split()
            elif word.isalpha() and len(word) > 3 and chance() < (0.004 if is_outcome else 0.03):
                rough.append(self.coin())
            elif word.isalpha() and len(word) > 3 and chance() < slips:
                rough += self.misspell(word).split()
            elif word.isalpha() and rough and rough[-1].isalpha() and chance() < slips / 2:
                rough[-1] += word
            else:
                rough.append(word)
        return rough

    def misspell(self, word: str) -> str:
        at = self.random.randrange(1, len(word) - 1)
        before, letter, after = word[:at], word[at], word[at + 1 :]
        return self.random.choice(
            [
                before + after,
                before + after[0] + letter + after[1:],
                before + letter + letter + after,
                before + self.random.choice("aeiou" if letter in "aeiou" else ascii_lowercase) + after,
                before + letter + self.random.choice("aeiou") + after,
                f"{before} {letter}{after}",
                word[0] + re.sub("[aeiou]", "", word[1:]) if len(word) > 6 else word + "e",
            ]
        )
