"""Measures urxe with unmodified perftest, beside ucx_perftest, TCP and a bare UDP loop.

Each round takes every measurement once, so that rivals alternate and share the machine's moods.
Each end of a pair is pinned to a processor of its own. The exit status is 1 if a measurement
failed; a missed target is only reported.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import sys
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

from . import catalogue, report
from .catalogue import Measurement
from .report import Result, Results
from .rig import DEFAULT_BUILD, Failed, Rig, Skipped


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="PATTERN", help="take only these, as in 'udp/*-bw'")
    add("--list", action="store_true", help="name the measurements, and take none")
    add("--quick", action="store_true", help="one short round, to see that everything runs")
    add("--rounds", type=int, metavar="N", help="samples of each measurement (default: 5)")
    add("--json", action="store_true", help="print JSON, with every sample")
    add("--plot", type=Path, metavar="FILE", help="also sweep the sizes, and draw an SVG or PNG")
    add("--cpus", type=int, nargs=2, metavar="CPU", help="the two processors to use")
    add("--build", type=Path, default=DEFAULT_BUILD, metavar="DIR", help="default: build")
    return parser


def select(patterns: Sequence[str], with_sweep: bool) -> list[Measurement]:
    """Those that match, and the baselines that their targets need."""
    standard, sweep = list(catalogue.standard()), list(catalogue.sweep())
    known = {measurement.name: measurement for measurement in standard + sweep}
    wanted = [] if patterns else [measurement.name for measurement in standard]
    for pattern in patterns:
        matches = [name for name in known if fnmatch(name, pattern)]
        if not matches:
            sys.exit(f"tools/bench: no measurement matches '{pattern}'; see --list")
        wanted += matches
    if with_sweep:
        wanted += [measurement.name for measurement in sweep]
    for name in wanted:  # grows as it goes
        if (target := known[name].target) and target.baseline:
            wanted.append(target.baseline)
    return [measurement for name, measurement in known.items() if name in wanted]


def take(rig: Rig, measurements: Sequence[Measurement], rounds: int) -> Results:
    results = {measurement.name: Result(measurement) for measurement in measurements}
    for number in range(1, rounds + 1):
        for name, result in results.items():
            if result.failure or result.skipped:
                continue
            try:
                result.samples.append(result.measurement.take(rig))
                outcome = f"{result.samples[-1]:.3f} {result.measurement.unit}"
            except Failed as failure:
                outcome = result.failure = str(failure)
            except Skipped as reason:
                outcome = result.skipped = str(reason)
            print(f"[{number}/{rounds}] {name}: {outcome}", file=sys.stderr)
    return results


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    measurements = select(options.patterns, with_sweep=options.plot is not None)
    if options.list:
        print("\n".join(measurement.name for measurement in measurements))
        return 0

    cpus = options.cpus or sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        parser.error("two processors are needed")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not (options.build / "bin/urxe").exists():
        parser.error(f"{options.build}/bin/urxe is missing; build first, or give --build")
    if options.plot and not importlib.util.find_spec("matplotlib"):
        parser.error("--plot needs python3-matplotlib")

    rig = Rig(options.build.resolve(), (cpus[0], cpus[1]), options.quick)
    results = take(rig, measurements, options.rounds or (1 if options.quick else 5))
    print((report.as_json if options.json else report.as_table)(rig, results))
    if options.plot:
        from .plot import draw  # only this needs matplotlib

        draw(results, options.plot)
    return 1 if any(result.failure for result in results.values()) else 0
