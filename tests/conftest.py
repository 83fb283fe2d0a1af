import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets."""
    if not (folder := os.environ.get("TRIAGE_DATA_DIR")):
        pytest.skip("TRIAGE_DATA_DIR does not name the folder of public data sets")
    return Path(folder).resolve()
