"""Runs each subject in a fresh process and folder, so that none inherits another's heap or history."""

import asyncio
import importlib
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import trio

SUBJECTS = (
    *("ping", "typed", "exec", "download", "idle", "start"),
    *("browser", "browser_actions", "browser_tasks", "browser_size", "imprint"),
    *("fleet", "job", "soak", "large_file", "history", "dashboard"),
    *("command_line", "doors", "nodes", "streams", "events"),
)
ON_REQUEST = ("streams_large", "soak_large", "history_large", "fleet_large")  # They need much time or disk.


def run_apart(name, options):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run, name, options).result()


def _run(name, options):
    subject = importlib.import_module(f".subjects.{name}", __package__)

    async def collect():
        with tempfile.TemporaryDirectory(prefix="bench") as folder:
            return [row async for row in subject.run(options, Path(folder))]

    return trio.run(collect) if getattr(subject, "ON_TRIO", False) else asyncio.run(collect())
