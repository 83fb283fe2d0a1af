import shutil
import subprocess
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from triage.shell import quoted


@pytest.mark.skipif(not shutil.which("sh"), reason="needs sh")
@given(st.text("añ $`\"'!\\%&;*~#()", max_size=8))
def test_sh_reads_back_any_argument(argument):
    command = f"printf %s {quoted(argument, windows=False)}"
    assert subprocess.run(["sh", "-c", command], capture_output=True, encoding="utf-8").stdout == argument


@pytest.mark.parametrize("windows", [True, False])
def test_ordinary_names_are_written_alike_for_every_shell(windows):
    cases = {
        PureWindowsPath(r"runs\2024"): "runs/2024",
        PureWindowsPath(r"C:\Ana's R&D\run (2)"): '"C:/Ana\'s R&D/run (2)"',
        PurePosixPath("-run"): "./-run",
        "a,b": '"a,b"',
    }
    assert {argument: quoted(argument, windows=windows) for argument in cases} == cases


def test_powershell_expands_no_variable_in_a_name():
    assert quoted("Ana's $run", windows=True) == "'Ana''s $run'"
    assert quoted(PureWindowsPath(r"\\host\d$\run"), windows=True) == '"//host/d$/run"'
