import numpy as np
import polars as pl
import pytest

from triage.data import rolling
from triage.data.records import roll_up


@pytest.mark.parametrize("window", [70, 1000])
def test_rolling_up_on_disk_gives_what_rolling_up_in_memory_does(tmp_path, monkeypatch, window):
    monkeypatch.setattr(rolling, "WINDOW_ROWS", window)
    monkeypatch.setattr(rolling, "BUCKETS", 5)
    rng = np.random.default_rng(0)
    rows = pl.DataFrame(
        {
            "record_id": rng.integers(150, size=400).astype(str),
            "narrative": rng.choice(["", "a", "b"], 400),
            "field.light": rng.choice(["dark", "day"], 400),
            "field.age": rng.random(400),
        }
    )
    assert pl.concat(rolling.roll_up_batches(rows.iter_slices(33), tmp_path)).equals(roll_up(rows))
    assert not list(tmp_path.iterdir())
