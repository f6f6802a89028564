"""Each kind of picture, from plain arrays to a PNG file."""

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
_COLOURS = [f"C{number}" for number in range(10) if number != 7]  # grey is for the others
_MARKERS = "os^D"
_MOST_IN_LEGEND = 18


@contextmanager
def _picture(path: Path, title: str, columns: int = 1, side: float = 4.6) -> Iterator[Any]:
    """Give a row of axes, and save the figure afterwards."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((side * columns + 1.8, side), layout="constrained")
        figure.suptitle(_text(title), wrap=True)
        yield figure.subplots(1, columns, squeeze=False)[0]
        with replacing(path) as file:
            figure.savefig(
                file, format="png", dpi=110, metadata={"Software": PNG_MARKS[Kind.FIGURE]}
            )


def draw_losses(path: Path, title: str, stages: Mapping[str, Mapping[str, Floats]]) -> None:
    with _picture(path, title, len(stages)) as row:
        for axes, (stage, losses) in zip(row, stages.items(), strict=True):
            for colour, (name, values) in zip(_COLOURS, losses.items(), strict=False):
                steps, window = np.arange(1, len(values) + 1), max(1, len(values) // 30)
                smooth = (
                    np.convolve(v, np.ones(window) / window, "valid") for v in (steps, values)
                )
                axes.plot(steps, values, color=colour, alpha=0.2)
                axes.plot(*smooth, color=colour, label=name)
            axes.set(title=stage, xlabel="step", ylabel="weighted loss")
            if stage == "solving":
                axes.set(xlabel="", xticks=[1, 2], xticklabels=["before", "after"])
            axes.set_ylim(bottom=0)
            axes.legend()


def draw_maps(
    path: Path, title: str, stages: Mapping[str, Floats], classes: Sequence[str | None], others: str
) -> None:
    """Draw a t-SNE map of the same samples at each stage. Those of class None are ``others``."""
    from sklearn.manifold import TSNE

    names, labels = (
        sorted({name for name in classes if name is not None}),
        np.array(classes, object),
    )
    grey = np.array([name is None for name in classes])
    with _picture(path, title, len(stages)) as row:
        for axes, (stage, features) in zip(row, stages.items(), strict=True):
            tsne = TSNE(perplexity=min(30, len(features) / 3), init="random", random_state=0)
            points, marks = tsne.fit_transform(features), {}
            for number, name in enumerate(names):
                style, colour = divmod(number, len(_COLOURS))
                marks[name] = axes.scatter(
                    *points[labels == name].T, 9, _COLOURS[colour], marker=_MARKERS[style % 4]
                )
            if grey.any():
                marks = {
                    others: axes.scatter(*points[grey].T, 9, "0.6", marker="x", zorder=0)
                } | marks
            axes.set(title=stage, xticks=[], yticks=[])
        shown = list(marks)[:_MOST_IN_LEGEND]
        handles, words = [marks[name] for name in shown], [_text(name)[:24] for name in shown]
        axes.figure.legend(handles, words, loc="outside right center", markerscale=2)


def draw_scores(path: Path, title: str, novelty: Floats, known: Mask, threshold: float) -> None:
    high = np.quantile(novelty, 0.995)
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
    """Draw (samples, views, input and output, side, side, colours) levels from 0 to 1."""
    samples, views, _, side, _, colours = pairs.shape
    framed = np.pad(pairs.clip(0, 1), [(0, 0)] * 3 + [(1, 1)] * 2 + [(0, 0)], constant_values=1)
    sheet = framed.transpose(0, 3, 1, 2, 4, 5).reshape(samples * (side + 2), -1, colours)
    with _picture(path, title, side=7.5) as (axes,):
        axes.imshow(sheet.repeat(3 // colours, axis=2), extent=(0, 2 * views, samples, 0))
        words = [word for view in range(views) for word in (f"view {view + 1}", "rebuilt")]
        axes.set_xticks(np.arange(2 * views) + 0.5, words)
        axes.set(yticks=[], frame_on=False)
        axes.tick_params(length=0, labeltop=True, labelbottom=False)


def draw_iir_against_f1(path: Path, points: Mapping[str, tuple[float, float]]) -> None:
    values = np.array(list(points.values()))
    title = "IIR against overall F1"
    if len(values) > 2 and values.std(axis=0).all():
        title += f", correlation {np.corrcoef(values.T)[0, 1]:.2f}"
    with _picture(path, title, side=6) as (axes,):
        for number, (name, point) in enumerate(points.items()):
            style, colour = divmod(number, len(_COLOURS))
            axes.scatter(*point, c=_COLOURS[colour], marker=_MARKERS[style % 4], label=_text(name))
        axes.set(xlabel="IIR (lower is tighter)", ylabel="F1, overall")
        axes.figure.legend(loc="outside right center", fontsize="small")


def _text(name: str) -> str:
    """Escape a file name's undecodable bytes, which cannot be drawn."""
    return name.encode(errors="backslashreplace").decode()
