"""The way back in for whoever can open the database."""

from cheetah_core import validate

from . import _access, _tls
from ._config import ServerConfig
from ._store.engine import clock_ms, create_engine, database_errors, migrate, transaction
from ._vault import setting


def admin_token(config: ServerConfig, database_url: str, name: str) -> str:
    terms = validate(_access.TokenRequest, {"name": name, "role": "admin"}).terms
    engine = create_engine(database_url)
    try:
        migrate(engine)
        with database_errors(), engine.connect() as connection, transaction(connection):
            authority = (
                _tls.Authority(setting(connection, "ca", _tls.new_authority)) if config.pins_own_ca else None
            )
            secret = _access.new_secret(authority, "caller")
            _access.store_token(connection, secret, "server", "caller", name, terms, clock_ms(connection))
    finally:
        engine.dispose()
    return secret
