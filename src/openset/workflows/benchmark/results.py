"""The figures that a benchmark measures, as ``openset benchmark --json`` gives them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean, pstdev
from typing import Self

from openset.workflows.benchmark.entries import Entry

# The name of the figure that gives the intra-inter ratio before the last stage of training: after
# pre-training, or of the frozen network.
IIR_BEFORE = "iir_before"


@dataclass(frozen=True)
class Run:
    """The result of fitting one config on one task, and testing it.

    Attributes
    ----------
    known : list of str
        The task's known classes.
    seed : int
        The seed of the split and of the fit.
    scorer : str
        The name of the scorer that was used.
    known_samples : int
        The number of readable test samples of the known classes.
    false_alarm : float
        The false-alarm rate that was asked for.
    expected_rate : float
        The false-alarm rate to expect. It is above the one asked for if there are too few samples.
    figures : dict of str to float or None
        Each figure by its name, with None for one that could not be measured.
    unreadable : dict of str to str
        Why each unreadable training or test file could not be read, by its path.
    """

    known: list[str]
    seed: int
    scorer: str
    known_samples: int
    false_alarm: float
    expected_rate: float
    figures: dict[str, float | None]
    unreadable: dict[str, str]


@dataclass
class Row:
    """One config's runs on all the tasks, with their figures summed up.

    Attributes
    ----------
    method : str
        The name of the method.
    preset : str
        The name of its preset.
    scorer : str
        The name of the scorer, or several with commas if the runs chose different ones.
    clusters : int, "auto" or None
        The number of clusters asked for, or None if the labels were used.
    varied : mapping of str to object
        The settings that set this row apart from the others.
    mean : dict of str to float
        The mean of each figure, over the runs that have it.
    deviation : dict of str to float
        Each figure's standard deviation over those runs, without Bessel's correction.
    runs : list of Run
        The single runs, in the order of the tasks.
    backbone : str or None
        The backbone, if one was named.
    """

    method: str
    preset: str
    scorer: str
    clusters: int | str | None
    varied: Mapping[str, object]
    mean: dict[str, float]
    deviation: dict[str, float]
    runs: list[Run]
    backbone: str | None = None

    @classmethod
    def of(cls, entry: Entry, runs: list[Run]) -> Self:
        """Sum up the runs of one entry.

        Parameters
        ----------
        entry : Entry
            The config that was run.
        runs : list of Run
            Its run on each task. There must be at least one.

        Returns
        -------
        Row
            The means and deviations. A figure that no run has is left out.
        """
        values_by_figure = {}
        for name in runs[0].figures:
            values = (run.figures[name] for run in runs)
            if measured := [value for value in values if value is not None]:
                values_by_figure[name] = measured
        return cls(
            method=entry.config.method,
            preset=entry.config.preset,
            scorer=entry.scorer_name or ", ".join(sorted({run.scorer for run in runs})),
            clusters=entry.config.clusters,
            varied=entry.varied,
            mean={name: fmean(values) for name, values in values_by_figure.items()},
            deviation={name: pstdev(values) for name, values in values_by_figure.items()},
            runs=runs,
            backbone=entry.config.backbone,
        )


@dataclass
class Results:
    """All that a benchmark has measured.

    Attributes
    ----------
    rows : list of Row
        One for each entry, in order.
    unreadable : dict of str to str
        Why each unreadable file could not be read, by its path.
    """

    rows: list[Row] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)


def describe_variation(preset: str, varied: Mapping[str, object]) -> str:
    """Say what sets a row apart from the others of its method and scorer.

    Parameters
    ----------
    preset : str
        The name of the row's preset.
    varied : mapping of str to object
        The row's varied settings.

    Returns
    -------
    str
        The preset unless it is the default, and then each setting with its value.

    Examples
    --------
    >>> describe_variation("paper", {"loss": "triplet"})
    'paper loss=triplet'
    """
    words = [] if preset == "default" else [preset]
    words += [f"{name}={value}" for name, value in varied.items()]
    return " ".join(words)
