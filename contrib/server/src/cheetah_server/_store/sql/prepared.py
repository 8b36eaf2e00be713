"""The few statements that every command runs, compiled once and given straight to the driver.

SQLAlchemy's work around an execution takes longer than SQLite takes to do it.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain, compress, count, groupby, repeat
from operator import is_not, itemgetter
from typing import Any

import sqlalchemy as sa

from cheetah_core.protocol import encode

from .tables import Json, Row

_Binder = Callable[[Row], Any]
_MOST_VARIANTS = 256
_MOST_AT_ONCE = 32
_SMALL_BYTES = 128 * 1024  # A statement keeps a copy of its values until it is run again.


def _given(row: Row) -> tuple[str, ...]:
    return tuple(compress(row, map(is_not, row.values(), repeat(None))))


@lru_cache(_MOST_VARIANTS)
def _for_rows(text: str, rows: int) -> str:
    """An INSERT or a plain UPDATE of SQLite's, for so many rows at once."""
    if rows == 1:
        return text
    if text.startswith("INSERT"):
        return text + f", {text.partition(' VALUES ')[2]}" * (rows - 1)
    values, places = ", ".join([f"({', '.join('?' * text.count('?'))})"] * rows), count(1)
    named = re.sub(r"\?", lambda _: f"given.column{next(places)}", text)
    return named.replace(" WHERE ", f" FROM (VALUES {values}) AS given WHERE ", 1)


def _run_together(cursor: Any, text: str, values: list[list[Any]]) -> None:
    """The driver gives up the interpreter's lock several times for each execution, and waits to have it back."""
    while values:
        rows = min(1 << len(values).bit_length() - 1, _MOST_AT_ONCE)  # Few sizes, so that all stay compiled.
        flat = [*chain.from_iterable(values[:rows])]
        if sum([len(each) for each in flat if type(each) is bytes]) <= _SMALL_BYTES:
            cursor.execute(_for_rows(text, rows), flat)
        else:
            cursor.executemany(text, values[:rows])
        del values[:rows]


class Prepared:
    """Every row given to it has the same keys, and results come back as the driver's own tuples.

    It is compiled for each set of keys that are null, since a driver binds a null more slowly than a value.
    With ``together``, SQLite takes many rows in one statement, so no two of them may change the same one.
    """

    def __init__(self, statement: Any, *, together: bool = False) -> None:
        self._statement = statement
        self._together = together
        self._compiled = lru_cache(_MOST_VARIANTS)(self._compile)

    def run(self, connection: sa.Connection, rows: Sequence[Row]) -> Any:
        dialect, cursor, keys = connection.dialect, connection.connection.cursor(), tuple(rows[0])
        try:
            for given, alike in groupby(rows, _given):
                text, bind = self._compiled(dialect, keys, given)
                if len(values := [*map(bind, alike)]) == 1:
                    cursor.execute(text, values[0])
                elif self._together and dialect.name == "sqlite":
                    _run_together(cursor, text, values)
                else:
                    cursor.executemany(text, values)
        except dialect.loaded_dbapi.Error as error:
            raise sa.exc.DBAPIError.instance(
                None, None, error, dialect.loaded_dbapi.Error, dialect=dialect
            ) from error
        return cursor

    def _compile(self, dialect: sa.Dialect, keys: Sequence[str], given: Sequence[str]) -> tuple[str, _Binder]:
        nulls = {key: sa.null() for key in keys if key not in given}
        statement = self._statement.values(nulls) if nulls else self._statement
        compiled = statement.compile(dialect=dialect, column_keys=list(given))
        names: dict[sa.BindParameter[Any], str] = compiled.bind_names
        constants = {name: bind.value for bind, name in names.items() if name not in keys}
        converted: dict[str, Callable[[Any], Any]] = {}
        for parameter, name in names.items():
            if isinstance(parameter.type, Json):
                converted[name] = encode
            elif isinstance(parameter.type, sa.Boolean) and not dialect.supports_native_boolean:
                converted[name] = int
        order = compiled.positiontup or list(dict.fromkeys(names.values()))
        pick = itemgetter(*order, order[0])  # With one more, so that it gives a tuple however few there are.
        places = [(at, converted[name]) for at, name in enumerate(order) if name in converted]

        def bind(row: Row) -> Any:
            *values, _ = pick(constants | row if constants else row)
            for at, convert in places:
                values[at] = convert(values[at])
            return values if compiled.positional else dict(zip(order, values, strict=True))

        return str(compiled), bind
