"""Connections to PostgreSQL. They keep nothing between transactions, since a pooler may share them out."""

import re
from typing import Any
from urllib.parse import quote, unquote_to_bytes

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict

from cheetah_core.protocol import ConfigError

# A database that stops answering must become an error, and a node that does must not keep its locks.
_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "20000",
    "client_encoding": "utf8",
    "target_session_attrs": "primary",
}
# UNLISTEN is for a pooler, which leaves a node's LISTEN behind on a connection that nobody hears.
_BEGIN = (
    "BEGIN; SET LOCAL lock_timeout = '10s'; SET LOCAL idle_in_transaction_session_timeout = '60s'; UNLISTEN *"
)
# Up to the last @ that is not in the query.
_LOGIN = re.compile(r"(?<=://)([^:/]*):(?![^@]*/[^@]*\?\w+=)([^@]*(?:(?!\?\w+=).)*)@")


def create_engine(url: str) -> sa.Engine:
    parameters = {**_DEFAULTS, **_parse(url), "autocommit": True, "prepare_threshold": None}
    engine = sa.create_engine(
        "postgresql+psycopg://",
        connect_args=parameters,
        execution_options={"cheetah_parameters": parameters},
        pool_size=6,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        connection.exec_driver_sql(_BEGIN)  # In place of the driver's own, so it costs no round trip.

    return engine


async def connect(engine: sa.Engine) -> psycopg.AsyncConnection[Any]:
    """One more connection to the same database, outside the pool and outside any transaction."""
    return await psycopg.AsyncConnection.connect(**engine.get_execution_options()["cheetah_parameters"])


def _parse(url: str) -> dict[str, Any]:
    def escape(login: re.Match[str]) -> str:
        """libpq would take what follows a bare / or @ in a password for an address, and show it in errors."""
        return ":".join(quote(unquote_to_bytes(part), safe="") for part in login.groups()) + "@"

    try:
        parameters = conninfo_to_dict(_LOGIN.sub(escape, url, count=1))
    except (psycopg.Error, UnicodeError):  # Its words would quote the URL.
        parameters = None
    if (
        parameters is None
        or "@" in str(parameters.get("host", ""))[1:]
        or not re.fullmatch(r"[\d,]*", str(parameters.get("port", "")))
    ):
        raise ConfigError(
            "the database's URL is not one that PostgreSQL can read; write it like "
            "postgresql://user:password@host:5432/name?sslmode=require, with marks in the password as %XX"
        )
    return parameters
