"""Connections, transactions and append-only records, on SQLite and PostgreSQL."""
