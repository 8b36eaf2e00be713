"""The schema. A change here needs a migration, and a test compares the two.

Times are milliseconds on the database's clock. JSON is stored as its bytes, because PostgreSQL's
text and jsonb types refuse NUL.
"""

from typing import Any

import sqlalchemy as sa

from cheetah_core.protocol import decode, encode

FORMAT = 2  # The newest migration's revision.

Row = dict[str, Any]

HAS_FAILED = "(finished_at IS NOT NULL AND (status <> 'applied' OR fell_short))"


class Json(sa.TypeDecorator[Any]):
    impl = sa.LargeBinary
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> bytes | None:
        return None if value is None else encode(value)

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> Any:
        return None if value is None else decode(value)


metadata = sa.MetaData()


def _required(name: str, kind: Any = sa.Text, *constraints: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, *constraints, nullable=False, **options)


def _serial() -> sa.Column[int]:
    return sa.Column("seq", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> sa.Index:
    # SQLite uses a partial index only if the query spells its condition the same way.
    spelt = f"{where} = 1" if where.isidentifier() else where
    # The migrations make it on both databases. Naming PostgreSQL here too would load its dialect at every start.
    return sa.Index(name, *columns, unique=unique, sqlite_where=sa.text(spelt))


settings = sa.Table(
    "settings", metadata, sa.Column("name", sa.Text, primary_key=True), _required("value", sa.LargeBinary)
)

nodes = sa.Table(
    "nodes",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    _required("realm"),
    _required("seen_at", sa.BigInteger),
    sa.Column("url", sa.Text),  # For the other nodes.
)

tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    _required("hash", unique=True),
    _required("kind"),  # caller, join or session
    _required("name"),
    sa.Column("parent_id", sa.Text),  # The token that made a session or a join string.
    _required("terms", Json),  # A caller's role and scope, or the labels that a join string gives.
    sa.Column("uses_left", sa.Integer),
    _required("created_by"),
    _required("created_at", sa.BigInteger),
    sa.Column("expires_at", sa.BigInteger),
    sa.Column("revoked_at", sa.BigInteger),
    sa.Column("suspended_at", sa.BigInteger),  # By a restore, until an admin resumes it.
)

agents = sa.Table(
    "agents",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    _required("realm"),  # Empty, except for an embedded run, which sees only its own agent.
    _required("name"),
    _required("hash", unique=True),
    _required("labels", Json),
    _required("epoch", sa.BigInteger),  # Counts connections. Only the latest may write.
    sa.Column("node", sa.Text),  # Null while offline.
    sa.Column("boot_id", sa.Text),
    sa.Column("description", sa.Text),
    sa.Column("targets", Json),
    _required("enrolled_at", sa.BigInteger),
    sa.Column("seen_at", sa.BigInteger),  # When it last connected or disconnected.
    sa.Column("revoked_at", sa.BigInteger),
    sa.Column("restored_at", sa.BigInteger),  # While set, it is suspended: it gets no commands.
    sa.Column("event_origin", sa.Text),  # With the next, it names the last event that was stored for it.
    sa.Column("event_seq", sa.BigInteger),
    sa.Column("facts", Json),
    sa.Column("rotation_due", sa.Boolean),  # It is to be asked for a new credential.
    sa.Column("rotated_at", sa.BigInteger),
    _partial("agents_by_name", "realm", "name", where="revoked_at IS NULL", unique=True),
)

# A command that has ended keeps the name that it was sent to, so that a rename rewrites no history.
former_names = sa.Table(
    "former_names",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("agent_id", sa.Text, primary_key=True),
)

# What agents say that they can do. A fleet has few distinct ones.
descriptions = sa.Table(
    "descriptions", metadata, sa.Column("digest", sa.Text, primary_key=True), _required("body", Json)
)

commands = sa.Table(
    "commands",
    metadata,
    _serial(),
    _required("id", unique=True),
    sa.Column("agent_id", sa.Text),
    _required("agent"),
    _required("action"),
    _required("caller"),
    _required("status"),
    _required("unsettled", sa.Boolean),  # Not final, or "unknown" until its agent returns.
    sa.Column("started", sa.Boolean),
    _required("params", sa.LargeBinary),  # Masked.
    sa.Column("sealed", sa.LargeBinary),  # The real params, if they differ. Erased at the end.
    sa.Column("capture", Json),
    _required("options", Json),  # The rest of the request.
    _required("read_only", sa.Boolean),
    _required("has_blobs", sa.Boolean),
    _required("wants_dom", sa.Boolean),
    sa.Column("request_mac", sa.LargeBinary),
    sa.Column("idempotency_mac", sa.LargeBinary),
    sa.Column("job_id", sa.Text),
    sa.Column("approved_by", sa.Text),
    _required("deadline", sa.BigInteger),  # For approval, and then for delivery.
    sa.Column("journal_id", sa.Text),
    sa.Column("boot_id", sa.Text),
    _required("cancel_requested", sa.Boolean),
    _required("lease_lost", sa.Boolean),
    _required("payload_lost", sa.Boolean),
    sa.Column("error", Json),
    sa.Column("exit_code", sa.Integer),
    sa.Column("payload_blob", sa.Text),
    sa.Column("erased", Json),
    _required("progress_dropped", sa.Boolean),
    sa.Column(
        "erase_at", sa.BigInteger
    ),  # When to erase a sensitive command, a copy's files or bulky progress.
    _required("created_at", sa.BigInteger),
    sa.Column("sent_at", sa.BigInteger),
    sa.Column("started_at", sa.BigInteger),
    sa.Column("finished_at", sa.BigInteger),
    sa.Column("payload", sa.LargeBinary),
    sa.Column("token_id", sa.Text),  # Its caller's. The command is not sent once that is dead.
    sa.Column("step_key", sa.Text),  # If set, that row of job_steps has its params, sealed and capture.
    sa.Column("lost", Json),
    sa.Column("partial", sa.Boolean),
    sa.Column("streams", Json),
    sa.Column("output_tail", sa.LargeBinary),  # The pieces that came with the result.
    sa.Column("traits", Json),  # Its descriptor's. Null if that had none to give.
    sa.Column("unrecorded", sa.Boolean),  # A question of the server's own, which leaves no record or event.
    sa.Column("wants_evidence", sa.Boolean),
    sa.Column("fell_short", sa.Boolean),  # It was applied, and yet a job counts it as a failure.
    sa.Column("description", sa.Text),  # How its agent's began, when that gave the result.
    sa.Column("sealed_payload", sa.LargeBinary),  # The real one, until its caller has had its secrets.
    sa.Column("mask_at", sa.BigInteger),  # When to erase that at the latest. It stays set afterwards.
    sa.Index("commands_by_time", "created_at", "seq"),
    sa.Index("commands_by_agent", "agent", "created_at", "seq"),
    sa.Index("commands_by_action", "action", "created_at", "seq"),
    sa.Index("commands_by_caller", "caller", "created_at", "seq"),
    sa.Index("commands_by_status", "status", "created_at", "seq"),
    _partial("commands_by_job", "job_id", "created_at", "seq", where="job_id IS NOT NULL"),
    _partial("commands_by_step", "step_key", where="step_key IS NOT NULL"),
    _partial("commands_with_dom", "created_at", "seq", where="wants_dom"),
    _partial("commands_with_evidence", "created_at", "seq", where="wants_evidence"),
    _partial("commands_failed", "created_at", "seq", where=HAS_FAILED),
    _partial("commands_unsettled", "agent_id", "seq", where="unsettled"),
    _partial("commands_to_erase", "erase_at", where="erase_at IS NOT NULL"),
    _partial("commands_to_mask", "mask_at", where="sealed_payload IS NOT NULL"),
    _partial("commands_by_key", "idempotency_mac", where="idempotency_mac IS NOT NULL", unique=True),
)

tags = sa.Table(
    "tags",
    metadata,
    sa.Column("tag", sa.Text, primary_key=True),
    sa.Column("created_at", sa.BigInteger, primary_key=True),
    sa.Column("seq", sa.BigInteger, primary_key=True),
    sa.Index("tags_by_command", "seq"),
)

progress = sa.Table(
    "progress",
    metadata,
    sa.Column("command_id", sa.Text, primary_key=True),
    sa.Column("seq", sa.BigInteger, primary_key=True),
    _required("event", sa.LargeBinary),
)

# Recorded output, a few megabytes to a blob. Two nodes that overlap in recording it may both keep theirs.
segments = sa.Table(
    "segments",
    metadata,
    sa.Column("command_id", sa.Text, primary_key=True),
    sa.Column("stop", sa.BigInteger, primary_key=True),
    sa.Column("start", sa.BigInteger, primary_key=True),
    _required("sha256"),
    _required("totals", Json),  # How much of each stream there is up to its stop.
)

blobs = sa.Table(
    "blobs",
    metadata,
    sa.Column("sha256", sa.Text, primary_key=True),
    _required("size", sa.BigInteger),
    _required("location"),  # Unique to this copy, so deleting it cannot hit a later upload of the same bytes.
    sa.Index("blobs_by_location", "location"),
)

# Files that no blob leads to any more, and that have yet to be deleted.
condemned = sa.Table(
    "condemned",
    metadata,
    sa.Column("location", sa.Text, primary_key=True),
    sa.Column("command_id", sa.Text),  # The command whose erasure waits for it.
)

# Who may read a blob. One with no holder is deleted.
blob_holders = sa.Table(
    "blob_holders",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),  # See `blobs.Holder`.
    sa.Column("holder", sa.Text, primary_key=True),
    sa.Column("sha256", sa.Text, sa.ForeignKey("blobs.sha256"), primary_key=True),
    _required("created_at", sa.BigInteger),
    sa.Index("holders_by_blob", "sha256"),
    sa.Index("holders_by_time", "kind", "created_at"),
)

parsers = sa.Table(
    "parsers",
    metadata,
    sa.Column("engine", sa.Text, primary_key=True),
    sa.Column("parser_id", sa.Text, primary_key=True),
    sa.Column("version", sa.Text, primary_key=True),
    _required("sha256"),
    _required("added_by"),
    _required("added_at", sa.BigInteger),
)

jobs = sa.Table(
    "jobs",
    metadata,
    _serial(),
    _required("id", unique=True),
    _required("caller"),
    _required("token_id"),
    _required("status"),
    _required("plan", Json),  # The request, masked.
    sa.Column("sealed", sa.LargeBinary),  # The real steps. Erased at the end.
    _required("request_mac", sa.LargeBinary),
    _required("version", sa.BigInteger),  # Counts changes, so that followers fetch only what is new.
    sa.Column("halted", Json),  # Why no more agents are to start.
    sa.Column("approved_by", sa.Text),
    sa.Column("deadline", sa.BigInteger),
    _required("created_at", sa.BigInteger),
    sa.Column("finished_at", sa.BigInteger),
    _partial("jobs_open", "seq", where="finished_at IS NULL"),
    sa.Index("jobs_by_caller", "caller", "seq"),
)

job_agents = sa.Table(
    "job_agents",
    metadata,
    sa.Column("job_id", sa.Text, primary_key=True),
    sa.Column("agent", sa.Text, primary_key=True),
    _required("agent_id"),
    _required("state"),  # See `jobs.STATES`.
    _required("commands", Json),  # One id for each attempt so far.
    sa.Column("current", sa.Text),
    _required("version", sa.BigInteger),
    sa.Column("steps", Json),  # The step of each command. Null if they are the first steps, once each.
    sa.Column("due_at", sa.BigInteger),  # When it is next attempted, or has to be back from a restart.
    sa.Column("reason", Json),  # Why it did not succeed.
    sa.Column("in_doubt", sa.Boolean),  # It was given up on while its command was unsettled.
    sa.Column("fillings", Json),  # Its name and labels as the job began, those that the steps use.
    _partial("job_agents_in_doubt", "job_id", where="in_doubt"),
    sa.Index("job_agents_by_state", "job_id", "state", "agent"),
    sa.Index("job_agents_by_version", "job_id", "version"),
)

# What all the commands of one step share, stored once however many agents there are.
job_steps = sa.Table(
    "job_steps",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    _required("job_id"),
    _required("params", sa.LargeBinary),
    sa.Column("sealed", sa.LargeBinary),  # Erased when the job ends.
    sa.Column("capture", Json),
    sa.Index("job_steps_by_job", "job_id"),
)

audit = sa.Table(
    "audit",
    metadata,
    _serial(),
    _required("at", sa.BigInteger),
    _required("actor"),
    _required("event"),
    _required("subject"),
    _required("details", Json),
)

# Triggers on commands, jobs and agents fill it: see the migration. It has no index, so that an event costs one page.
events = sa.Table(
    "events",
    metadata,
    _serial(),
    _required("type"),
    _required("at", sa.BigInteger),
    sa.Column("agent", sa.Text),
    sa.Column("agent_id", sa.Text),  # Set if it is the agent's own, and not about a command.
    sa.Column("caller", sa.Text),  # Set if it is about a command or a job.
    sa.Column("command_id", sa.Text),
    sa.Column("job_id", sa.Text),
    sa.Column("action", sa.Text),
    sa.Column("status", sa.Text),
    sa.Column("exit_code", sa.Integer),
    sa.Column("partial", sa.Boolean),
    sa.Column("provisional", sa.Boolean),
    sa.Column("replaces", sa.Text),
    sa.Column("data", sa.LargeBinary),  # A plugin's.
    sa.Column("emitted_at", sa.BigInteger),  # Before `at`, by as long as it waited on its agent.
)
