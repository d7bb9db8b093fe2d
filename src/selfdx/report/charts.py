"""General charts, which know nothing about what they show."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

from matplotlib.figure import Figure

from selfdx.report.plots import COLOURS, GREY, add_legend, new_chart

LONGEST_LABEL = 48


def interval_chart(
    rows: Sequence[str],
    series: Mapping[str, Sequence[Mapping[str, Any] | None]],
    label: str,
    threshold: float | None = None,
) -> Figure:
    """Draw rates as dots on a scale of percentages, with a line for each interval.

    Args:
        rows: The name of each row, from the top.
        series: One rate for each row, under the name that the legend shows. A rate has `value`, and may have `low`
            and `high`, all as fractions. None leaves a gap.
        label: The title of the horizontal axis.
        threshold: A fraction to mark with a dashed line.
    """
    figure, axes = new_chart(6.4, 1.3 + len(rows) * (0.08 + 0.16 * len(series)))
    dots = {}
    for number, (name, colour, marker) in enumerate(zip(series, cycle(COLOURS), cycle("oDs^v"))):
        # The series stand a little apart within a row, so that their intervals do not hide each other.
        offset = 0.7 * ((number + 0.5) / len(series) - 0.5)
        heights = []
        values = []
        for row, rate in enumerate(series[name]):
            if rate is None:
                continue
            heights.append(row + offset)
            values.append(100 * rate["value"])
            if rate.get("low") is not None:
                axes.hlines(row + offset, 100 * rate["low"], 100 * rate["high"], color=colour, alpha=0.55)
        (dots[name],) = axes.plot(values, heights, marker, color=colour, markeredgecolor="white", clip_on=False)

    if threshold is not None:
        axes.axvline(100 * threshold, color=GREY, linestyle="--", linewidth=0.9)
    axes.set_yticks(range(len(rows)), [name[:LONGEST_LABEL] for name in rows])
    axes.set(xlabel=label, xlim=(0, min(100, axes.get_xlim()[1])), ylim=(len(rows) - 0.5, -0.5))
    axes.grid(False, axis="y")
    if len(series) > 1:
        add_legend(figure, dots)
    return figure


def heat_map(table: Sequence[Sequence[float]], rows: Sequence[str], columns: Sequence[str], label: str) -> Figure:
    """Draw a table as shaded cells, each with its number rounded to a whole one. A cell of zero stays empty.

    Args:
        table: A list of numbers for each row.
        rows: The name of each row, from the top.
        columns: The name of each column, from the left.
        label: The title, which says what the numbers are.
    """
    figure, axes = new_chart(3.6 + 0.28 * len(columns), 2 + 0.24 * len(rows))
    image = axes.imshow(table, cmap="Blues", aspect="auto", vmin=0, interpolation="nearest")
    _, darkest = image.get_clim()
    for row, numbers in enumerate(table):
        for column, number in enumerate(numbers):
            if number:
                colour = "white" if number > 0.6 * darkest else "black"
                axes.text(column, row, f"{number:.0f}", ha="center", va="center", color=colour, fontsize=8)
    axes.set_yticks(range(len(rows)), [name[:LONGEST_LABEL] for name in rows])
    axes.set_xticks(range(len(columns)), columns, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_title(label, loc="right", fontsize=10)
    axes.grid(False)
    return figure
