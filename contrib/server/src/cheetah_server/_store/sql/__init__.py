"""The schema, its migrations, and one way to use SQLite and PostgreSQL."""
