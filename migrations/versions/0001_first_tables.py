"""The first tables."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text

revision = "0001"
down_revision = None


def _environment() -> Column[str]:
    return Column("environment", Text, primary_key=True)


def upgrade() -> None:
    op.create_table(
        "environments",
        _environment(),
        Column("name", Text, nullable=False),
        Column("hash_key", Text, nullable=False),
        Column("binding", Text),
        Column("suspended", Text),
        Column("pinned", Text),
        Column("interval", Double),
        Column("polled_at", Double),
        Column("succeeded_at", Double),
        Column("live_version", BigInteger, nullable=False),
    )
    op.create_table(
        "leases",
        _environment(),
        Column("purpose", Text, primary_key=True),
        Column("fence", BigInteger, nullable=False),
        Column("holder", Text),
        Column("expires_at", Double, nullable=False),
    )
    op.create_table(
        "live_objects",
        _environment(),
        Column("object", Text, primary_key=True),
        Column("stamp", Text, nullable=False),
        Column("owner_uids", Text),
        Column("body", Text, nullable=False),
        Column("applied", Text, nullable=False),
    )
    op.create_table(
        "records",
        _environment(),
        Column("object", Text, primary_key=True),
        Column("record", Text, nullable=False),
    )
    op.create_table(
        "details",
        _environment(),
        Column("object", Text, primary_key=True),
        Column("detail", Text, nullable=False),
    )
    op.create_table(
        "runs",
        _environment(),
        Column("number", BigInteger, primary_key=True),
        Column("started_at", Double, nullable=False),
        Column("sha", Text),
        Column("outcome", Text, nullable=False),
        Column("dirty", Boolean, nullable=False),
        Column("summary", Text, nullable=False),
        Column("report", LargeBinary),
    )
    op.create_table(
        "object_changes",
        _environment(),
        Column("sequence", BigInteger, primary_key=True),
        Column("object", Text, nullable=False),
        Column("change", Text, nullable=False),
    )
    op.create_index("object_changes_by_object", "object_changes", ["environment", "object", "sequence"])
    op.create_table(
        "events",
        _environment(),
        Column("object", Text, primary_key=True),
        Column("digest", Text, primary_key=True),
        Column("sequence", BigInteger, nullable=False),
        Column("event", Text, nullable=False),
        Column("times", BigInteger, nullable=False),
        Column("first_at", Double, nullable=False),
        Column("last_at", Double, nullable=False),
    )
    op.create_index("events_in_order", "events", ["environment", "sequence"])
    op.create_table(
        "outbox",
        _environment(),
        Column("sequence", BigInteger, primary_key=True),
        Column("channel", Text, nullable=False),
        Column("topic", Text, nullable=False),
        Column("subject", Text, nullable=False),
        Column("message", Text, nullable=False),
        Column("attempts", Integer, nullable=False),
        Column("due_at", Double, nullable=False),
        Column("delivered_at", Double),
        Column("error", Text),
    )
    op.create_index("outbox_by_subject", "outbox", ["environment", "channel", "topic", "subject"])
