"""Reads history, newest first, in stretches whose cost is bounded whatever the filters are.

Each filter has an index in order of time. A stretch is so many entries of the one that is sparsest from there on,
and the other filters are tried on just those. The statements leave a planner no other way to go about it.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class _Run:
    """Index entries in order of time: those with one ``value`` in the first column, or all of a partial index."""

    column: sa.Column[Any] | None = None
    value: str = ""
    partial: _Test | None = None

    def select(self, before: Place) -> sa.Select[Any]:
        table = commands if self.column is None else self.column.table
        key, last = [table.c.created_at, table.c.seq], [sa.literal(part, sa.BigInteger) for part in before]
        query = sa.select(*key).where(*([] if self.partial is None else [self.partial]))
        if self.column is not None:
            # Given an equality, PostgreSQL may walk all of time instead, if it believes the value to be common.
            query = query.where(self.column >= self.value)
            key, last = [self.column, *key], [sa.literal(self.value, sa.Text), *last]
        return query.where(sa.tuple_(*key) < sa.tuple_(*last)).order_by(*(each.desc() for each in key))


def _shared(value: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    return sa.select(value).where(job_steps.c.key == c.step_key).scalar_subquery()


def _params_up_to(size: int) -> sa.ColumnElement[Any]:
    def if_short(params: sa.ColumnElement[bytes]) -> sa.ColumnElement[bytes]:
        return sa.case((sa.func.length(params) <= size, params))

    return sa.case((c.step_key.is_(None), if_short(c.params)), else_=_shared(if_short(job_steps.c.params)))


class Walk:
    """It goes back from ``place``, which is None once there is nothing older."""

    def __init__(self, connection: sa.Connection, filters: Filters, before: Place) -> None:
        self.place: Place | None = before
        self._connection, self._since = connection, filters.since
        self._tests: list[_Test] = [c[name] == value for name, value in filters.equal]
        # A way through history is the runs that together hold all that passes one filter.
        self._ways = [[_Run(c[name], value)] for name, value in filters.equal]
        failed: _Test = sa.literal_column(HAS_FAILED)  # Spelt as its index has it, with no bound value.
        for wanted, test in (
            (filters.failed, failed),
            (filters.dom, c.wants_dom),
            (filters.captured, c.wants_evidence),
        ):
            if wanted:
                self._tests.append(test)
                self._ways.append([_Run(partial=test)])
        if filters.tag is not None:
            t = tags.alias().c
            tagged = sa.select(t.seq).where(
                t.tag == filters.tag, t.created_at == c.created_at, t.seq == c.seq
            )
            self._tests.append(tagged.scalar_subquery().is_not(None))
            self._ways.append([_Run(tags.c.tag, filters.tag)])
        if filters.agent is not None:
            self._follow_renames(filters.agent, in_job="job_id" in dict(filters.equal))
        self._ways = self._ways or [[_Run()]]
        self._verdict = self._sift(filters.fragments)
        if not is_sqlite(connection):
            connection.exec_driver_sql(_ONLY_INDEXES)

    def _follow_renames(self, name: str, *, in_job: bool) -> None:
        """A job goes on calling an agent by the name that it had, so within one that name still finds it."""
        f, a = former_names.c, agents.c
        query = sa.select(f.name, a.name, a.id).join_from(former_names, agents, a.id == f.agent_id)
        renamed = self._connection.execute(
            query.where(f.name != a.name, (f.name == name) | (a.name == name))
        ).all()
        left = [agent_id for was, _, agent_id in renamed if was == name]
        came = [(was, agent_id) for was, now, agent_id in renamed if now == name]
        if in_job:
            left, came = [], came + [(now, agent_id) for was, now, agent_id in renamed if was == name]
        stayed = (
            (c.agent == name) & sa.func.coalesce(c.agent_id, "").not_in(left) if left else c.agent == name
        )
        self._tests.append(stayed | c.agent_id.in_({agent_id for _, agent_id in came}) if came else stayed)
        self._ways.append([_Run(c.agent, each) for each in {name, *(was for was, _ in came)}])

    def _sift(self, fragments: Sequence[str]) -> sa.ColumnElement[Any]:
        """Null for a command that does not pass, and otherwise whether it is bulky."""
        passes = sa.and_(sa.true(), *self._tests)
        if not fragments:
            return sa.case((passes, sa.false()))

        def holds(column: sa.ColumnElement[Any], fragment: str) -> _Test:
            if is_sqlite(self._connection):
                return sa.cast(column, sa.Text).contains(fragment, autoescape=True)
            text = sa.func.encode(column, "escape", type_=sa.Text).collate("C")
            return text.icontains(fragment, autoescape=True)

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
                c.action.icontains(fragment, autoescape=True),
                *(holds(column, fragment) for column in (c.params, c.error, c.payload)),
                c.step_key.is_not(None) & _shared(holds(job_steps.c.params, fragment)),
            )
            for fragment in fragments
        ]
        return sa.case((passes, sa.case((size > _SIFTED_BYTES, sa.true()), (sa.and_(*found), sa.false()))))

    def stretch(self, entries: int) -> list[Hit]:
        """The commands that pass among the next ``entries``, newest first. It moves on past them."""
        before = self.place
        assert before
        end, way = min(
            ((self._reach(way, before, entries), way) for way in self._ways), key=lambda each: each[0]
        )
        found = [self._hits(run, before, entries) for run in way]
        self.place = end if end.created_at >= self._since else None
        floor = max(end, Place(self._since, 0))
        return [hit for hit in heapq.merge(*found, reverse=True) if hit.place >= floor]

    def _reach(self, way: list[_Run], before: Place, entries: int) -> Place:
        """How far back so many entries of each run go. Only the index is read."""
        ends = [
            self._connection.execute(run.select(before).offset(entries - 1).limit(1)).first() for run in way
        ]
        return max(Place(end.created_at, end.seq) if end else Place(-1, 0) for end in ends)

    def _hits(self, run: _Run, before: Place, entries: int) -> list[Hit]:
        verdict = self._verdict
        if run.column is tags.c.tag:
            verdict = sa.select(verdict).where(c.seq == tags.c.seq).scalar_subquery()
        tried = run.select(before).add_columns(verdict.label("verdict")).limit(entries).subquery()
        found = self._connection.execute(sa.select(tried).where(tried.c.verdict.is_not(None)))
        return sorted((Hit(Place(at, seq), bool(is_bulky)) for at, seq, is_bulky in found), reverse=True)


def stored_texts(connection: sa.Connection, seqs: Sequence[int]) -> list[Any]:
    """Each one's ``seq``, ``action``, ``error``, ``params`` and ``payload``, with nothing masked for any reader."""
    query = sa.select(c.seq, c.action, c.error, _params_up_to(_ANY_SIZE), c.payload)
    return [row for batch in in_batches(seqs) for row in connection.execute(query.where(c.seq.in_(batch)))]


def listed(connection: sa.Connection, seqs: Sequence[int], *, whole: bool) -> list[Row]:
    """Summaries in the order given, with their params if those are short. ``whole`` adds all that can be searched."""
    params = _params_up_to(_ANY_SIZE if whole else _LISTED_PARAMS_BYTES).label("params")
    query = sa.select(*SUMMARY, params, *([c.payload] if whole else []))
    found = {
        row["seq"]: row
        for batch in in_batches(seqs)
        for row in rows(connection.execute(query.where(c.seq.in_(batch))))
    }
    return [found[seq] for seq in seqs if seq in found]


def as_listed(row: Row) -> Row:
    """One that was read ``whole``, as if it had not been."""
    is_short = len(row["params"] or b"") <= _LISTED_PARAMS_BYTES
    return row | {"params": row["params"] if is_short else None, "payload": None}
