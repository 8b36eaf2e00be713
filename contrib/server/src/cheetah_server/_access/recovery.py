"""The way back in for whoever can open the database."""

from cheetah_core.protocol import validate

from .._config import ServerConfig
from .._store import Connection, settings, write_once
from .tokens import TokenRequest, new_secret, store_token


def store_admin(connection: Connection, secret: str, name: str, now: int, ttl_ms: int | None = None) -> None:
    terms = validate(TokenRequest, {"name": name, "role": "admin"}).terms
    store_token(connection, secret, "server", "caller", name, terms, now, expires_at=ttl_ms and now + ttl_ms)


def admin_token(config: ServerConfig, database_url: str, name: str) -> str:
    from .authority import Authority

    def change(connection: Connection, now: int) -> str:
        # A server that has an authority may be told to use it only on its command line.
        pins = config.pins_own_ca or (settings.get(connection, "ca") and config.certificate is None)
        secret = new_secret(Authority.load(connection) if pins else None, "caller")
        store_admin(connection, secret, name, now)
        return secret

    return write_once(database_url, change)
