"""One agent's course through a job: what follows the end of each of its commands. Nothing here does I/O.

| Its command | Next |
|---|---|
| Succeeded | The next step. After one that restarts the agent, only once the agent is back. |
| Is known to have failed | Another attempt, while the step has retries. Then `on_failure`. |
| Was denied or cancelled, or may have run | `on_failure` |
| Never reached it, nor did any before | Nothing, since there is nothing to undo |
| May still be running | Nothing, since anything else would run beside it. Its late outcome is taken into account. |
"""

from dataclasses import dataclass

from .._commands.records import has_succeeded
from .._protocol1 import traits_of
from .._store import Row
from .request import AgentState, JobRequest


@dataclass(frozen=True)
class Turn:
    state: AgentState
    step: int | None = None  # To send now.
    due_at: int | None = None  # When to look again.
    reason: Row | None = None
    in_doubt: bool | None = None


def _reason(step: int, code: str, message: str) -> Row:
    """It quotes nothing of a command, since whoever sees the job sees this."""
    return {"step": step, "code": code, "message": message}


def _title(request: JobRequest, number: int) -> str:
    step, count = request.all_steps[number], len(request.steps)
    place = f"step {number + 1}" if number < count else f"on_failure step {number - count + 1}"
    return f"{place} ({step.name or step.action})"


def _is_known_failure(command: Row) -> bool:
    if command["status"] == "applied":
        return bool(command["exit_code"] or (command["partial"] and not command["payload_lost"]))
    return command["status"] in ("failed", "expired") and not command["cancel_requested"]


def _is_away(member: Row) -> bool:
    """Whether its command restarts it, and no new process has connected yet."""
    is_back = member["node"] and member["boot_id"] != member["sent_to"]
    return bool(traits_of(member).get("restarts")) and not is_back


def next_turn(request: JobRequest, member: Row, halted: Row | None, now: int) -> Turn:
    """``member`` is as `members_between_steps` gives it. A ``halted`` job sends nothing more."""
    number, state, reason = member["steps"][-1], member["state"], member["reason"]
    step, is_recovering = request.all_steps[number], state == "recovering"
    stopped = halted and _reason(number, halted["code"], halted["message"])

    def fail(code: str, what: str) -> Turn:
        why = _reason(number, code, f"{_title(request, number)} {what}")
        if is_recovering:
            return Turn("failed", reason={**reason, "message": f"{reason['message']}; then {why['message']}"})
        if request.on_failure and not (halted or member["unsettled"] or member["is_untouched"]):
            return Turn("recovering", len(request.steps), reason=why)
        if request.on_failure:
            why["message"] += ", and on_failure was not run"
        return Turn("failed", reason=why, in_doubt=member["unsettled"] or None)

    if has_succeeded(member):
        is_last = number + 1 == len(request.all_steps if is_recovering else request.steps)
        if _is_away(member):
            if halted and halted["code"] == "cancelled":
                return Turn("failed", reason=reason) if is_recovering else Turn("cancelled", reason=stopped)
            if now < (due_at := member["due_at"] or now + step.return_within_ms):
                return Turn(state, due_at=due_at, reason=reason)
            within = f"{step.return_within_ms / 1000:g} s"
            return fail("agent_not_back", f"was applied, but the agent was not back within {within}")
        if is_last:
            return Turn("failed" if is_recovering else "succeeded", reason=reason)
        if halted:
            return Turn("failed" if is_recovering else "cancelled", number + 1, reason=reason or stopped)
        return Turn(state, number + 1, reason=reason)

    was_cut_short = member["status"] == "cancelled" or member["cancel_requested"] or member["due_at"]
    if halted and was_cut_short and not is_recovering:
        return Turn("cancelled", reason=stopped, in_doubt=member["unsettled"] or None)
    attempts = member["steps"].count(number)
    if _is_known_failure(member) and attempts <= step.retries and not halted:
        due_at = member["due_at"] or now + step.retry_delay_ms
        return (
            Turn(state, number, reason=reason) if due_at <= now else Turn(state, due_at=due_at, reason=reason)
        )
    if member["status"] == "unknown":
        return fail("step_unknown", "may still be running" if member["unsettled"] else "may have run")
    return fail("step_failed", f"failed {attempts} times" if attempts > 1 else "failed")


def late_turn(step_count: int, member: Row) -> Turn:
    """For an agent that was given up on, now that it has said how its command ended."""
    number = member["steps"][-1]
    if has_succeeded(member) and number + 1 == step_count and not _is_away(member):
        return Turn("succeeded")
    if member["state"] == "cancelled":
        return Turn("cancelled", reason=member["reason"])
    if has_succeeded(member):
        code, what = "step_late", "succeeded"
    else:
        code, what = (
            ("step_unknown", "may have run") if member["status"] == "unknown" else ("step_failed", "failed")
        )
    message = f"step {number + 1} {what}, but the job had given up on the agent by then and ran nothing more"
    return Turn("failed", reason=_reason(number, code, message))


def conclusion(halted: Row | None, counts: dict[str, int]) -> Row:
    """The ``status`` and ``halted`` of a job whose agents have all ended."""
    all_succeeded = counts["succeeded"] == sum(counts.values())
    if halted and all_succeeded and halted["code"] in ("token_revoked", "job_stopped"):
        halted = None  # It stopped nothing.
    return {
        "status": halted["status"] if halted else "succeeded" if all_succeeded else "failed",
        "halted": halted,
    }
