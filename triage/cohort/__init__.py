"""Finds the records whose narratives hold a term, and has people confirm them.

found = find_cohort(["2023.csv", "2024.csv"], "dementia", "hits.csv")
confirmation_queue("hits.csv")             # what `triage review serve hits.csv` shows
write_confirmed("hits.csv", "cohort.csv")  # the hits answered yes, for `triage run`
"""

from triage.cohort.confirmation import confirmation_queue, confirmed, write_confirmed
from triage.cohort.funnel import Cohort, Funnel, open_cohort
from triage.cohort.search import find_cohort

__all__ = ["Cohort", "Funnel", "confirmation_queue", "confirmed", "find_cohort", "open_cohort", "write_confirmed"]
