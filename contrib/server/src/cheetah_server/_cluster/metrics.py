"""What Prometheus is told. They are plain numbers until it asks, so that a start need not load its library."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate
from math import inf
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prometheus_client import Metric

_BOUNDS_S = (0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0, inf)


class Metrics:
    def __init__(self, *, agents: Callable[[], int], is_disk_low: Callable[[], bool]) -> None:
        self._callers = self.undeleted = self.restarts = 0
        self.unsettled: Mapping[str, int] = {}  # By status.
        self._agents = agents
        self._is_disk_low = is_disk_low
        self._finished = Counter[str]()
        self._within = [0] * len(_BOUNDS_S)
        self._total_s = 0.0

    def count_end(self, status: str, took_s: float) -> None:
        self._finished[status] += 1
        self._within[bisect_left(_BOUNDS_S, took_s)] += 1
        self._total_s += took_s

    def count_restart(self) -> None:
        self.restarts += 1

    @contextmanager
    def counting_caller(self) -> Iterator[None]:
        self._callers += 1
        try:
            yield
        finally:
            self._callers -= 1

    def collect(self) -> Iterator["Metric"]:
        """As a collector of prometheus_client's."""
        from prometheus_client import PROCESS_COLLECTOR
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
        from prometheus_client.utils import floatToGoString

        yield from PROCESS_COLLECTOR.collect()
        for family, name, text, counts in (
            (
                CounterMetricFamily,
                "cheetah_commands_finished",
                "Commands that ended on this node.",
                self._finished,
            ),
            (GaugeMetricFamily, "cheetah_commands_open", "Unfinished commands on all nodes.", self.unsettled),
        ):
            by_status = family(name, text, labels=["status"])
            for status, count in counts.items():
                by_status.add_metric([status], count)
            yield by_status
        yield HistogramMetricFamily(
            "cheetah_command_seconds",
            "From a command's arrival to its end.",
            buckets=list(zip(map(floatToGoString, _BOUNDS_S), accumulate(self._within), strict=True)),
            sum_value=self._total_s,
        )
        for name, text, value in (
            ("cheetah_agents_connected", "Agents on this node.", self._agents()),
            ("cheetah_callers_connected", "Callers' WebSockets.", self._callers),
            ("cheetah_disk_low", "1 while new work is refused for want of space.", self._is_disk_low()),
            (
                "cheetah_blobs_undeleted",
                "Files that should be gone, and could not be deleted.",
                self.undeleted,
            ),
        ):
            yield GaugeMetricFamily(name, text, value)
        yield CounterMetricFamily(
            "cheetah_task_restarts", "Background work that failed, and was started again.", self.restarts
        )
