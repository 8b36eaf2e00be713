"""Format 2: more about each command, recorded output, shared job steps, suspensions, condemned files and events."""

import json
import re
import time

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

_SENSITIVE_KEPT_MS = 7 * 86_400_000

# Format 1 kept only the name. Of that name's tokens of the time, one that is still good gets the benefit of the doubt.
_GUESS_TOKENS = """
UPDATE commands SET token_id = coalesce(
    (SELECT token_id FROM jobs WHERE jobs.id = commands.job_id),
    (SELECT id FROM tokens
     WHERE kind = 'caller' AND name = commands.caller AND tokens.created_at <= commands.created_at
     ORDER BY revoked_at IS NOT NULL, expires_at IS NOT NULL, expires_at DESC LIMIT 1)
) WHERE unsettled
"""


def upgrade() -> None:
    op.add_column("tokens", sa.Column("suspended_at", sa.BigInteger()))
    op.add_column("commands", sa.Column("token_id", sa.Text()))
    op.add_column("commands", sa.Column("step_key", sa.Text()))
    op.add_column("commands", sa.Column("lost", sa.LargeBinary()))
    op.add_column("commands", sa.Column("traits", sa.LargeBinary()))
    op.add_column("commands", sa.Column("partial", sa.Boolean()))
    op.add_column("agents", sa.Column("restored_at", sa.BigInteger()))
    op.add_column("commands", sa.Column("streams", sa.LargeBinary()))
    op.add_column("commands", sa.Column("output_tail", sa.LargeBinary()))
    op.add_column("nodes", sa.Column("url", sa.Text()))
    op.create_table(
        "segments",
        sa.Column("command_id", sa.Text(), nullable=False),
        sa.Column("stop", sa.BigInteger(), nullable=False),
        sa.Column("start", sa.BigInteger(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("totals", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("command_id", "stop", "start"),
    )
    op.drop_index("commands_to_tidy", "commands")
    op.execute("ALTER TABLE commands RENAME COLUMN tidy_at TO erase_at")
    is_due = sa.text("erase_at IS NOT NULL")
    op.create_index(
        "commands_to_erase", "commands", ["erase_at"], sqlite_where=is_due, postgresql_where=is_due
    )
    has_step = sa.text("step_key IS NOT NULL")
    op.create_index(
        "commands_by_step", "commands", ["step_key"], sqlite_where=has_step, postgresql_where=has_step
    )
    op.create_index("blobs_by_location", "blobs", ["location"])
    op.create_table(
        "condemned",
        sa.Column("location", sa.Text(), nullable=False),
        sa.Column("command_id", sa.Text()),
        sa.PrimaryKeyConstraint("location"),
    )
    op.create_table(
        "job_steps",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("params", sa.LargeBinary(), nullable=False),
        sa.Column("sealed", sa.LargeBinary()),
        sa.Column("capture", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("job_steps_by_job", "job_steps", ["job_id"])
    op.execute(_GUESS_TOKENS)
    _date_unread_secrets(op.get_bind())
    _add_typed_results()
    _add_events()
    _add_attempts()
    _add_fleet()
    _keep_scopes(op.get_bind())


def _add_typed_results() -> None:
    op.add_column("commands", sa.Column("description", sa.Text()))
    op.add_column("commands", sa.Column("sealed_payload", sa.LargeBinary()))
    op.add_column("commands", sa.Column("mask_at", sa.BigInteger()))
    is_sealed = sa.text("sealed_payload IS NOT NULL")
    op.create_index(
        "commands_to_mask", "commands", ["mask_at"], sqlite_where=is_sealed, postgresql_where=is_sealed
    )


def _date_unread_secrets(connection: sa.Connection) -> None:
    """Sensitive commands that nobody has read get their whole term, from now."""
    unerased = sa.text("SELECT seq, options FROM commands WHERE erased IS NULL AND erase_at IS NULL")
    due = time.time_ns() // 1_000_000 + _SENSITIVE_KEPT_MS
    changes = [
        {"seq": seq, "due": due}
        for seq, options in connection.execute(unerased.execution_options(yield_per=10_000))
        if b"sensitive" in options and json.loads(options).get("sensitive")
    ]
    if changes:
        connection.execute(sa.text("UPDATE commands SET erase_at = :due WHERE seq = :seq"), changes)


def _add_fleet() -> None:
    op.add_column("agents", sa.Column("facts", sa.LargeBinary()))
    op.add_column("agents", sa.Column("rotation_due", sa.Boolean()))
    op.add_column("agents", sa.Column("rotated_at", sa.BigInteger()))
    op.create_table(
        "former_names",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("agent_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", "agent_id"),
    )
    op.add_column("commands", sa.Column("wants_evidence", sa.Boolean()))
    op.add_column("commands", sa.Column("fell_short", sa.Boolean()))
    op.execute("UPDATE commands SET wants_evidence = TRUE WHERE capture IS NOT NULL")
    op.execute(
        "UPDATE commands SET fell_short = TRUE "
        "WHERE status = 'applied' AND (exit_code <> 0 OR (exit_code IS NULL AND action = 'exec'))"
    )
    by_time = ["created_at", "seq"]
    op.create_index(
        "commands_with_evidence",
        "commands",
        by_time,
        sqlite_where=sa.text("wants_evidence = 1"),
        postgresql_where=sa.text("wants_evidence"),
    )
    failed = sa.text("(finished_at IS NOT NULL AND (status <> 'applied' OR fell_short))")
    op.create_index("commands_failed", "commands", by_time, sqlite_where=failed, postgresql_where=failed)


def _keep_scopes(connection: sa.Connection) -> None:
    """In format 1, ``!x`` in a selector was a name that no agent could have. So is ``-x``, and it still is."""
    for token_id, stored in connection.execute(sa.text("SELECT id, terms FROM tokens")).all():
        terms = json.loads(stored)
        if (on := terms.get("on")) and (kept := re.sub(r"(^|,)(\s*)!", r"\1\2-", on)) != on:
            values = {"id": token_id, "terms": json.dumps(terms | {"on": kept}).encode()}
            connection.execute(sa.text("UPDATE tokens SET terms = :terms WHERE id = :id"), values)


def _add_attempts() -> None:
    for name in ("steps", "reason", "fillings"):
        op.add_column("job_agents", sa.Column(name, sa.LargeBinary()))
    op.add_column("job_agents", sa.Column("due_at", sa.BigInteger()))
    op.add_column("job_agents", sa.Column("in_doubt", sa.Boolean()))
    op.create_index(
        "job_agents_in_doubt",
        "job_agents",
        ["job_id"],
        sqlite_where=sa.text("in_doubt = 1"),
        postgresql_where=sa.text("in_doubt"),
    )
    op.execute(
        "UPDATE job_agents SET in_doubt = TRUE WHERE state = 'failed' AND EXISTS ("
        "SELECT 1 FROM commands WHERE commands.id = job_agents.current "
        "AND (unsettled OR status = 'applied' AND coalesce(exit_code, 0) = 0))"
    )


def _add_events() -> None:
    op.add_column("commands", sa.Column("unrecorded", sa.Boolean()))
    op.add_column("agents", sa.Column("event_origin", sa.Text()))
    op.add_column("agents", sa.Column("event_seq", sa.BigInteger()))
    op.create_table(
        "events",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("agent", sa.Text()),
        sa.Column("agent_id", sa.Text()),
        sa.Column("caller", sa.Text()),
        sa.Column("command_id", sa.Text()),
        sa.Column("job_id", sa.Text()),
        sa.Column("action", sa.Text()),
        sa.Column("status", sa.Text()),
        sa.Column("exit_code", sa.Integer()),
        sa.Column("partial", sa.Boolean()),
        sa.Column("provisional", sa.Boolean()),
        sa.Column("replaces", sa.Text()),
        sa.Column("data", sa.LargeBinary()),
        sa.Column("emitted_at", sa.BigInteger()),
    )
    command = {
        "command_id": "NEW.id",
        **{name: f"NEW.{name}" for name in ("agent", "caller", "job_id", "action")},
    }
    ending = {name: f"NEW.{name}" for name in ("status", "exit_code", "partial")}
    ending |= {**command, "at": "NEW.finished_at", "provisional": "NEW.unsettled"}
    has_ended = "NEW.finished_at IS NOT NULL AND NEW.unrecorded IS NULL"
    is_held = "NEW.status = 'pending_approval'"
    job = {"job_id": "NEW.id", "caller": "NEW.caller"}
    agent = {"agent_id": "NEW.id", "agent": "NEW.name", "at": "NEW.seen_at"}
    restarted = "NEW.boot_id <> OLD.boot_id"  # So quickly that its last connection still seemed alive.

    _trigger(
        "command_arrives",
        "INSERT ON commands",
        ("command.ended", has_ended, ending),
        ("approval.requested", is_held, {**command, "at": "NEW.created_at"}),
    )
    replaces = "CASE WHEN OLD.finished_at IS NOT NULL THEN OLD.status END"
    _trigger(
        "command_ends",
        "UPDATE OF status ON commands",
        ("command.ended", f"{has_ended} AND OLD.unsettled", {**ending, "replaces": replaces}),
    )
    _trigger(
        "job_arrives", "INSERT ON jobs", ("approval.requested", is_held, {**job, "at": "NEW.created_at"})
    )
    _trigger(
        "job_ends",
        "UPDATE OF finished_at ON jobs",
        (
            "job.ended",
            "NEW.finished_at IS NOT NULL AND (OLD.finished_at IS NULL OR NEW.status <> OLD.status)",
            {**job, "at": "NEW.finished_at", "status": "NEW.status"},
        ),
    )
    _trigger(
        "agent_moves",
        "UPDATE OF node ON agents",
        ("agent.offline", f"OLD.node IS NOT NULL AND (NEW.node IS NULL OR {restarted})", agent),
        ("agent.online", f"NEW.node IS NOT NULL AND (OLD.node IS NULL OR {restarted})", agent),
    )


def _trigger(name: str, change: str, *events: tuple[str, str, dict[str, str]]) -> None:
    """After each row's ``change``, write those ``events`` that apply. Each is a type, a condition and columns."""
    inserts = " ".join(
        f"INSERT INTO events (type, {', '.join(columns)}) "
        f"SELECT '{kind}', {', '.join(columns.values())} WHERE {condition};"
        for kind, condition, columns in events
    )
    any_applies = " OR ".join(f"({condition})" for _, condition, _ in events)
    head = f"CREATE TRIGGER {name} AFTER {change} FOR EACH ROW WHEN ({any_applies})"
    if op.get_bind().dialect.name == "sqlite":
        op.execute(f"{head} BEGIN {inserts} END")
    else:
        op.execute(
            f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {inserts} RETURN NULL; END $$"
        )
        op.execute(f"{head} EXECUTE FUNCTION {name}()")
