"""What the server keeps, and all of its SQL.

A module here holds the named operations on one subject. Each takes a `Connection`, which the rest of the server
only passes along: `Database.read` and `Database.write` supply it, and what one call does is one transaction.
"""

from sqlalchemy import Connection

from .sql.database import Database
from .sql.engine import Conflict, check_driver, open_engine, sqlite_url, write_once
from .sql.tables import Row

__all__ = [
    "Conflict",
    "Connection",
    "Database",
    "Row",
    "check_driver",
    "open_engine",
    "sqlite_url",
    "write_once",
]
