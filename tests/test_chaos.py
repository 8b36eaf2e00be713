"""Short chaos runs."""

import pytest
from chaos import big_job, full_disk, mass_stops, outages, streams

pytestmark = pytest.mark.timeout(400)


@pytest.fixture
def database(new_database):
    return (new_database() or [None])[-1]


def test_every_outcome_is_true_under_kills_and_cuts(database):
    problems, summary = outages.run(400, database=database, every=50)
    assert problems == []
    assert summary["applied"] > 200
    assert summary["events"] > 400
    assert all(summary[fault] for fault in outages.FAULTS)


@pytest.mark.extended
def test_the_check_fails_without_the_journal():
    problems, _ = outages.run(200, journal=False, faults=["stall_then_kill"], every=50)
    assert any("ran 2 times" in problem or "and ran" in problem for problem in problems)


def test_every_byte_arrives_once_or_the_command_says_that_it_did_not():
    problems, summary = streams.run(40, size=2_000_000)
    assert problems == []
    assert all(summary[each] for each in ("applied", "cut_caller", "cut_agent", "kill_agent", "kill_node_0"))


@pytest.mark.extended
def test_no_process_outlives_its_command_however_many_stop_at_once():
    problems, summary = mass_stops.run(24, bystanders=100, timeout_ms=4000)
    assert problems == []
    assert summary == {"bystanders": 100, "cancelled": 48, "failed": 24, "unknown": 24}


@pytest.mark.extended
def test_a_full_disk_refuses_new_work_keeps_results_and_can_be_cleaned_up():
    problems, summary = full_disk.run()
    assert problems == []
    assert summary["taken"] > 10


@pytest.mark.extended
def test_a_jobs_params_are_stored_once_and_reach_every_agent(database):
    problems, summary = big_job.run(100, database=database)
    assert (problems, summary["agents"]) == ([], 100)
