"""Short chaos runs."""

import chaos
import pytest

pytestmark = pytest.mark.timeout(400)


def test_every_outcome_is_true_under_kills_and_cuts(new_database):
    problems, summary = chaos.run(400, database=(new_database() or [None])[-1], every=50)
    assert problems == []
    assert summary["applied"] > 200
    assert all(summary[fault] for fault in chaos.FAULTS)


def test_the_check_fails_without_the_journal():
    problems, _ = chaos.run(200, journal=False, faults=["stall_then_kill"], every=50)
    assert any("ran 2 times" in problem or "and ran" in problem for problem in problems)
