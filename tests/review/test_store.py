"""A queue under an old SQLite, and one that has been tampered with."""

import sqlite3
from contextlib import closing

import pytest

from triage.errors import CheckFailed, InputError
from triage.review import Queue, store
from triage.review.sheets import export_sheet


def tamper(queue, script):
    queue.close()
    with closing(sqlite3.connect(queue.path / store.DATABASE)) as database:
        database.executescript(script)


def test_a_narrative_that_was_tampered_with_is_not_exported(queue_of, tmp_path):
    queue = queue_of(1, columns={"narrative": ["The driver was ejected."]})
    tamper(queue, "DROP TRIGGER items_update; UPDATE items SET content = replace(content, 'ejected', 'unhurt')")
    with pytest.raises(CheckFailed, match="shown to reviewers are changed"):
        export_sheet(Queue(queue.path), [0], tmp_path / "sheet.csv")
    assert not (tmp_path / "sheet.csv").exists()


@pytest.mark.parametrize(("version", "needed"), [((3, 34, 1), "3.35"), ((3, 7, 17), "3.24")])
def test_sql_that_an_old_sqlite_cannot_parse_is_not_called_damage(queue_of, monkeypatch, version, needed):
    queue = queue_of(1)
    tamper(queue, "PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = replace(sql, 'DO UPDATE', 'DO NEWER')")
    monkeypatch.setattr(sqlite3, "sqlite_version_info", version)
    with pytest.raises(InputError, match=f"needs SQLite {needed}"):
        Queue(queue.path)
