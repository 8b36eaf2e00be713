"""The few statements that every command runs, compiled once and given straight to the driver.

SQLAlchemy's work around an execution takes longer than SQLite takes to do it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa

from .tables import Json, Row

_Binder = Callable[[Row], Any]


class Prepared:
    """Every row given to it has the same keys, and results come back as the driver's own tuples."""

    def __init__(self, statement: sa.ClauseElement) -> None:
        self._statement = statement
        self._compiled: dict[str, tuple[str, _Binder]] = {}

    def run(self, connection: sa.Connection, rows: Sequence[Row]) -> Any:
        dialect = connection.dialect
        if dialect.name not in self._compiled:
            self._compiled[dialect.name] = self._compile(dialect, list(rows[0]))
        text, bind = self._compiled[dialect.name]
        cursor = connection.connection.cursor()
        try:
            if len(rows) == 1:
                cursor.execute(text, bind(rows[0]))
            else:
                cursor.executemany(text, [bind(row) for row in rows])
        except dialect.loaded_dbapi.Error as error:
            raise sa.exc.DBAPIError.instance(
                None, None, error, dialect.loaded_dbapi.Error, dialect=dialect
            ) from error
        return cursor

    def _compile(self, dialect: sa.Dialect, keys: list[str]) -> tuple[str, _Binder]:
        compiled: Any = self._statement.compile(dialect=dialect, column_keys=keys)
        constants = {name: bind.value for bind, name in compiled.bind_names.items() if name not in keys}
        as_json = [
            (name, bind.type) for bind, name in compiled.bind_names.items() if isinstance(bind.type, Json)
        ]
        order = compiled.positiontup

        def bind(row: Row) -> Any:
            values = constants | row
            for name, kind in as_json:
                if (value := values[name]) is not None:
                    values[name] = kind.process_bind_param(value, dialect)
            return values if order is None else [*map(values.__getitem__, order)]

        return str(compiled), bind
