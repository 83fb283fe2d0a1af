import pytest
from hypothesis import given
from hypothesis import strategies as st

from triage import InputError
from triage.config import Config
from triage.config.loading import load_config, parse_assignments


@pytest.mark.parametrize("name", ["demo", "ciss", "sgo", "cris"])
@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_shipped_configs_load_and_survive_json(name, recipe):
    config = load_config(name, {"recipe": recipe})
    assert Config.model_validate(config.model_dump(mode="json")) == config


def test_an_override_beats_the_file_which_beats_the_recipe(tmp_path):
    (path := tmp_path / "mine.yaml").write_text("recipe: paper\nbalanced: false\nseed: 1\ndata: {path: crashes.csv}")
    config = load_config(path, parse_assignments(["seed=3", "settings=[full]"]))
    assert (config.seed, config.settings, config.balanced, config.data.prefer_bins) == (3, ["full"], False, True)
    assert config.data.path == str(tmp_path / "crashes.csv")


def test_tables_in_a_configs_place_are_pointed_to_data(tmp_path):
    (tmp_path / "crashes.csv").write_text("id,severity\n1,1: PDO\n2,2: MI\n")
    for tables in (tmp_path, tmp_path / "crashes.csv"):
        with pytest.raises(InputError, match="pass it with --data"):
            load_config(tables)


def test_severity_codes_stay_as_written(tmp_path):
    (path := tmp_path / "mine.yaml").write_text("data: {severity_map: {010: K, No: O, 4: A}}")
    assert load_config(path).data.severity_map == {"010": "K", "No": "O", "4": "A"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: {narative: x}", 'data: unknown key "narative". Did you mean "narrative"'),
        ("recipe: papr", 'Did you mean "paper"'),
        ("decision: {cost: [[0, 1], [1, 0]]}", "needs 3 rows"),
        ("decision: {cost: [[0, 1, 2], [1, 0, 2], [-5, 3, 0]]}", "negative"),
        ("decision: {cost: [[1, 0, 0], [0, 1, 0], [0, 0, 1]]}", "diagonal"),
        ("decision: {cost: [[0, 1, 2], [1, 0, 2], [1.0e+300, 3, 0]]}", "only their ratios"),
        ("decision: {coverage: 70}", "decision.coverage"),
        ("split: {by: group}", "split.column"),
        ("split: {test: 0.6, validation: 0.5}", "nothing to train on"),
        ("data: {bins: {speed: [50, 30]}}", "rising"),
        ("seed: 1\nseed: 2", "line 2"),
        ("data: {severity_map: {1:K, 2:A}}", "colon needs a space"),
        ("a: &a [1]\nb: *a", "alias"),
        ("a: " + "[" * 5000, "nested"),
        ("#" * 2_000_000, "bytes"),
        ("id,severity\n1,K", "--data"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_config_names_its_fault(tmp_path, text, message):
    (path := tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(path)


@pytest.mark.parametrize(("key", "value"), [("decimal", ","), ("separator", "|"), ("date_format", "%d/%m/%Y")])
def test_a_read_option_is_set_as_the_messages_spell_it(key, value):
    assert getattr(load_config(None, parse_assignments([f"data.read.{key}={value}"])).data.read, key) == value


KEYS = st.sampled_from([*Config.model_fields, "data.bins", "data.read", "split.by", "decision.cost", "models.x", ""])


@given(KEYS, st.text("[]{}:,-.01ab &*!'\n", max_size=12))
def test_any_assignment_gives_a_config_or_a_message(key, value):
    try:
        assert isinstance(load_config("demo", parse_assignments([f"{key}={value}"])), Config)
    except InputError as error:
        assert str(error)
