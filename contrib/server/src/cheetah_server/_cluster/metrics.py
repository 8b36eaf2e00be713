"""What Prometheus is told."""

import prometheus_client as prometheus


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.finished = prometheus.Counter(
            "cheetah_commands_finished", "Commands that ended on this node.", ["status"], registry=registry
        )
        self.seconds = prometheus.Histogram(
            "cheetah_command_seconds", "From a command's arrival to its end.", registry=registry
        )
        self.agents = prometheus.Gauge("cheetah_agents_connected", "Agents on this node.", registry=registry)
        self.callers = prometheus.Gauge(
            "cheetah_callers_connected", "Callers' WebSockets.", registry=registry
        )
        self.unsettled = prometheus.Gauge(
            "cheetah_commands_open", "Unfinished commands on all nodes.", ["status"], registry=registry
        )
        self.disk_low = prometheus.Gauge(
            "cheetah_disk_low", "1 while new work is refused for want of space.", registry=registry
        )
        self.undeleted = prometheus.Gauge(
            "cheetah_blobs_undeleted",
            "Files that should be gone, and could not be deleted.",
            registry=registry,
        )
        self.restarts = prometheus.Counter(
            "cheetah_task_restarts", "Background work that failed, and was started again.", registry=registry
        )
