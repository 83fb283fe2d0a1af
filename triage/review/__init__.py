"""A queue of records for people to answer one question about. Severity review, cohorts and studies all use it.

question = Question.of("Did an animal cause this crash?", ["yes", "no"])    # "cannot tell" is added
queue = create_queue(queue_beside(out), question, records, parent=digest, twice=0.2)
queue.progress().finished                   # False until people have run `triage review serve OUT`
queue.record("simulated", {"17": "yes"})    # or answer from code
queue.settled()                             # one row a record: its grade, and where that came from
queue.answers()                             # one row for each answer of each reviewer
"""

from triage.review.creation import create_queue
from triage.review.question import CANNOT_TELL, Answer, Question
from triage.review.queue import Queue
from triage.review.store import is_queue, queue_beside

__all__ = ["CANNOT_TELL", "Answer", "Question", "Queue", "create_queue", "is_queue", "queue_beside"]
