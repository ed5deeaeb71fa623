"""Alembic migrations: one for each released format of the database."""
