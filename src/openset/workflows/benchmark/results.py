"""What a benchmark finds: ``openset benchmark --json``."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean, pstdev
from typing import Self

from openset.workflows.benchmark.entries import Entry

IIR_BEFORE = "iir_before"  # after pre-training, or of the frozen network


@dataclass(frozen=True)
class Run:
    known: list[str]
    seed: int
    scorer: str
    known_samples: int
    false_alarm: float
    expected_rate: float  # of false alarms: above the one asked for where samples are too few
    figures: dict[str, float | None]
    unreadable: dict[str, str]


@dataclass
class Row:
    """One config's runs. A figure's deviation is that of the runs, without correction."""

    method: str
    preset: str
    scorer: str
    clusters: int | str | None
    varied: Mapping[str, object]
    mean: dict[str, float]
    deviation: dict[str, float]
    runs: list[Run]
    backbone: str | None = None  # if one was named

    @classmethod
    def of(cls, entry: Entry, runs: list[Run]) -> Self:
        values = {
            name: [value for run in runs if (value := run.figures[name]) is not None]
            for name in runs[0].figures
        }
        return cls(
            entry.config.method,
            entry.config.preset,
            entry.scorer_name or ", ".join(sorted({run.scorer for run in runs})),
            entry.config.clusters,
            entry.varied,
            {name: fmean(each) for name, each in values.items() if each},
            {name: pstdev(each) for name, each in values.items() if each},
            runs,
            entry.config.backbone,
        )


@dataclass
class Results:
    rows: list[Row] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)


def variation_of(preset: str, varied: Mapping[str, object]) -> str:
    """Say what sets a row apart from the others of its method and scorer."""
    return " ".join([preset] * (preset != "default") + [f"{k}={v}" for k, v in varied.items()])
