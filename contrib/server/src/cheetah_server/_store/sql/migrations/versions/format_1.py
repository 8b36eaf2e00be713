"""Format 1: the first schema."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "agents",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("realm", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("labels", sa.LargeBinary(), nullable=False),
        sa.Column("epoch", sa.BigInteger(), nullable=False),
        sa.Column("node", sa.Text()),
        sa.Column("boot_id", sa.Text()),
        sa.Column("description", sa.Text()),
        sa.Column("targets", sa.LargeBinary()),
        sa.Column("enrolled_at", sa.BigInteger(), nullable=False),
        sa.Column("seen_at", sa.BigInteger()),
        sa.Column("revoked_at", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("hash"),
    )
    op.create_index(
        "agents_by_name",
        "agents",
        ["realm", "name"],
        unique=True,
        sqlite_where=sa.text("revoked_at IS NULL"),
        postgresql_where=sa.text("revoked_at IS NULL"),
    )
    op.create_table(
        "audit",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("event", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("details", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_table(
        "blobs",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("location", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("sha256"),
    )
    op.create_table(
        "commands",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("agent_id", sa.Text()),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("caller", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("unsettled", sa.Boolean(), nullable=False),
        sa.Column("started", sa.Boolean()),
        sa.Column("params", sa.LargeBinary(), nullable=False),
        sa.Column("sealed", sa.LargeBinary()),
        sa.Column("capture", sa.LargeBinary()),
        sa.Column("options", sa.LargeBinary(), nullable=False),
        sa.Column("read_only", sa.Boolean(), nullable=False),
        sa.Column("has_blobs", sa.Boolean(), nullable=False),
        sa.Column("wants_dom", sa.Boolean(), nullable=False),
        sa.Column("request_mac", sa.LargeBinary()),
        sa.Column("idempotency_mac", sa.LargeBinary()),
        sa.Column("job_id", sa.Text()),
        sa.Column("approved_by", sa.Text()),
        sa.Column("deadline", sa.BigInteger(), nullable=False),
        sa.Column("journal_id", sa.Text()),
        sa.Column("boot_id", sa.Text()),
        sa.Column("cancel_requested", sa.Boolean(), nullable=False),
        sa.Column("lease_lost", sa.Boolean(), nullable=False),
        sa.Column("payload_lost", sa.Boolean(), nullable=False),
        sa.Column("error", sa.LargeBinary()),
        sa.Column("exit_code", sa.Integer()),
        sa.Column("payload_blob", sa.Text()),
        sa.Column("erased", sa.LargeBinary()),
        sa.Column("progress_dropped", sa.Boolean(), nullable=False),
        sa.Column("tidy_at", sa.BigInteger()),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("sent_at", sa.BigInteger()),
        sa.Column("started_at", sa.BigInteger()),
        sa.Column("finished_at", sa.BigInteger()),
        sa.Column("payload", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("seq"),
        sa.UniqueConstraint("id"),
    )
    op.create_index("commands_by_action", "commands", ["action", "created_at", "seq"])
    op.create_index("commands_by_agent", "commands", ["agent", "created_at", "seq"])
    op.create_index("commands_by_caller", "commands", ["caller", "created_at", "seq"])
    op.create_index(
        "commands_by_job",
        "commands",
        ["job_id", "created_at", "seq"],
        sqlite_where=sa.text("job_id IS NOT NULL"),
        postgresql_where=sa.text("job_id IS NOT NULL"),
    )
    op.create_index(
        "commands_by_key",
        "commands",
        ["idempotency_mac"],
        unique=True,
        sqlite_where=sa.text("idempotency_mac IS NOT NULL"),
        postgresql_where=sa.text("idempotency_mac IS NOT NULL"),
    )
    op.create_index("commands_by_status", "commands", ["status", "created_at", "seq"])
    op.create_index("commands_by_time", "commands", ["created_at", "seq"])
    op.create_index(
        "commands_to_tidy",
        "commands",
        ["tidy_at"],
        sqlite_where=sa.text("tidy_at IS NOT NULL"),
        postgresql_where=sa.text("tidy_at IS NOT NULL"),
    )
    op.create_index(
        "commands_unsettled",
        "commands",
        ["agent_id", "seq"],
        sqlite_where=sa.text("unsettled = 1"),
        postgresql_where=sa.text("unsettled"),
    )
    op.create_index(
        "commands_with_dom",
        "commands",
        ["created_at", "seq"],
        sqlite_where=sa.text("wants_dom = 1"),
        postgresql_where=sa.text("wants_dom"),
    )
    op.create_table(
        "descriptions",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "job_agents",
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("agent_id", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("commands", sa.LargeBinary(), nullable=False),
        sa.Column("current", sa.Text()),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("job_id", "agent"),
    )
    op.create_index("job_agents_by_state", "job_agents", ["job_id", "state", "agent"])
    op.create_index("job_agents_by_version", "job_agents", ["job_id", "version"])
    op.create_table(
        "jobs",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("caller", sa.Text(), nullable=False),
        sa.Column("token_id", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("plan", sa.LargeBinary(), nullable=False),
        sa.Column("sealed", sa.LargeBinary()),
        sa.Column("request_mac", sa.LargeBinary(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("halted", sa.LargeBinary()),
        sa.Column("approved_by", sa.Text()),
        sa.Column("deadline", sa.BigInteger()),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("finished_at", sa.BigInteger()),
        sa.PrimaryKeyConstraint("seq"),
        sa.UniqueConstraint("id"),
    )
    op.create_index("jobs_by_caller", "jobs", ["caller", "seq"])
    op.create_index(
        "jobs_open",
        "jobs",
        ["seq"],
        sqlite_where=sa.text("finished_at IS NULL"),
        postgresql_where=sa.text("finished_at IS NULL"),
    )
    op.create_table(
        "nodes",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("realm", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "parsers",
        sa.Column("engine", sa.Text(), nullable=False),
        sa.Column("parser_id", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("added_by", sa.Text(), nullable=False),
        sa.Column("added_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("engine", "parser_id", "version"),
    )
    op.create_table(
        "progress",
        sa.Column("command_id", sa.Text(), nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.Column("event", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("command_id", "seq"),
    )
    op.create_table(
        "settings",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "tags",
        sa.Column("tag", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("tag", "created_at", "seq"),
    )
    op.create_index("tags_by_command", "tags", ["seq"])
    op.create_table(
        "tokens",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("parent_id", sa.Text()),
        sa.Column("terms", sa.LargeBinary(), nullable=False),
        sa.Column("uses_left", sa.Integer()),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.BigInteger()),
        sa.Column("revoked_at", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("hash"),
    )
    op.create_table(
        "blob_holders",
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["sha256"],
            ["blobs.sha256"],
        ),
        sa.PrimaryKeyConstraint("kind", "holder", "sha256"),
    )
    op.create_index("holders_by_blob", "blob_holders", ["sha256"])
    op.create_index("holders_by_time", "blob_holders", ["kind", "created_at"])
