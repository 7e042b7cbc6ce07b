"""Runs on the connection, and inside the transaction, that `app.storage.migrate` provides."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
with context.begin_transaction():
    context.run_migrations()
