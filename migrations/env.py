"""Alembic runs this on the connection that `state.schema` hands it, inside that connection's transaction."""

from alembic import context

from state.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True)
context.run_migrations()
