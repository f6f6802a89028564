"""Drawing each kind of chart with Matplotlib, from plain arrays to a PNG file."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from openset.base.arrays import Floats, Mask
from openset.base.atomic import replacing
from openset.base.file_kinds import PNG_MARKS, Kind

_STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
# Matplotlib's usual colours without its grey, which is kept for samples of no known class.
_COLOURS = [f"C{number}" for number in range(10) if number != 7]
# Once the colours have run out, they are used again with the next of these marker shapes.
_MARKERS = "os^D"
# A map's legend has at most this many entries, of at most this many characters each.
_MOST_IN_LEGEND = 18
_LONGEST_IN_LEGEND = 24
# A loss is smoothed by a moving average over one part in this many of its steps.
_SMOOTHING_PARTS = 30
# A histogram of scores ends at this quantile. Higher scores are counted in its last bin.
_HISTOGRAM_END = 0.995


@contextmanager
def _picture(path: Path, title: str, columns: int = 1, side: float = 4.6) -> Iterator[Any]:
    """Give a row of axes, and save the figure afterwards."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        # A class's name may have letters that the font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((side * columns + 1.8, side), layout="constrained")
        figure.suptitle(_drawable(title), wrap=True)
        yield figure.subplots(1, columns, squeeze=False)[0]
        with replacing(path) as file:
            figure.savefig(
                file, format="png", dpi=110, metadata={"Software": PNG_MARKS[Kind.FIGURE]}
            )


def draw_losses(path: Path, title: str, stages: Mapping[str, Mapping[str, Floats]]) -> None:
    """Draw the training losses step by step, with one panel for each stage of the training.

    Parameters
    ----------
    path : Path
        The PNG file to write.
    title : str
        The heading above the panels.
    stages : mapping of str to mapping of str to ndarray of shape (n_steps,)
        The value of each weighted loss at each step, by the stage's name and the loss's name.
    """
    with _picture(path, title, len(stages)) as row:
        for axes, (stage, losses) in zip(row, stages.items(), strict=True):
            for colour, (name, values) in zip(_COLOURS, losses.items(), strict=False):
                steps = np.arange(1, len(values) + 1)
                window = max(1, len(values) // _SMOOTHING_PARTS)
                kernel = np.ones(window) / window
                smooth_steps = np.convolve(steps, kernel, "valid")
                smooth_values = np.convolve(values, kernel, "valid")
                axes.plot(steps, values, color=colour, alpha=0.2)
                axes.plot(smooth_steps, smooth_values, color=colour, label=name)
            axes.set(title=stage, xlabel="step", ylabel="weighted loss")
            # DOC's adapter is solved directly, and so has only two values of each loss.
            if stage == "solving":
                axes.set(xlabel="", xticks=[1, 2], xticklabels=["before", "after"])
            axes.set_ylim(bottom=0)
            axes.legend()


def draw_maps(
    path: Path, title: str, stages: Mapping[str, Floats], classes: Sequence[str | None], others: str
) -> None:
    """Draw a t-SNE map of the same samples at each stage of the training.

    Parameters
    ----------
    path : Path
        The PNG file to write.
    title : str
        The heading above the maps.
    stages : mapping of str to ndarray of shape (n_samples, n_features)
        The samples' features, by the name of the stage.
    classes : sequence of str or None
        Each sample's class. Those with None are drawn as grey crosses.
    others : str
        The legend's name for the samples that have no class.
    """
    from sklearn.manifold import TSNE

    names = sorted({name for name in classes if name is not None})
    labels = np.array(classes, object)
    has_no_class = np.array([name is None for name in classes])
    with _picture(path, title, len(stages)) as row:
        for axes, (stage, features) in zip(row, stages.items(), strict=True):
            tsne = TSNE(perplexity=min(30, len(features) / 3), init="random", random_state=0)
            points = tsne.fit_transform(features)
            handles = {}
            for number, name in enumerate(names):
                colour, marker = _colour_and_marker(number)
                x, y = points[labels == name].T
                handles[name] = axes.scatter(x, y, s=9, c=colour, marker=marker)
            if has_no_class.any():
                x, y = points[has_no_class].T
                grey_crosses = axes.scatter(x, y, s=9, c="0.6", marker="x", zorder=0)
                handles = {others: grey_crosses} | handles
            axes.set(title=stage, xticks=[], yticks=[])
        shown = list(handles)[:_MOST_IN_LEGEND]
        axes.figure.legend(
            [handles[name] for name in shown],
            [_drawable(name)[:_LONGEST_IN_LEGEND] for name in shown],
            loc="outside right center",
            markerscale=2,
        )


def draw_scores(path: Path, title: str, novelty: Floats, known: Mask, threshold: float) -> None:
    """Draw histograms of the known and the unknown samples' novelty scores, with the threshold.

    Parameters
    ----------
    path : Path
        The PNG file to write.
    title : str
        The heading above the chart.
    novelty : ndarray of shape (n_samples,)
        The test samples' scores.
    known : ndarray of bool of shape (n_samples,)
        Marks the samples of the known classes.
    threshold : float
        The score at which a dashed line is drawn. An infinite one is not drawn.
    """
    high = np.quantile(novelty, _HISTOGRAM_END)
    bins = np.histogram_bin_edges(novelty[novelty <= high], 40)
    with _picture(path, title) as (axes,):
        for name, rows in (("known", known), ("unknown", ~known)):
            weights = np.ones(rows.sum()) / max(1, rows.sum())
            axes.hist(
                np.minimum(novelty[rows], bins[-1]), bins, weights=weights, alpha=0.6, label=name
            )
        if np.isfinite(threshold):
            axes.axvline(threshold, color="black", linestyle="--", label="threshold")
        axes.set(xlabel="novelty", ylabel="share of samples")
        axes.legend()


def draw_reconstructions(path: Path, title: str, pairs: Floats) -> None:
    """Draw an autoencoder's inputs beside what it rebuilt from them, with one row for each sample.

    Parameters
    ----------
    path : Path
        The PNG file to write.
    title : str
        The heading above the sheet.
    pairs : ndarray of shape (n_samples, n_views, 2, side, side, n_colours)
        Levels from 0 to 1, in one or three colours. The third axis has the input, then the output.
    """
    samples, views, _, side, _, colours = pairs.shape
    # Each square gets a white border, and then all are laid out with one row for each sample.
    border = [(0, 0), (0, 0), (0, 0), (1, 1), (1, 1), (0, 0)]
    framed = np.pad(pairs.clip(0, 1), border, constant_values=1)
    sheet = framed.transpose(0, 3, 1, 2, 4, 5).reshape(samples * (side + 2), -1, colours)
    with _picture(path, title, side=7.5) as (axes,):
        axes.imshow(sheet.repeat(3 // colours, axis=2), extent=(0, 2 * views, samples, 0))
        words = [word for view in range(views) for word in (f"view {view + 1}", "rebuilt")]
        axes.set_xticks(np.arange(2 * views) + 0.5, words)
        axes.set(yticks=[], frame_on=False)
        axes.tick_params(length=0, labeltop=True, labelbottom=False)


def draw_iir_against_f1(path: Path, points: Mapping[str, tuple[float, float]]) -> None:
    """Draw each benchmark row's overall F1 score against its intra-inter ratio (IIR).

    Parameters
    ----------
    path : Path
        The PNG file to write.
    points : mapping of str to tuple of float
        The IIR and the F1 score of each row, by its name in the legend.
    """
    values = np.array(list(points.values()))
    title = "IIR against overall F1"
    if len(values) > 2 and values.std(axis=0).all():
        title += f", correlation {np.corrcoef(values.T)[0, 1]:.2f}"
    with _picture(path, title, side=6) as (axes,):
        for number, (name, point) in enumerate(points.items()):
            colour, marker = _colour_and_marker(number)
            axes.scatter(*point, c=colour, marker=marker, label=_drawable(name))
        axes.set(xlabel="IIR (lower is tighter)", ylabel="F1, overall")
        axes.figure.legend(loc="outside right center", fontsize="small")


def _colour_and_marker(number: int) -> tuple[str, str]:
    """Choose the look of the series with this number."""
    lap, colour = divmod(number, len(_COLOURS))
    return _COLOURS[colour], _MARKERS[lap % len(_MARKERS)]


def _drawable(name: str) -> str:
    """Escape a file name's undecodable bytes, which cannot be drawn."""
    return name.encode(errors="backslashreplace").decode()
