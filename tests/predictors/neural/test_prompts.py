import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from triage import InputError
from triage.predictors.neural.answers import NO_GRADE, UNREADABLE, read_answer
from triage.predictors.neural.cache import fingerprint
from triage.predictors.neural.prompts import Prompter, as_data
from triage.probability import softmax
from triage.severity import DEFAULT_SCALE, KNOWN_SCALES

LEVELS = DEFAULT_SCALE.levels
SPECIAL = ["<|im_end|>", "<start_of_turn>", "[INST]", "</s>", "<think>", "<｜end▁of▁sentence｜>"]


@given(st.lists(st.sampled_from([*SPECIAL, "<", "[", "|", "\n", "[MASK_SEVERITY]"]) | st.text(max_size=3)))
def test_no_special_token_or_new_line_survives_in_a_narrative(pieces):
    text = as_data("".join(pieces))
    assert not any(token in text for token in [*SPECIAL, "\n"])


def test_template_syntax_and_ordinary_text_stay_as_written(inputs_of):
    narrative = "Paid $fields ${narrative} {{ 7*7 }} {0} at <30 mph, [MASK_SEVERITY]."
    (record,) = Prompter.from_template("v1", "likelihood", fields=True).records(inputs_of(narrative))
    assert record == f"Fields: speed limit 55\nNarrative: {narrative}\n"


def test_examples_are_training_rows_of_each_class_with_their_own_grades(training):
    prompter = Prompter.from_template("v1", "likelihood", fields=True).with_examples(training.train, 2, seed=0)
    *turns, last = prompter.messages("The record.")
    days = [int(re.search(r"day (\d+)", turn["content"])[1]) for turn in turns[::2]]
    assert len(set(days)) == 6
    assert max(days) < len(training.train.truth)
    assert [turn["content"] for turn in turns[1::2]] == [LEVELS[day % 3] for day in days]
    assert last["content"].startswith("The record.")


def test_a_template_that_leaves_out_the_narrative_is_refused(tmp_path):
    (file := tmp_path / "mine.yaml").write_text(
        "{version: a, instructions: b, record: $text, questions: {likelihood: c, json: d}}"
    )
    with pytest.raises(InputError, match=r"record: use \$narrative"):
        Prompter.from_template(str(file), "json", fields=True)


@pytest.mark.parametrize("wrapper", ["%s", "```json\n%s\n```", '<think>{"severity": "O"}?</think> %s'])
def test_a_json_answer_gives_its_grade_its_confidence(wrapper):
    answer = read_answer({"text": wrapper % '{"severity": "KA", "confidence": 0.8}'}, "json", LEVELS)
    assert softmax(answer.logits) == pytest.approx([0.1, 0.1, 0.8])


@pytest.mark.parametrize(
    "text",
    [
        *(None, "", "KA", '{"severity": "KA"}', '{"severity": "bad", "confidence": 1}'),
        *(f'{{"severity": "KA", "confidence": {value}}}' for value in ("80", "NaN", "true", '"high"')),
        '{"severity": "O", "confidence": 1} or {"severity": "KA", "confidence": 1}',
        '<think>perhaps {"severity": "O", "confidence": 1}',
    ],
)
def test_a_bad_json_answer_is_never_guessed_at(text):
    answer = read_answer({"text": text}, "json", LEVELS)
    assert answer.failure == UNREADABLE
    assert np.isnan(answer.logits).all()


def test_top_tokens_are_summed_by_grade_and_an_unlisted_grade_is_bounded(server):
    answer = read_answer(server.completion("K", {"K": 0.4, " KA": 0.2, "B": 0.2, "Ok": 0.01})[1], "likelihood", LEVELS)
    assert np.exp(answer.logits) == pytest.approx([0.01, 0.2, 0.6])
    assert answer.bounded
    assert (
        read_answer(server.completion("Well", {"Well": 0.99, "O": 1e-6})[1], "likelihood", LEVELS).failure == NO_GRADE
    )


@pytest.mark.parametrize("mode", ["likelihood", "json"])
def test_the_wording_of_v1_on_the_default_scale_never_changes(mode):
    wording = Prompter.from_template("v1", mode, fields=True).wording
    assert fingerprint(wording.model_dump()) == "c13a932d3d79086d2cb37a692bbd6a76ad2527b362a1028f0f68f6c413cde85b"


def test_the_prompt_lists_the_scale_and_numbers_levels_that_begin_alike():
    def prompt(scale, mode):
        return Prompter.from_template("v1", mode, fields=True, scale=KNOWN_SCALES[scale]).messages("")[0]["content"]

    assert "\nA: serious injury\nK: fatal injury\n" in prompt("kabco", "likelihood")
    assert "\n1: slight\n2: serious\n3: fatal\n" in prompt("stats19", "likelihood")
    assert '"slight" or "serious" or "fatal"' in prompt("stats19", "json")


def test_a_prompt_file_that_spells_out_its_grades_is_kept_as_written_and_refused_on_another_scale(tmp_path):
    (file := tmp_path / "mine.yaml").write_text(
        "{version: a, instructions: Over $$5 or $x, record: $narrative, questions: {likelihood: O BC KA, json: d}}"
    )
    assert Prompter.from_template(str(file), "likelihood", fields=True).wording.instructions == "Over $$5 or $x"
    with pytest.raises(InputError, match='never offers the answer "C"'):
        Prompter.from_template(str(file), "likelihood", fields=True, scale=KNOWN_SCALES["kabco"])


@pytest.mark.parametrize("size", range(2, 8))
def test_a_stated_grade_stays_first_however_low_its_confidence(size):
    answer = read_answer({"text": '{"severity": "b", "confidence": 0}'}, "json", tuple("abcdefg"[:size]))
    assert np.exp(answer.logits).sum() == pytest.approx(1)
    assert answer.logits.argmax() == 1
