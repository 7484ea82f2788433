"""The report's charts, as SVG. They contain no names from the data."""

import io
import itertools
from collections.abc import Mapping, Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.decomposition import PCA

from owcl_calibration.evaluation.metrics import Outcome
from owcl_stream.domain.arrays import Floats, unit

_KNOWN, _UNKNOWN, _INK = "#14774a", "#e0940f", "#5b647c"
_PALETTE = (
    "#3552c8 #00a6d6 #14774a #d1342b #e0940f #8e44ad #7a5230 #e26fb4 #8a9a1b #17203a #7fc8a9 "
    "#98a0b3 #ff8a65 #b39ddb #006d77 #c9b458 #880e4f #90caf9"
)
_PANELS_PER_ROW = 4
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "owcl",  # the same figures give the same file
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b9bfce",
    "axes.labelcolor": _INK,
    "xtick.color": _INK,
    "ytick.color": _INK,
    "grid.color": "#e9ebf1",
}


def colours(methods: Sequence[str]) -> dict[str, str]:
    return dict(zip(methods, itertools.cycle(_PALETTE.split())))


@mpl.rc_context(_STYLE)  # type: ignore[arg-type]
def histograms(outcomes: Mapping[str, list[Outcome]]) -> str:
    """Histograms of score minus threshold, which can be pooled over draws and tasks."""
    columns = min(len(outcomes), _PANELS_PER_ROW)
    rows = -(-len(outcomes) // columns)
    figure = Figure((11.2, 1.7 * rows + 0.4), layout="constrained")
    for index, (name, tasks) in enumerate(outcomes.items(), 1):
        margins = np.concatenate([task.margins for task in tasks])
        known = np.concatenate([task.known for task in tasks])
        low, high = np.quantile(margins, [0.002, 0.998])
        bins = np.linspace(min(low, -1e-6), max(high, 1e-6), 41)
        axes = figure.add_subplot(rows, columns, index, title=name, yticks=[])
        for side, colour in ((margins[~known], _UNKNOWN), (margins[known], _KNOWN)):
            counts = np.histogram(side.clip(bins[0], bins[-1]), bins)[0]
            axes.stairs(counts / max(len(side), 1), bins, fill=True, color=colour, alpha=0.55)
        axes.axvline(0, color="#17203a", linewidth=1, linestyle="--")
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.spines["left"].set_visible(False)
    figure.supxlabel("score minus the threshold", size=9, color=_INK)
    return _svg(figure)


@mpl.rc_context(_STYLE)  # type: ignore[arg-type]
def roc(outcomes: Mapping[str, list[Outcome]], colour: Mapping[str, str]) -> str:
    """The mean curve of each method, with a dot at its own threshold."""
    figure, axes = _chart("unknowns accepted", "knowns accepted")
    grid = np.linspace(0, 1, 201)
    for name, tasks in reversed(list(outcomes.items())):
        if both := [(task, curve) for task in tasks if (curve := task.roc())]:
            mean = np.mean([np.interp(grid, *curve) for _, curve in both], axis=0)
            axes.plot([0, *grid], [0, *mean], color=colour[name], linewidth=1.4)
            rates = [
                [task.answers.accepted[side].mean() for side in (~task.known, task.known)]
                for task, _ in both
            ]
            axes.plot(*np.mean(rates, axis=0), "o", color=colour[name], mec="white", zorder=3)
    axes.plot([0, 1], [0, 1], color="#b9bfce", linewidth=1, linestyle=":")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return _svg(figure)


@mpl.rc_context(_STYLE)  # type: ignore[arg-type]
def by_task(accuracies: Mapping[str, list[dict[str, float]]], colour: Mapping[str, str]) -> str:
    """The mean and standard deviation for each task. The methods are offset slightly."""
    figure, axes = _chart("task", "open-set accuracy")
    for index, (name, tasks) in enumerate(accuracies.items()):
        numbers = np.arange(1, len(tasks) + 1)
        shift = (index - (len(accuracies) - 1) / 2) / len(accuracies) * 0.4
        means, deviations = ([task[key] for task in tasks] for key in ("mean", "sd"))
        style = {"color": colour[name], "marker": "o", "ms": 4, "lw": 1.4, "elinewidth": 0.7}
        axes.errorbar(numbers + shift, means, np.nan_to_num(deviations), **style)  # type: ignore[arg-type]
        axes.set_xticks(numbers)
    axes.grid(False, axis="x")
    return _svg(figure)


@mpl.rc_context(_STYLE)  # type: ignore[arg-type]
def bank(keys: Floats) -> str:
    """The prompt keys (tasks, prompts, D) on their two principal components."""
    figure, axes = _chart("", "")
    points = PCA(2, svd_solver="full").fit_transform(unit(np.concatenate(list(keys))))
    names = [f"task {number}" for number in range(1, len(keys) + 1)]
    per_task = np.split(points, len(keys))
    for (name, colour), task in zip(colours(names).items(), per_task, strict=True):
        axes.scatter(task[:, 0], task[:, 1], s=14, color=colour, label=name)
    figure.legend(loc="outside right center", frameon=False)
    return _svg(figure)


def _chart(xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    figure = Figure((5.3, 3.7), layout="constrained")
    axes = figure.add_subplot(xlabel=xlabel, ylabel=ylabel)
    axes.grid()
    return figure, axes


def _svg(figure: Figure) -> str:
    figure.savefig(text := io.StringIO(), format="svg", metadata={"Date": None})
    return text.getvalue()
