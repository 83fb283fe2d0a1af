import json
import shutil
import subprocess
import sys
from importlib.metadata import version

import polars as pl
import pytest
import xlsxwriter

from triage import InputError
from triage.config.loading import load_config


def test_help_imports_nothing_heavy():
    code = "import sys, triage.cli; print({'polars', 'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("group", [[], ["review"]])
def test_help_cuts_no_description_short(cli, group):
    assert "..." not in cli(*group, "--help").stdout.partition("Commands:")[2]


def test_verify_says_what_it_cannot_rule_out_without_a_digest(cli, small_run):
    assert "add --digest or --key" in cli("verify", small_run.path).stdout
    assert "add --digest or --key" not in cli("verify", small_run.path, "--digest", small_run.digest).stdout


def test_a_table_that_a_run_lacks_is_answered_with_those_that_it_has(small_run):
    with pytest.raises(InputError, match=r"Choose from: .*frontier"):
        small_run.table("learning_curve")


@pytest.mark.slow
def test_init_then_run_then_verify_and_a_run_is_never_overwritten(cli, crashes, tmp_path):
    crashes.write_csv(tmp_path / "crashes.csv")
    assert "Inferred narrative: narrative." in cli("init", "crashes.csv", "--target", "SEVERITY").stdout
    summary = cli("run", "crashes.yaml", "--out", "run").stdout.splitlines()
    assert any(line.startswith("Severe crashes missed") for line in summary) and len(summary) <= 30
    assert "never overwritten" in cli("run", "crashes.yaml", "--out", "run", status=2).stderr
    assert json.loads(cli("verify", "run", "--json").stdout)["ok"]
    assert "Mirrored" in cli("mirror", "run").stdout


def test_verify_names_a_changed_file(cli, small_run, tmp_path):
    (shutil.copytree(small_run.path, tmp_path / "run") / "results.csv").write_text("forged")
    assert "results.csv" in cli("verify", "run", status=1).stdout


def test_score_writes_every_record_in_order(cli, small_run, crashes, tmp_path):
    crashes.drop("severity").write_csv(tmp_path / "new.csv")
    cli("score", small_run.path, "new.csv", "--out", "graded.csv", "--coverage", "0.5")
    graded = pl.read_csv(tmp_path / "graded.csv")
    assert graded.columns == ["record_id", "p_O", "p_BC", "p_KA", "decision", "deferred", "expected_cost", "reason"]
    assert graded["record_id"].equals(crashes["crash_id"])
    assert graded["reason"].is_not_null().equals(graded["deferred"])
    assert 0.3 < graded["deferred"].mean() < 0.7


def test_bad_input_exits_with_2_and_writes_nothing(cli, small_run, crashes, tmp_path):
    crashes.drop("light").write_csv(tmp_path / "new.csv")
    assert 'no column "light"' in cli("score", small_run.path, "new.csv", "--out", "graded.csv", status=2).stderr
    assert "also an input" in cli("score", small_run.path, "new.csv", "--out", "new.csv", status=2).stderr
    assert not (tmp_path / "graded.csv").exists()


def test_the_version_is_the_distributions(cli_process):
    assert cli_process("--version").stdout.split() == ["crash-triage", version("crash-triage")]


@pytest.mark.slow
def test_text_that_the_terminal_cannot_show_is_escaped(cli_process, tmp_path, monkeypatch):
    (tmp_path / "a\xf1o.csv").write_text("id,narrative\n1,The driver has dementia.\n")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    search = ["cohort", "a\xf1o.csv", "--terms", "dementia", "--out", "hits.csv"]
    assert "a\\xf1o.csv: 1 hits" in cli_process(*search).stdout
    assert json.loads(cli_process(*search, "--json").stdout)["files"][0]["name"] == "a\xf1o.csv"


def test_init_says_what_would_stop_a_run_and_keeps_the_read_options(cli, tmp_path):
    (tmp_path / "t.csv").write_text('severity,speed\n1,"1,250"\n4,"2,500"\n')
    printed = cli("init", "t.csv", "--read", "decimal=,").stdout
    assert "Settle this before a run" in printed
    assert '"4": LEVEL' in printed
    assert load_config(tmp_path / "t.yaml").data.read.decimal == ","


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run --data", "init", "evaluate", "score RUN", "cohort --terms dementia"])
def test_every_command_names_an_option_that_it_takes(cli, small_run, tmp_path, command):
    with xlsxwriter.Workbook(tmp_path / "two.xlsx") as book:
        for _ in range(2):
            pl.DataFrame({"a": [1], "b": [2]}).write_excel(book)
    words = [small_run.path if word == "RUN" else word for word in f"{command} two.xlsx --out out.csv".split()]
    assert "--read sheet=VALUE" in cli(*words, status=2).stderr
    assert 'no sheet "third"' in cli(*words, "--read", "sheet=third", status=2).stderr
