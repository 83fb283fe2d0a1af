import hmac

import polars as pl
import pytest

from triage.data.reader import read_table
from triage.errors import InputError
from triage.studies.misreporting.config import People
from triage.studies.misreporting.hospital import person_tokens
from triage.studies.misreporting.matching import candidate_pairs, keyed_tokens, link_probably, one_to_one, soundex

KEY = b"a key for the tests"
IDENTITY = ["given_name", "surname", "date_of_birth"]


@pytest.fixture(scope="module")
def febrl(data_dir):
    return [read_table(data_dir / f"studies/febrl4{side}.csv") for side in "ab"]


def found_and_true(febrl, links):
    left, right = (
        side["rec_id"].str.extract(r"(\d+)").gather(links[at])
        for side, at in zip(febrl, ["left", "right"], strict=True)
    )
    return len(links), (left == right).sum()


def test_soundex():
    names = pl.Series(["Ashcraft", "Tymczak", "Pfister", "O'Brien", "Ébert", "--", None])
    assert soundex(names).to_list() == ["A261", "T522", "P236", "O165", "E163", None, None]


def test_tokens_are_keyed_complete_and_blind_to_spelling():
    people = pl.DataFrame(
        [("Jon", "Smyth", "19550314", "m"), ("JOHN", "SMITH", "3/14/55", "Male"), ("John", "Unknown", "19550314", "M")],
        ["first_name", "surname", "birth_date", "sex"],
        orient="row",
    )
    token = hmac.digest(KEY, b"J500|S530|19550314|M", "sha256").hex()
    assert person_tokens(people, KEY).to_list() == [token, token, None]
    assert person_tokens(people, b"another key")[0] != token


def test_links_keep_to_the_window_and_take_the_nearest_day():
    left = pl.DataFrame({"token": ["a", "b", "c", None], "day": [10, 10, 10, 10]})
    right = pl.DataFrame({"token": ["a", "a", "b", "b", "c", None], "day": [11, 10, 9, 12, 11, 10]})
    assert one_to_one(candidate_pairs(left, right, ["token"])).rows() == [(0, 1, 0), (2, 4, 1)]


def test_a_block_that_is_too_coarse_is_refused_before_it_is_built():
    people = pl.DataFrame({"sex": ["F"] * 6000})
    with pytest.raises(InputError, match="finer fields"):
        candidate_pairs(people, people, ["sex"])


def test_exact_febrl_links(febrl):
    spelt = (keyed_tokens(side.select(IDENTITY).get_columns(), KEY).to_frame() for side in febrl)
    assert found_and_true(febrl, one_to_one(candidate_pairs(*spelt, ["token"]))) == (2079, 2079)
    columns = People(first_name="given_name", birth_date="date_of_birth", sex=None)
    sounded = (person_tokens(side, KEY, columns).to_frame() for side in febrl)
    assert found_and_true(febrl, one_to_one(candidate_pairs(*sounded, ["token"]))) == (2715, 2715)


def test_probabilistic_febrl_links(febrl):
    blocks, texts = [*IDENTITY, "postcode"], ["given_name", "surname", "suburb", "address_1"]
    assert found_and_true(febrl, candidate_pairs(*febrl, blocks)) == (185_046, 4991)
    links, _ = link_probably(*febrl, [*blocks, "suburb", "address_1", "street_number"], texts, blocks)
    assert found_and_true(febrl, links) == (4987, 4987)  # Precision 1 and recall 0.997; 0.995 and 0.99 are required.


def test_strangers_are_not_linked_when_few_people_are_in_both_tables(febrl):
    number = pl.col("rec_id").str.extract(r"(\d+)").cast(int)
    sides = febrl[0].filter(number < 2600), febrl[1].filter(number >= 2400)
    blocks = [*IDENTITY, "postcode"]
    found, true = found_and_true(
        sides, link_probably(*sides, [*blocks, "suburb"], [*IDENTITY[:2], "suburb"], blocks)[0]
    )
    assert true >= 190
    assert found - true <= 4
