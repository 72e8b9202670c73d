"""A store's rows, read with the database's own driver so that no product code stands between."""

import contextlib
import sqlite3

import psycopg


def query(location, statement):
    """A SQLite file is opened read-only, which leaves a killed writer's log for the next run to find."""
    if str(location).startswith("postgresql://"):
        with psycopg.connect(location, autocommit=True, connect_timeout=60) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []
    with contextlib.closing(sqlite3.connect(f"file:{location}?mode=ro", uri=True, timeout=60)) as connection:
        return connection.execute(statement).fetchall()


def table_names(location):
    if str(location).startswith("postgresql://"):
        return [name for (name,) in query(location, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")]
    return [name for (name,) in query(location, "SELECT name FROM sqlite_master WHERE type = 'table'")]
