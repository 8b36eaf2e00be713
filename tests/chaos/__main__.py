"""Exits with 1, listing them, if any run finds a promise broken."""

import argparse
import resource
import sys

from support.programs import open_postgres

from . import big_job, full_disk, mass_stops, outages, streams


def main():
    parser = argparse.ArgumentParser(prog="nox -s chaos --", description=__doc__)
    runs = {
        "outages": lambda database: outages.run(
            given.commands, database=database, journal=not given.no_journal, every=200, seed=given.seed
        ),
        "mass_stops": lambda database: mass_stops.run(256, bystanders=5000, database=database),
        "streams": lambda database: streams.run(100, database=database, seed=given.seed),
        "full_disk": lambda database: full_disk.run(database=database),
        "big_job": lambda database: big_job.run(2000, database=database, slowest_ping_s=1),
    }
    parser.add_argument("--only", action="append", choices=runs)
    parser.add_argument("--commands", type=int, default=10_000, help="for outages")
    parser.add_argument("--seed", type=int, default=1, help="for outages and streams")
    parser.add_argument("--no-journal", action="store_true", help="show that the check of outages can fail")
    given = parser.parse_args()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    failed = False
    with open_postgres() as postgres:
        for name in given.only or runs:
            for store, database in (("SQLite", None), ("PostgreSQL", postgres.new_database())):
                problems, summary = runs[name](database)
                print(f"{name} on {store}: {len(problems)} violations; {summary}", flush=True)
                print(*(f"  {problem}\n" for problem in problems[:10]), sep="", end="")
                failed |= bool(problems)
    sys.exit(failed)


main()
