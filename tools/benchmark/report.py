"""Turns samples into medians, spreads and verdicts, as a table or as JSON."""

from __future__ import annotations

import json
import platform
import re
import statistics
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .catalogue import Measurement, Target
from .rig import Rig


@dataclass
class Result:
    measurement: Measurement
    samples: list[float] = field(default_factory=list)
    failure: str | None = None
    skipped: str | None = None

    @property
    def median(self) -> float | None:
        return statistics.median(self.samples) if self.samples and not self.failure else None

    @property
    def spread(self) -> float | None:
        """The samples' range, as a share of their median."""
        return (max(self.samples) - min(self.samples)) / self.median if self.median else None


Results = Mapping[str, Result]


@dataclass(frozen=True)
class Verdict:
    target: str
    ratio: float | None
    met: bool


def describe(target: Target, unit: str) -> str:
    terms = [f"{target.factor:g} x {target.baseline}"] if target.baseline else []
    if target.offset or not terms:
        terms.append(f"{target.offset:g} {unit}")
    return f"{'>=' if target.at_least else '<='} {' + '.join(terms)}"


def judge(result: Result, results: Results) -> Verdict | None:
    target, median = result.measurement.target, result.median
    if target is None or median is None:
        return None
    baseline = results[target.baseline].median if target.baseline else 0
    if baseline is None:
        return None
    bound = target.factor * baseline + target.offset
    return Verdict(
        target=describe(target, result.measurement.unit),
        ratio=median / baseline if baseline else None,
        met=median >= bound if target.at_least else median <= bound,
    )


def machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else platform.machine()}, Linux {platform.release()}"


def _row(name: str, result: Result, results: Results) -> str:
    if result.median is None:
        why = f"skipped: {result.skipped}" if result.skipped else f"FAILED: {result.failure}"
        return f"{name:28} {why}"
    row = f"{name:28} {result.median:9.3f} {result.measurement.unit:5} {result.spread or 0:6.0%}"
    if verdict := judge(result, results):
        ratio = "" if verdict.ratio is None else f"{verdict.ratio:.2f}"
        row += f" {ratio:>6}  {'met' if verdict.met else 'MISSED':6} {verdict.target}"
    return row


def as_table(rig: Rig, results: Results) -> str:
    note = "; a quick run, whose figures mean little" if rig.quick else ""
    lines = [
        f"{machine()}, processors {rig.both_cpus}{note}",
        f"{'measurement':28} {'median':>9} {'':5} {'spread':>6} {'ratio':>6}  target",
    ]
    return "\n".join(lines + [_row(name, result, results) for name, result in results.items()])


def as_json(rig: Rig, results: Results) -> str:
    def entry(result: Result) -> dict[str, object]:
        verdict = judge(result, results)
        return {
            "unit": result.measurement.unit,
            "samples": result.samples,
            "median": result.median,
            "spread": result.spread,
            "verdict": asdict(verdict) if verdict else None,
            "failure": result.failure,
            "skipped": result.skipped,
        }

    entries = {name: entry(result) for name, result in results.items()}
    run = {"machine": machine(), "cpus": rig.cpus, "quick": rig.quick, "measurements": entries}
    return json.dumps(run, indent=2)
