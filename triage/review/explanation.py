"""What the page tells a reviewer about a record, beyond what the queue stores of it."""

import re

from triage.data.records import UNREADABLE

OWN_ROWS, ROWS_OF = "Units and people", "Rows of "
"""How the field is named that holds the crash table's own rows, and how one for a detail table's rows begins."""
_CHANCE = re.compile(r"(?:^|, )([^,]+) (\d+)%")


def holds_detail_rows(field: str) -> bool:
    """Whether a queue's field has a line for each of a crash's units or people."""
    return field == OWN_ROWS or field.startswith(ROWS_OF)


def why_not_likeliest(suggestion: str | None, hint: str | None) -> str | None:
    """A sentence for when the hint, such as "O 50%, BC 30%, KA 20%", gives another grade a better chance."""
    chances = {grade: int(percent) for grade, percent in _CHANCE.findall(hint or "")}
    if suggestion not in chances or chances[suggestion] == max(chances.values()):
        return None
    likeliest = max(chances, key=chances.__getitem__)
    return f"{likeliest} is likelier, but the model also weighs how costly each kind of mistake would be."


def why_unreadable(hint: str | None) -> str | None:
    """The reason, if the record's row could not be read. It gives no grade away, so it is shown before the answer."""
    _, is_unreadable, reason = (hint or "").partition(f": {UNREADABLE} ")
    return f"This record could not be read from the file: {reason}" if is_unreadable else None
