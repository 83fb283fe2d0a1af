"""Which record a spreadsheet's row is about.

Excel rewrites the ids in a CSV file (007 to 7, a long one to 1.23E+17), so each row also has a key that survives.
"""

import math
import re
from collections import Counter, defaultdict

import polars as pl

from triage.errors import InputError
from triage.review.queue import Queue

KEY = "review_key"
_NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d*)?(?:e[+-]?\d+)?", re.IGNORECASE)
_ROUNDED = re.compile(r"\d{15}0+|[\d.,]+[eE]\+\d+")
_DATE = re.compile(r"(?:\d{1,4}|[a-z]{3,9})(?:[-/.: ]?(?:\d{1,4}|(?<=[-/. ])[a-z]{3,9})){1,5}", re.IGNORECASE)


def key_prefix(queue: Queue) -> str:
    """A row's key is this, and then its item's number."""
    return f"q{queue.digest[:6]}_"


class SheetIds:
    """Finds a row's record, by its key or by an id that a spreadsheet may have rewritten."""

    def __init__(self, queue: Queue, written: pl.Series, unkeyed: pl.Series) -> None:
        self.prefix = key_prefix(queue)
        self.ids = dict(queue.frame("SELECT item, record_id FROM work", item=int, record_id=str).iter_rows())
        self.listed = Counter(unkeyed)
        # One id that a spreadsheet would have rewritten shows that none was.
        self.as_exported = written.str.contains(r"^(?:0\d+|\d{15,}[1-9]0*)$").any()
        self.items: defaultdict[str, list[int]] = defaultdict(list)
        if len(unkeyed):
            for item, record_id in self.ids.items():
                self.items[_as_number(record_id)].append(item)

    def keyed(self, key: str, written: str | None) -> int:
        number = key.lower().removeprefix(self.prefix)
        if not re.fullmatch(r"\d{1,18}", number) or number == key or int(number) not in self.ids:
            raise InputError(f'the {KEY} "{key[:30]}" is not from this queue. Import it into the queue it came from.')
        if written is not None and not _could_become(self.ids[int(number)], written):
            raise InputError(
                f'the id "{written[:60]}" stands beside the {KEY} of "{self.ids[int(number)]}". If only some columns '
                f"were sorted, undo that; if the ids are right, delete the {KEY} column."
            )
        return int(number)

    def named(self, written: str | None) -> list[int]:
        if written is None:
            raise InputError("there is a grade but no record_id. Add the id, or delete the row.")
        items = self.items.get(_as_number(written), [])
        if self.as_exported:
            items = [item for item in items if self.ids[item] == written]
        spellings = sorted({self.ids[item] for item in items})
        if _ROUNDED.fullmatch(written) and spellings != [written]:
            raise InputError(
                f'a spreadsheet has rounded the id "{written}". Export to .xlsx, or keep the {KEY} column.'
            )
        if len(spellings) > 1:
            raise InputError(
                f'"{written}" could be {" or ".join(spellings[:3])}, as spreadsheets drop leading zeros. '
                f"Keep the export's {KEY} column."
            )
        if len(items) > self.listed[written]:
            raise InputError(f'{len(items)} queued records share the id "{written}". Keep the export\'s {KEY} column.')
        return items


def _as_number(record_id: str) -> str:
    """What a spreadsheet leaves of an id made of digits: no leading zeros, and 15 digits of precision."""
    found = re.fullmatch(r"0*(\d{1,15})(\d*)(?:\.0+)?", record_id)
    return found[1] + "0" * len(found[2]) if found else record_id


def _could_become(record_id: str, written: str) -> bool:
    """Whether opening and saving a CSV file in a spreadsheet could turn the one into the other."""
    if record_id.casefold() == written.casefold():
        return True
    if _NUMBER.fullmatch(record_id) and _NUMBER.fullmatch(written):
        rounding = 0.005 if "e" in written.lower() else 1e-14
        return math.isclose(*(float(text.replace(",", ".")) for text in (record_id, written)), rel_tol=rounding)
    # A date changes its form; an id of the same form is another id.
    forms = {re.sub(r"\d+", "0", text) for text in (record_id, written)}
    return len(forms) > 1 and all(_DATE.fullmatch(text) for text in (record_id, written)) and not record_id.isdigit()
