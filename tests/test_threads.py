import threading
from functools import partial

import pytest

from triage import threads
from triage.data.demo import demo_cohort


@pytest.fixture
def machine(monkeypatch):
    def have(cores):
        monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: range(cores), raising=False)

    return have


@pytest.mark.parametrize(("cores", "jobs", "share"), [(8, 2, 4), (8, 3, 2), (2, 3, 1), (2, 9, 1), (8, 1, 8), (1, 4, 1)])
def test_jobs_that_run_at_once_divide_the_cores(machine, cores, jobs, share):
    machine(cores)
    assert threads.at_once([threads.cores] * jobs) == [share] * jobs
    assert threads.cores() == cores


def test_results_keep_the_order_of_their_jobs_and_an_error_reaches_the_caller(machine):
    machine(4)
    assert threads.at_once([partial(pow, 2, power) for power in range(20)]) == [2**power for power in range(20)]
    with pytest.raises(ZeroDivisionError):
        threads.at_once([int, lambda: 1 / 0])


def test_a_job_with_one_core_starts_no_threads_of_its_own(machine):
    machine(2)

    def job():
        return set(threads.at_once([threading.get_ident] * 3)) == {threading.get_ident()}

    assert threads.at_once([job, job]) == [True, True]


@pytest.mark.slow
def test_a_run_is_the_same_on_any_number_of_cores_and_logs_every_fit(machine, quick_run, crashes):
    runs = []
    for cores in (1, 6):
        machine(cores)
        runs.append(quick_run(crashes.head(400), predictors=["late_fusion", "field_trees", "wide_trees"]))
    assert runs[0].predictions.equals(runs[1].predictions)
    assert runs[0].results.equals(runs[1].results)
    log = (runs[1].path / "run.log").read_text()
    assert (log.count("fitting wide_trees"), log.count("fitting field_trees")) == (3, 1)


def test_records_get_the_same_grades_on_any_number_of_cores(machine, small_run):
    records, grades = demo_cohort(seed=2, records=1600), []
    for cores in (1, 3):
        machine(cores)
        grades.append(small_run.score(records))
    assert grades[0].equals(grades[1])
