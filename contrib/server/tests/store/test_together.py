"""Commands that share a transaction share statements, and each still gets its own values."""

import pytest
import sqlalchemy as sa

from cheetah_server._store.delivery import BLANK, Arrival, Ending, Epoch, finish, insert
from cheetah_server._store.sql.engine import create_engine, migrate, sqlite_url, transaction
from cheetah_server._store.sql.tables import agents, commands, events

EPOCH = Epoch("a1", 1, "journal", "boot")


@pytest.fixture
def connection(tmp_path):
    migrate(engine := create_engine(sqlite_url(tmp_path / "c.db")))
    agent = {"id": "a1", "name": "web", "realm": "", "hash": "h", "labels": {}, "epoch": 1, "enrolled_at": 0}
    with engine.connect() as connection, transaction(connection):
        connection.execute(agents.insert(), agent)
        yield connection
    engine.dispose()


def params_of(number):
    return b"%d" % number * (100_000 if number == 70 else 1)


def payload_of(number):
    return None if 40 < number < 44 else b"-%d" % number * (100_000 if number == 50 else 1)


def send(connection, numbers):
    same = {
        "agent_id": "a1",
        "agent": "web",
        "action": "look",
        "caller": "ci",
        "options": {},
        "unsettled": True,
    }
    rows = [
        BLANK | same | {"id": f"c{number}", "params": params_of(number), "created_at": number}
        for number in numbers
    ]
    insert(connection, [Arrival(row, epoch=EPOCH) for row in rows])


def result(number, status="applied"):
    change = {"status": status, "unsettled": False, "payload": payload_of(number), "finished_at": number}
    return EPOCH, Ending({"command_id": f"c{number}", **change}, {})


@pytest.mark.parametrize("count", [1, 2, 7, 100])
def test_each_command_is_stored_in_order_and_ends_once_by_its_first_result(connection, count):
    send(connection, range(count + 1))
    results = [result(0), result(0, "failed"), *map(result, range(1, count))]
    assert finish(connection, results) == [True] * (count + 1)
    finish(connection, [result(number, "failed") for number in range(count)])

    c = commands.c
    stored = connection.execute(sa.select(c.id, c.status, c.params, c.payload).order_by(c.seq)).all()
    assert stored == [
        *((f"c{number}", "applied", params_of(number), payload_of(number)) for number in range(count)),
        (f"c{count}", "sent", params_of(count), None),
    ]
    told = connection.scalars(sa.select(events.c.command_id).where(events.c.type == "command.ended")).all()
    assert sorted(told) == sorted(f"c{number}" for number in range(count))


@pytest.mark.parametrize("has_statistics", [False, True])
def test_storing_results_takes_no_more_steps_among_many_unfinished_commands(connection, has_statistics):
    def steps_to_finish(numbers):
        if has_statistics:
            connection.exec_driver_sql("ANALYZE")
        steps, driver = [], connection.connection.driver_connection
        driver.set_progress_handler(lambda: steps.append(1), 1)
        finish(connection, [*map(result, numbers)])
        driver.set_progress_handler(None, 1)
        return len(steps)

    send(connection, range(100))
    among_few = steps_to_finish(range(32))
    send(connection, range(100, 3000))
    assert 0 < steps_to_finish(range(100, 132)) < among_few * 1.5
