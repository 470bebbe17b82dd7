"""Matplotlib charts, embedded as SVG images. Text in them is never read as mathematics."""

import base64
import io
import textwrap
import warnings
from collections.abc import Callable, Mapping
from typing import Any, cast

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator

from secondguess.core.errors import shorten
from secondguess.core.plain import plain
from secondguess.core.results import Estimate
from secondguess.reports.html.blocks import fill

BLUE, ORANGE, GREY = "#1f6fb2", "#d55e00", "#8a939e"
_WIDE, _NARROW = 9, 3.6
_LONGEST_ALT = 1500
_MARKERS = "osD^v"
_STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "secondguess",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333"]),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
}


def chart(
    draw: Callable[[Axes], object], caption: str, *, height: float = 3.2, narrow: float = 0, alt: str = ""
) -> Markup:
    """What `draw` puts on the axes, once for a wide screen and once for a phone.

    `height` is in inches, and `narrow` is the height on a phone if that differs. The caption says how to read the
    chart, and `alt` what it shows. By default that is the names of its axes and series.
    """
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the letters, with its own fonts.
        warnings.filterwarnings("ignore", message=r"(?s)Glyph .* missing|Matplotlib currently does not")
        wide, phone = (
            Figure(figsize=size, layout="constrained").add_subplot()
            for size in [(_WIDE, height), (_NARROW, narrow or height)]
        )
        draw(wide)
        draw(phone)
        _fit_phone(phone)
        series = "; ".join(name.strip() for name in wide.get_legend_handles_labels()[1])
        alt = alt or f"{wide.get_ylabel()} against {wide.get_xlabel()}. {series}"
        return fill("chart.html", wide=_svg(wide), narrow=_svg(phone), caption=caption, alt=f"Chart: {alt}")


def is_narrow(axes: Axes) -> bool:
    """Whether this is the drawing for a phone."""
    return _figure(axes).get_figwidth() == _NARROW


def _figure(axes: Axes) -> Figure:
    return cast(Figure, axes.figure)


def _fit_phone(axes: Axes) -> None:
    """The legend goes under the plot, and long words wrap."""
    axes.set_xlabel(textwrap.fill(axes.get_xlabel(), 28))
    if legend := axes.get_legend():
        legend.remove()
        handles, names = axes.get_legend_handles_labels()
        names = [textwrap.fill(name, 36) for name in names]
        figure = _figure(axes)
        figure.legend(handles, names, loc="outside lower left")
        figure.set_figheight(figure.get_figheight() + 0.22 * sum(1 + name.count("\n") for name in names))


def _svg(axes: Axes) -> str:
    svg = io.StringIO()
    _figure(axes).savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return base64.b64encode(plain(svg.getvalue()).encode()).decode()


def _in_words(series: Mapping[str, Mapping[Any, Estimate]], what: str) -> str:
    values = (f"{name}: {', '.join(f'{at} {e}' for at, e in each.items())}" for name, each in series.items())
    return shorten(f"{what}. {'. '.join(values)}.", _LONGEST_ALT)


def label(name: str) -> str:
    """A name that is short enough for an axis."""
    return shorten(plain(name), 40)


def intervals(series: Mapping[str, Mapping[str, Estimate]], caption: str = "", *, axis: str = "") -> Markup:
    """`series[name][row]` as a dot on its interval, with one colour for each name."""
    rows = list(dict.fromkeys(row for each in series.values() for row in each))
    sharing = {row: [name for name, each in series.items() if row in each] for row in rows}

    def draw(axes: Axes) -> None:
        for number, (name, each) in enumerate(series.items()):
            colour, xs, ys = f"C{number}", [], []
            for row, estimate in each.items():
                if estimate.value is None:
                    continue
                y = rows.index(row) + 0.7 * ((sharing[row].index(name) + 0.5) / len(sharing[row]) - 0.5)
                xs.append(estimate.value)
                ys.append(y)
                if estimate.low is not None and estimate.high is not None:
                    axes.plot([estimate.low, estimate.high], [y, y], color=colour, linewidth=2, alpha=0.55)
            axes.plot(xs, ys, _MARKERS[number % len(_MARKERS)], color=colour, label=f" {label(name)}")
        for stripe in range(1, len(rows), 2):
            axes.axhspan(stripe - 0.5, stripe + 0.5, color="#f4f6f9", zorder=0)
        axes.axvline(0, color=GREY, linewidth=0.8, zorder=1)
        width = 14 if is_narrow(axes) else 60
        axes.set_yticks(range(len(rows)), [textwrap.fill(label(row), width) for row in rows])
        axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=axis)
        axes.grid(axis="x")
        if len(series) > 1:
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0)

    height = 1 + sum(0.16 + 0.13 * len(names) for names in sharing.values())
    wrapped = 1 + 0.2 * len(rows) * max((len(textwrap.wrap(label(row), 14)) for row in rows), default=1)
    caption = caption or "Dots are estimates, and lines are 95% intervals."
    alt = _in_words(series, axis or "estimates")
    return chart(draw, caption, height=height, narrow=max(height, wrapped), alt=alt)


def lines(series: Mapping[str, Mapping[int, Estimate]], caption: str = "", *, x: str, y: str) -> Markup:
    """`series[name][step]` as a line in the band of its intervals. An undefined value leaves a gap."""

    def draw(axes: Axes) -> None:
        for number, (name, each) in enumerate(series.items()):
            steps = sorted(each)
            value, low, high = (
                [float("nan") if (v := getattr(each[step], part)) is None else v for step in steps]
                for part in ("value", "low", "high")
            )
            # The space keeps matplotlib from hiding a name that starts with an underscore.
            marker = _MARKERS[number % len(_MARKERS)]
            axes.plot(steps, value, marker=marker, color=f"C{number}", label=f" {label(name)}")
            axes.fill_between(steps, low, high, color=f"C{number}", alpha=0.12, linewidth=0)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set(xlabel=x, ylabel=y)
        axes.grid(axis="y")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))

    return chart(draw, caption, alt=_in_words(series, f"{y} by {x}"))
