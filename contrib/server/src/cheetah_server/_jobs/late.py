"""Corrects a job, even one that has ended, when the real outcome of a command replaces ``unknown``."""

from .._store import Connection, Row, jobs
from .course import Turn, conclusion, late_turn


def member_change(member: Row, turn: Turn, version: int) -> Row:
    kept = {key: member[key] for key in ("member", "commands", "steps")}
    changed = {"state": turn.state, "due_at": turn.due_at, "reason": turn.reason, "in_doubt": turn.in_doubt}
    return {**kept, **changed, "current": member["commands"][-1], "version": version}


def take_late_outcomes(connection: Connection, job_id: str) -> bool:
    """Returns whether there were any."""
    if not jobs.has_late_outcomes(connection, job_id) or not (
        job := jobs.load(connection, job_id, lock=True)
    ):
        return False
    values, step_count = {"version": job["version"] + 1}, len(job["plan"]["steps"])
    if members := jobs.members_settled_late(connection, job_id):
        changes = [member_change(each, late_turn(step_count, each), values["version"]) for each in members]
        jobs.update_members(connection, job_id, changes)
    if members and job["finished_at"]:
        values |= conclusion(job["halted"], jobs.count_states(connection, job_id))
        if values["status"] != job["status"]:  # It ends anew, which readers of events are told.
            values["finished_at"] = max(each["finished_at"] for each in (job, *members))
    jobs.update(connection, job_id, values)
    return True
