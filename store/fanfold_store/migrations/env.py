"""Alembic's entry point. `schema.migrate` has opened the transaction and chosen the namespace."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
