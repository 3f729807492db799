"""Draws bandwidth and latency against message size."""

from __future__ import annotations

from pathlib import Path

from matplotlib import rcParams  # type: ignore[import]
from matplotlib.figure import Figure  # type: ignore[import]

from .catalogue import SWEEP_SIZES, sweep_name
from .report import Results, machine

# A colour for each kind of link; urxe solid, and its rival dashed.
LINES = (
    ("shm", "urxe, shared memory", "#0072b2", "o-"),
    ("ucx-shm", "UCX posix,cma", "#0072b2", "x--"),
    ("udp", "urxe, RoCEv2 over UDP", "#d55e00", "o-"),
    ("ucx-tcp", "UCX tcp", "#d55e00", "x--"),
)

PANELS = (
    ("bw", "Bandwidth: ib_write_bw and tag_bw", "Gb/s", "linear"),
    ("lat", "One-way latency: ib_send_lat and tag_lat", "µs", "log"),
)


def _size_label(size: int) -> str:
    return f"{size >> 20}M" if size >= 1 << 20 else f"{size >> 10}K" if size >= 1024 else str(size)


def draw(results: Results, path: Path) -> None:
    rcParams["svg.fonttype"] = "none"  # text stays text, and the file small
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for axes, (quantity, title, unit, scale) in zip(figure.subplots(1, 2), PANELS):
        for contender, label, colour, style in LINES:
            points = [results[sweep_name(contender, quantity, size)].median for size in SWEEP_SIZES]
            axes.plot(SWEEP_SIZES, points, style, color=colour, label=label, markersize=4)
        axes.set(title=title, xlabel="message size, bytes", ylabel=unit, xscale="log", yscale=scale)
        axes.set_xticks(SWEEP_SIZES, [_size_label(size) for size in SWEEP_SIZES])
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.axes[0].legend(frameon=False)
    figure.supxlabel(machine(), fontsize="small", color="gray")
    figure.savefig(path)
