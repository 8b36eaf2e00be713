"""The way back in for whoever can open the database."""

import sqlalchemy as sa

from cheetah_core.protocol import validate

from . import _access, _tls
from ._config import ServerConfig
from ._store.engine import clock_ms, create_engine, database_errors, migrate, transaction
from ._store.tables import settings
from ._vault import setting


def store_admin(connection: sa.Connection, secret: str, name: str, ttl_ms: int | None = None) -> None:
    terms, now = validate(_access.TokenRequest, {"name": name, "role": "admin"}).terms, clock_ms(connection)
    _access.store_token(
        connection, secret, "server", "caller", name, terms, now, expires_at=ttl_ms and now + ttl_ms
    )


def admin_token(config: ServerConfig, database_url: str, name: str) -> str:
    engine = create_engine(database_url)
    try:
        migrate(engine)
        with database_errors(), engine.connect() as connection, transaction(connection):
            # A server that has an authority may be told to use it only on its command line.
            has_ca = connection.scalar(sa.select(settings.c.name).where(settings.c.name == "ca"))
            pins = config.pins_own_ca or (has_ca and config.certificate is None)
            authority = _tls.Authority(setting(connection, "ca", _tls.new_authority)) if pins else None
            secret = _access.new_secret(authority, "caller")
            store_admin(connection, secret, name)
    finally:
        engine.dispose()
    return secret
