"""Figures, goals, and the table that shows them."""

import math
import statistics
import sys
from dataclasses import asdict, dataclass
from typing import Literal

from rich import box
from rich.console import Console
from rich.table import Table

_PER_UNIT = {"ms": 1e-3, "s": 1, "/s": 1, "KB": 1e3, "MB": 1e6, "MiB": 2**20}
_SAMPLES_FOR_P99 = 100


@dataclass(frozen=True)
class Goal:
    """``under`` bounds Cheetah's own figure. The others bound its ratio to the baseline."""

    kind: Literal["at most", "at least", "faster", "under"]
    bound: float


@dataclass(frozen=True)
class Row:
    """Samples are in seconds, bytes or events a second. ``note`` says why a baseline has none."""

    work: str
    unit: str
    ours: list[float]
    baseline: str = ""
    theirs: list[float] | None = None
    goal: Goal | None = None
    note: str = ""

    def summary(self, samples):
        if not samples:
            return None
        ordered = sorted(sample / _PER_UNIT[self.unit] for sample in samples)
        p99 = ordered[math.ceil(len(ordered) * 0.99) - 1] if len(ordered) >= _SAMPLES_FOR_P99 else None
        return {"median": statistics.median(ordered), "p99": p99, "samples": len(ordered)}

    @property
    def ratio(self):
        if not self.theirs:
            return None
        ratio = statistics.median(self.ours) / statistics.median(self.theirs)
        return 1 / ratio if self.goal and self.goal.kind == "faster" else ratio

    @property
    def met(self):
        if self.goal and self.goal.kind == "under":
            return self.summary(self.ours)["median"] < self.goal.bound
        if self.goal is None or self.ratio is None:
            return None
        return self.ratio <= self.goal.bound if self.goal.kind == "at most" else self.ratio >= self.goal.bound

    def to_json(self, *, judge):
        return {
            "work": self.work,
            "unit": self.unit,
            "cheetah": self.summary(self.ours),
            "baseline": self.baseline or None,
            "baseline_figure": self.summary(self.theirs),
            "ratio": self.ratio,
            "goal": self.goal and asdict(self.goal),
            "met": self.met if judge else None,
            "note": self.note or None,
        }


def _number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"


def _figure_cells(row, samples):
    if (summary := row.summary(samples)) is None:
        return "not run" if row.baseline else "", "", ""
    p99 = "" if summary["p99"] is None else _number(summary["p99"])
    return f"{_number(summary['median'])} {row.unit}", p99, f"{summary['samples']:,}"


def _goal_cells(row, judge):
    ratio = "" if row.ratio is None else f"{_number(row.ratio)}x"
    match row.goal:
        case None:
            return ratio, "", ""
        case Goal("under", bound):
            goal = f"under {bound:g} {row.unit}"
        case Goal("faster", bound):
            ratio, goal = ratio and f"{ratio} faster", f"{bound:g}x faster"
        case Goal(kind, bound):
            goal = f"{kind} {bound:g}x"
    return ratio, goal, {True: "yes", False: "NO", None: "-"}[row.met if judge else None]


def print_table(rows, *, judge):
    table = Table(box=box.MARKDOWN)
    for title in ("Work", "Median", "p99", "n", "Baseline", "Median", "p99", "n", "Ratio", "Goal", "Met"):
        table.add_column(title, justify="right" if title in ("Median", "p99", "n", "Ratio") else "left")
    for row in rows:
        ours, theirs = _figure_cells(row, row.ours), _figure_cells(row, row.theirs)
        table.add_row(row.work, *ours, row.baseline, *theirs, *_goal_cells(row, judge))
    Console(width=sys.maxsize, markup=False, emoji=False, highlight=False).print(table)
    print(f"A p99 is shown from {_SAMPLES_FOR_P99} samples up.")
    if not judge:
        print("This was a quick run, so no goal is judged.")
    for note in dict.fromkeys(row.note for row in rows if row.note):
        print(note)
