"""Disk, memory and process facts. psutil is imported on first use, so an idle agent does not pay for it."""

import os
import sys
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

import trio
from pydantic import Field

from cheetah_core import (
    Action,
    ActionContext,
    ActionError,
    Host,
    Model,
    NoParams,
    Omittable,
    Params,
    action,
    hookimpl,
    path_to_text,
)


class Settings(Model):
    """``[plugins.example-plugin]``."""

    low_disk_percent: float = Field(default=10, ge=0, le=100, description="Less free space than this is low.")
    low_memory_percent: float = Field(
        default=10, ge=0, le=100, description="Less available than this is low."
    )
    sample_every_s: float = Field(default=60, ge=1, description="The time between samples of memory.")
    samples_kept: int = Field(default=60, ge=1, le=10_000, description="How many of the latest.")
    show_arguments: bool = Field(default=False, description="List command lines, which can hold passwords.")


class Sample(Model):
    timestamp: int = Field(description="In milliseconds since 1970.")
    available_bytes: int = Field(description="What programs could have taken without swapping.")


def take_sample() -> Sample:
    import psutil

    return Sample(timestamp=time.time_ns() // 1_000_000, available_bytes=psutil.virtual_memory().available)


class MemoryHistory:
    """The held resource: samples that one task takes between commands."""

    def __init__(self, settings: Settings, host: Host) -> None:
        self.samples: deque[Sample] = deque(maxlen=settings.samples_kept)
        self.wanted = trio.Event()
        self._settings, self._host = settings, host

    async def serve(self) -> None:
        await self.wanted.wait()
        import psutil

        low_bytes, was_low = psutil.virtual_memory().total * self._settings.low_memory_percent / 100, False
        while True:
            await trio.sleep(self._settings.sample_every_s)
            self.samples.append(sample := take_sample())
            is_low = sample.available_bytes < low_bytes
            if is_low and not was_low:  # An event is news, so one is enough until memory has recovered.
                await self._host.emit("memory.low", sample)
            was_low = is_low


@asynccontextmanager
async def open_plugin(settings: Settings, host: Host) -> AsyncIterator[MemoryHistory]:
    """What this yields is ``ctx.state``. The task ends with the agent."""
    history = MemoryHistory(settings, host)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(history.serve)
        yield history
        nursery.cancel_scope.cancel()


class MemoryUsage(Model):
    total_bytes: int = Field(description="Of physical memory.")
    available_bytes: int = Field(description="What programs can take without swapping.")
    swap_used_bytes: int = Field(description="What has been swapped out.")
    samples: list[Sample] = Field(
        description="Oldest first. Sampling starts with the first of these commands."
    )


@action(summary="Report memory and swap, with recent samples of available memory.", read_only=True)
async def memory_usage(ctx: ActionContext, params: NoParams) -> MemoryUsage:
    import psutil

    history: MemoryHistory = ctx.state
    history.wanted.set()
    memory = psutil.virtual_memory()
    return MemoryUsage(
        total_bytes=memory.total,
        available_bytes=memory.available,
        swap_used_bytes=psutil.swap_memory().used,
        samples=list(history.samples),
    )


class WatchParams(Params):
    count: int = Field(10, ge=1, description="How many samples to take.")
    every_ms: int = Field(1000, ge=10, description="The time between them.")


class Watched(Model):
    lowest_bytes: int = Field(description="The least memory that was available.")


@action(summary="Stream samples of available memory, as lines of JSON.", read_only=True, timeout_s=None)
async def watch_memory(ctx: ActionContext, params: WatchParams) -> Watched:
    lowest = sys.maxsize
    for number in range(params.count):
        await trio.sleep(params.every_ms / 1000 if number else 0)
        sample = take_sample()
        lowest = min(lowest, sample.available_bytes)
        ctx.keep(Watched(lowest_bytes=lowest))  # For the record of a command that is cancelled.
        await ctx.output("stdout").send_all(f"{sample.model_dump_json()}\n".encode())
    return Watched(lowest_bytes=lowest)


class DiskParams(Params):
    path: str = Field(".", min_length=1, description="A folder inside the roots. Default: the workdir.")


class DiskUsage(Model):
    path: str = Field(description="Absolute, with links resolved.")
    total_bytes: int = Field(description="The size of its file system.")
    free_bytes: int = Field(description="What is left for a user who is not root.")
    total_inodes: int = Field(description="How many files it can hold.")
    free_inodes: int = Field(description="How many more.")
    low: bool = Field(description="Less is free than the owner's `low_disk_percent`.")


@action(summary="Report the space on the file system of a folder.", read_only=True, log_params=["path"])
def disk_usage(ctx: ActionContext, params: DiskParams) -> DiskUsage:
    # A plain def runs in a thread, so a slow mount holds up no other command.
    path = ctx.files.resolve(params.path)
    try:
        with ctx.files.open_dir(path) as folder:
            disk = os.fstatvfs(folder)
    except OSError as error:
        code = "not_found" if isinstance(error, FileNotFoundError) else "disk_error"
        raise ActionError(code, f"{path}: {error.strerror}") from None
    return DiskUsage(
        path=path,
        total_bytes=disk.f_blocks * disk.f_frsize,
        free_bytes=disk.f_bavail * disk.f_frsize,
        total_inodes=disk.f_files,
        free_inodes=disk.f_favail,
        low=disk.f_bavail * 100 < disk.f_blocks * ctx.settings.low_disk_percent,
    )


class ProcessParams(Params):
    sort: Literal["memory", "cpu"] = Field("memory", description="Resident memory, or CPU time so far.")
    limit: int = Field(10, ge=1, le=10_000, description="How many to list.")


class Process(Model):
    pid: int = Field(description="Its process id.")
    name: str = Field(description="Its program's.")
    user: str = Field(description="The name of the user that it runs as.")
    memory_bytes: int = Field(description="Resident.")
    cpu_ms: int = Field(description="So far, in the program and in the kernel.")
    argv: Omittable[list[str]] = Field(default=None, description="If the owner has set `show_arguments`.")


class Processes(Model):
    total: int = Field(description="How many the agent can see.")
    processes: list[Process] = Field(description="The greatest first.")


@action(summary="List the processes that use the most memory or CPU time.", read_only=True)
def list_processes(ctx: ActionContext, params: ProcessParams) -> Processes:
    import psutil

    found: list[Process] = []
    for pid in psutil.pids():
        if ctx.cancelled:  # Nothing can interrupt a thread, so it has to look.
            break
        try:
            process = psutil.Process(pid)
            times = process.cpu_times()
            argv = list(map(path_to_text, process.cmdline())) if ctx.settings.show_arguments else None
            facts = Process(
                pid=pid,
                name=path_to_text(process.name()),  # Like a file's name, it need not be UTF-8.
                user=process.username(),
                memory_bytes=process.memory_info().rss,
                cpu_ms=round((times.user + times.system) * 1000),
                argv=argv,
            )
        except psutil.Error:  # It has exited, or is not ours to see.
            continue
        found.append(facts)
    found.sort(key=lambda each: each.memory_bytes if params.sort == "memory" else each.cpu_ms, reverse=True)
    return Processes(total=len(found), processes=found[: params.limit])


@hookimpl
def cheetah_register_actions() -> list[Action]:
    return [disk_usage, memory_usage, watch_memory, list_processes]
