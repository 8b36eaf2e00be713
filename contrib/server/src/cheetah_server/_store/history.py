"""Reads history, newest first, in stretches whose cost is bounded whatever the filters are.

Each filter has an index in order of time. A stretch is so many entries of the one that is sparsest from there on,
and the other filters are tried on just those. The statements leave a planner no other way to go about it.
Building one takes longer than running it, so each is built once for each combination of filters.
"""

import heapq
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from .commands import SUMMARY
from .sql.database import in_batches, rows
from .sql.engine import is_sqlite
from .sql.tables import HAS_FAILED, Row, agents, commands, former_names, job_steps, tags

_LISTED_PARAMS_BYTES = 4096
_ANY_SIZE = 2**31 - 1
_SIFTED_BYTES = 16 * 1024
_ONLY_INDEXES = (
    "SET LOCAL enable_sort = off; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; "
    "SET LOCAL jit = off"
)

c = commands.c
_Test = sa.ColumnElement[bool]
_PARTIAL: dict[str, _Test] = {
    "failed": sa.literal_column(HAS_FAILED),  # Spelt as its index has it, with no bound value.
    "dom": c.wants_dom,
    "captured": c.wants_evidence,
}
_RENAMED = (
    sa.select(former_names.c.name, agents.c.name, agents.c.id)
    .join_from(former_names, agents, agents.c.id == former_names.c.agent_id)
    .where(former_names.c.name != agents.c.name)
    .where((former_names.c.name == sa.bindparam("agent")) | (agents.c.name == sa.bindparam("agent")))
)


class Place(NamedTuple):
    created_at: int
    seq: int


class Hit(NamedTuple):
    place: Place
    is_bulky: bool  # Too much so to have been searched.


@dataclass(frozen=True)
class Filters:
    equal: Sequence[tuple[str, str]] = ()  # Columns and their values.
    agent: str | None = None
    tag: str | None = None
    failed: bool = False
    dom: bool = False
    captured: bool = False
    since: int = 0
    fragments: Sequence[str] = ()  # Of ASCII. Each must be in the stored text, in any case.


class _Index(NamedTuple):
    """Entries in order of time: by the value of a first ``column``, or all of a ``partial`` index, or just all."""

    column: str | None = None
    partial: str | None = None

    def select(self) -> sa.Select[Any]:
        table = tags if self.column == "tag" else commands
        key, last = (
            [table.c.created_at, table.c.seq],
            [_given(name, sa.BigInteger) for name in ("at", "below")],
        )
        query = sa.select(*key).where(*([_PARTIAL[self.partial]] if self.partial else []))
        if self.column:
            # Given an equality, PostgreSQL may walk all of time instead, if it believes the value to be common.
            query = query.where(table.c[self.column] >= _given("value"))
            key, last = [table.c[self.column], *key], [_given("value"), *last]
        return query.where(sa.tuple_(*key) < sa.tuple_(*last)).order_by(*(each.desc() for each in key))


class _Run(NamedTuple):
    """The entries of an index that have one value."""

    entries: _Index
    value: str = ""


class _Sieve(NamedTuple):
    """Which filters there are. Their values are bound."""

    equal: tuple[str, ...]
    partial: tuple[str, ...]
    has_tag: bool
    has_agent: bool
    has_left: bool
    has_come: bool
    fragments: int
    is_sqlite: bool


def _given(name: str, kind: Any = sa.Text, *, many: bool = False) -> sa.BindParameter[Any]:
    return sa.bindparam(name, type_=kind, expanding=many)


def _shared(value: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    return sa.select(value).where(job_steps.c.key == c.step_key).scalar_subquery()


def _params_up_to(size: int) -> sa.ColumnElement[Any]:
    def if_short(params: sa.ColumnElement[bytes]) -> sa.ColumnElement[bytes]:
        return sa.case((sa.func.length(params) <= size, params))

    return sa.case((c.step_key.is_(None), if_short(c.params)), else_=_shared(if_short(job_steps.c.params)))


def _passes(sieve: _Sieve) -> _Test:
    tests = [c[name] == _given(f"equal_{at}") for at, name in enumerate(sieve.equal)]
    tests += [_PARTIAL[name] for name in sieve.partial]
    if sieve.has_tag:
        t = tags.alias().c
        tagged = sa.select(t.seq).where(t.tag == _given("tag"), t.created_at == c.created_at, t.seq == c.seq)
        tests.append(tagged.scalar_subquery().is_not(None))
    if sieve.has_agent:
        named = c.agent == _given("agent")
        if sieve.has_left:
            named &= sa.func.coalesce(c.agent_id, "").not_in(_given("left", many=True))
        tests.append(named | c.agent_id.in_(_given("came", many=True)) if sieve.has_come else named)
    return sa.and_(sa.true(), *tests)


def _verdict(sieve: _Sieve) -> sa.ColumnElement[Any]:
    """Null for a command that does not pass, and otherwise whether it is bulky."""
    if not sieve.fragments:
        return sa.case((_passes(sieve), sa.false()))

    def holds(column: sa.ColumnElement[Any], fragment: sa.BindParameter[str]) -> _Test:
        if sieve.is_sqlite:
            return sa.cast(column, sa.Text).contains(fragment, escape="/")
        return sa.func.encode(column, "escape", type_=sa.Text).collate("C").icontains(fragment, escape="/")

    size = sa.func.length(c.params) + sum(
        sa.func.coalesce(each, 0)
        for each in (
            sa.func.length(c.payload),
            sa.func.length(c.error),
            _shared(sa.func.length(job_steps.c.params)),
        )
    )
    found = [
        sa.or_(
            c.action.icontains(fragment, escape="/"),
            *(holds(column, fragment) for column in (c.params, c.error, c.payload)),
            c.step_key.is_not(None) & _shared(holds(job_steps.c.params, fragment)),
        )
        for fragment in (_given(f"fragment_{at}") for at in range(sieve.fragments))
    ]
    sifted = sa.case((size > _SIFTED_BYTES, sa.true()), (sa.and_(*found), sa.false()))
    return sa.case((_passes(sieve), sifted))


@cache
def _last_entry(index: _Index) -> sa.Select[Any]:
    return index.select().offset(_given("skipped", sa.Integer)).limit(1)


@lru_cache(maxsize=256)
def _passing(index: _Index, sieve: _Sieve) -> sa.Select[Any]:
    verdict = _verdict(sieve)
    if index.column == "tag":
        verdict = sa.select(verdict).where(c.seq == tags.c.seq).scalar_subquery()
    tried = (
        index.select().add_columns(verdict.label("verdict")).limit(_given("entries", sa.Integer)).subquery()
    )
    return sa.select(tried).where(tried.c.verdict.is_not(None))


class Walk:
    """It goes back from ``place``, which is None once there is nothing older."""

    def __init__(self, connection: sa.Connection, filters: Filters, before: Place) -> None:
        self.place: Place | None = before
        self._connection, self._since = connection, filters.since
        partial = tuple(name for name in _PARTIAL if getattr(filters, name))
        # A way through history is the runs that together hold all that passes one filter.
        self._ways = [[_Run(_Index(name), value)] for name, value in filters.equal]
        self._ways += [[_Run(_Index(partial=name))] for name in partial]
        if filters.tag is not None:
            self._ways.append([_Run(_Index("tag"), filters.tag)])
        left, came = self._follow_renames(filters)
        self._ways = self._ways or [[_Run(_Index())]]
        self._sieve = _Sieve(
            equal=tuple(name for name, _ in filters.equal),
            partial=partial,
            has_tag=filters.tag is not None,
            has_agent=filters.agent is not None,
            has_left=bool(left),
            has_come=bool(came),
            fragments=len(filters.fragments),
            is_sqlite=is_sqlite(connection),
        )
        self._values: Row = {"tag": filters.tag, "agent": filters.agent, "left": left, "came": came}
        self._values |= {f"equal_{at}": value for at, (_, value) in enumerate(filters.equal)}
        for at, fragment in enumerate(filters.fragments):
            self._values[f"fragment_{at}"] = re.sub("([/%_])", r"/\1", fragment)
        if not self._sieve.is_sqlite:
            connection.exec_driver_sql(_ONLY_INDEXES)

    def _follow_renames(self, filters: Filters) -> tuple[list[str], list[str]]:
        """Adds the agent's way, and returns the ids of the agents that have given up its name and taken it.

        A job goes on calling an agent by the name that it had, so within one that name still finds it.
        """
        if (name := filters.agent) is None:
            return [], []
        renamed = self._connection.execute(_RENAMED, {"agent": name}).all()
        left = [agent_id for was, _, agent_id in renamed if was == name]
        came = [(was, agent_id) for was, now, agent_id in renamed if now == name]
        if "job_id" in dict(filters.equal):
            left, came = [], came + [(now, agent_id) for was, now, agent_id in renamed if was == name]
        self._ways.append([_Run(_Index("agent"), each) for each in {name, *(was for was, _ in came)}])
        return left, [agent_id for _, agent_id in came]

    def stretch(self, entries: int) -> list[Hit]:
        """The commands that pass among the next ``entries``, newest first. It moves on past them."""
        assert self.place
        self._values |= {"at": self.place.created_at, "below": self.place.seq}
        self._values |= {"entries": entries, "skipped": entries - 1}
        end, way = min(((self._reach(way), way) for way in self._ways), key=lambda each: each[0])
        found = [self._hits(run) for run in way]
        self.place = end if end.created_at >= self._since else None
        floor = max(end, Place(self._since, 0))
        return [hit for hit in heapq.merge(*found, reverse=True) if hit.place >= floor]

    def _read(self, query: sa.Select[Any], run: _Run) -> Sequence[Any]:
        return self._connection.execute(query, self._values | {"value": run.value}).all()

    def _reach(self, way: list[_Run]) -> Place:
        """How far back a stretch of each run goes. Only the index is read."""
        ends = [self._read(_last_entry(run.entries), run) for run in way]
        return max(Place(*end[0]) if end else Place(-1, 0) for end in ends)

    def _hits(self, run: _Run) -> list[Hit]:
        found = self._read(_passing(run.entries, self._sieve), run)
        return sorted((Hit(Place(at, seq), bool(is_bulky)) for at, seq, is_bulky in found), reverse=True)


_CHOSEN = c.seq.in_(_given("seqs", sa.BigInteger, many=True))
_TEXTS = sa.select(c.seq, c.action, c.error, _params_up_to(_ANY_SIZE), c.payload).where(_CHOSEN)
_LISTED = sa.select(*SUMMARY, _params_up_to(_LISTED_PARAMS_BYTES).label("params")).where(_CHOSEN)
_WHOLE = sa.select(*SUMMARY, _params_up_to(_ANY_SIZE).label("params"), c.payload).where(_CHOSEN)


def stored_texts(connection: sa.Connection, seqs: Sequence[int]) -> list[Any]:
    """Each one's ``seq``, ``action``, ``error``, ``params`` and ``payload``, with nothing masked for any reader."""
    return [row for batch in in_batches(seqs) for row in connection.execute(_TEXTS, {"seqs": batch})]


def listed(connection: sa.Connection, seqs: Sequence[int], *, whole: bool) -> list[Row]:
    """Summaries in the order given, with their params if those are short. ``whole`` adds all that can be searched."""
    query = _WHOLE if whole else _LISTED
    found = {
        row["seq"]: row
        for batch in in_batches(seqs)
        for row in rows(connection.execute(query, {"seqs": batch}))
    }
    return [found[seq] for seq in seqs if seq in found]


def as_listed(row: Row) -> Row:
    """One that was read ``whole``, as if it had not been."""
    is_short = len(row["params"] or b"") <= _LISTED_PARAMS_BYTES
    return row | {"params": row["params"] if is_short else None, "payload": None}
