"""What every figure is built from, and the experiment's two main figures."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from selfdx.report.lookup import Entry
from selfdx.report.summary import Bounds, Rate, Summary
from selfdx.report.wording import Wording

# This is Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
GREY = "#555B66"
DASHED: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 0.9}
_MARKERS = {"prompt": "s", "adapter": "D", "adapter+prompt": "^"}
_SPARE_MARKERS = "vPX*"
_CHARACTERS_PER_INCH = 13
_STYLE: Any = {
    # Labels hold users' text, in which a dollar sign does not start mathematics.
    "text.parse_math": False,
    # The page's SVG is the same each time, and leaves its text to the browser, which has fonts for every script.
    "svg.hashsalt": "selfdx",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}


def new_chart(width: float = 5.6, height: float = 3.8) -> tuple[Figure, Axes]:
    figure, (axes,) = new_charts(1, width, height)
    return figure, axes


def new_charts(count: int, width: float = 5.6, height: float = 3.8) -> tuple[Figure, list[Axes]]:
    """Make a figure with this many panels side by side. Its size is in inches."""
    mpl.rcParams.update(_STYLE)
    figure = Figure(figsize=(width, height), layout="constrained")
    panels = list(figure.subplots(ncols=count, squeeze=False)[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#ECEEF1", linewidth=0.8)
        axes.set_axisbelow(True)
    return figure, panels


def add_legend(figure: Figure, artists: Mapping[str, Any]) -> None:
    """Put a legend below the figure, which grows to make room. `artists` holds what was drawn, by its label.

    The labels are passed by hand, because Matplotlib's own search skips one that starts with an underscore.
    """
    if not artists:
        return
    line_length = int(_CHARACTERS_PER_INCH * figure.get_figwidth()) - 8
    labels = [textwrap.fill(label, line_length) for label in artists]
    columns = max(1, min(4, line_length // (max(map(len, labels)) + 6)))
    lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
    figure.set_figheight(figure.get_figheight() + 0.2 * lines)
    figure.legend(list(artists.values()), labels, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)


def error_bars(estimates: Sequence[Bounds | Entry]) -> list[list[float]]:
    """Return the lengths of the lower bars and of the upper bars, in points, as `errorbar` takes them."""
    rows = [dict(estimate) for estimate in estimates]
    return [[100 * abs(row[end] - row["value"]) for row in rows] for end in ("low", "high")]


def both_sides(summary: Summary, arm: str) -> tuple[Rate, Rate] | None:
    """Give the arm's agreement and its caution, if both were measured."""
    agreement = summary.rate(arm, summary.headline["agreement"])
    caution = summary.rate(arm, summary.headline["caution"])
    return (agreement, caution) if agreement and caution else None


def trade_off(summary: Summary, wording: Wording) -> Figure:
    """Plot each arm's caution against its agreement."""
    figure, axes = new_chart(height=4.7)
    marks = {}
    for place, arm in enumerate(summary.arms, start=-1):
        rates = both_sides(summary, arm.arm)
        if not rates:
            continue
        agreement, caution = rates
        x, y = 100 * agreement.value, 100 * caution.value
        colour = COLOURS[place % len(COLOURS)]
        # The shape shows an arm's kind until the colours run out. After that, it tells arms of one colour apart.
        marker = _MARKERS.get(arm.kind, "o")
        if place >= len(COLOURS):
            marker = _SPARE_MARKERS[(place // len(COLOURS) - 1) % len(_SPARE_MARKERS)]
        if arm.arm == summary.baseline:
            colour = GREY
            axes.axvline(x, **DASHED)
            axes.axhline(y, **DASHED)

        axes.errorbar(x, y, error_bars([caution]), error_bars([agreement]), color=colour, linewidth=1.3, alpha=0.55)
        (marks[arm.arm],) = axes.plot(x, y, marker, color=colour, markersize=9, markeredgecolor="white", zorder=4)
        for seed in arm.shown_seeds:
            if rates := both_sides(summary, seed):
                axes.plot(*(100 * rate.value for rate in rates), marker, color=colour, markersize=4, fillstyle="none")
        verdict = summary.verdict(arm.arm)
        if verdict and verdict.shortcut:
            axes.plot(x, y, "o", color=colour, markersize=18, fillstyle="none")
            # The words run towards the middle, so that they stay inside the axes.
            offset, alignment = ((-13, -14), "right") if x > 50 else ((13, -14), "left")
            axes.annotate("by a shortcut", (x, y), offset, textcoords="offset points", ha=alignment, color=colour)

    axes.set(xlim=(-3, 103), ylim=(-3, 103))
    axes.set_xlabel(f"{wording.agreement} ({summary.headline['agreement']}, %)")
    axes.set_ylabel(f"{wording.caution} ({summary.headline['caution']}, %)")
    axes.set_title("The top right is better on both sides.", loc="right", color=GREY, fontsize=9)
    add_legend(figure, marks)
    return figure


def loss_curves(losses: Mapping[str, Sequence[Mapping[str, float]]]) -> Figure:
    figure, axes = new_chart(height=3.6)
    lines = {}
    for (adapter, log), colour in zip(losses.items(), cycle(COLOURS)):
        for field, style in (("validation_loss", "o--"), ("loss", "-")):
            steps = [row["step"] for row in log if field in row]
            values = [row[field] for row in log if field in row]
            (lines[adapter],) = axes.plot(steps, values, style, color=colour, linewidth=1.2, markersize=5)
    axes.set(xlabel="Step", ylabel="Loss on the target")
    add_legend(figure, lines)
    return figure
