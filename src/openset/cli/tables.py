"""Printing a benchmark's results in tables that are laid out as the papers' are."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from openset.cli import terminal
from openset.workflows.benchmark.results import IIR_BEFORE, Row, describe_variation
from openset.workflows.benchmark.splits import Kind

# The columns of each table: a figure's name in the results, and its heading.
_AT_THRESHOLD = {"false_alarm_rate": "false alarms", "unknown_recall": "caught"}
_ONE_CLASS = {"auroc": "AUROC", "equal_error_rate": "equal error", **_AT_THRESHOLD}
_AREAS = {"auroc": "AUROC", "auroc_to_10_fpr": "partial AUROC (max 0.1)"}
_RANKING = {
    **_AREAS,
    "oscr": "OSCR",
    "closed_set_accuracy": "accuracy",
    IIR_BEFORE: "IIR before",
    "iir": "IIR",
}
_F1 = {"f1_known": "F1 known", "f1_unknown": "F1 unknown", "f1_overall": "F1 overall"}


def say_results(kind: Kind, rows: Sequence[Row]) -> None:
    """Print the mean figures of everything that a benchmark compared.

    Parameters
    ----------
    kind : {"one-class", "open-set"}
        The kind of benchmark, which decides the tables and their columns.
    rows : sequence of Row
        A row for each combination that was compared, with its runs.
    """
    if len({row.backbone for row in rows} - {None}) > 1:
        rows = [_with_backbone_shown(row) for row in rows]
    labelled = [row for row in rows if row.clusters is None]
    if kind == "open-set":
        _say_rows("Ranking", labelled, _RANKING)
        _say_rows("At the threshold", labelled, _F1 | _AT_THRESHOLD)
        clustered = [row for row in rows if row.clusters is not None]
        _say_rows("Without labels", clustered, _AREAS | {"iir": "IIR"} | _AT_THRESHOLD)
        return
    plain = [row for row in rows if not row.varied]
    # A grid suits several methods, if at least one of them has several scorers.
    if 1 < len({_method_name(row) for row in plain}) < len(plain):
        _say_auroc_grid(plain)
        _say_rows("One change at a time", [row for row in rows if row.varied], _ONE_CLASS)
    else:
        _say_rows(None, rows, _ONE_CLASS)


def _with_backbone_shown(row: Row) -> Row:
    return replace(row, method=f"{row.method} on {row.backbone}") if row.backbone else row


def _method_name(row: Row) -> str:
    return f"{row.method} {describe_variation(row.preset, row.varied)}".strip()


def _cell(row: Row | None, name: str) -> str:
    """Show one figure's mean, with its deviation if there were several runs."""
    if not row or name not in row.mean:
        return "-"
    deviation = f" +- {row.deviation[name]:.3f}" if len(row.runs) > 1 else ""
    return f"{row.mean[name]:.3f}{deviation}"


def _say_rows(title: str | None, rows: Sequence[Row], columns: Mapping[str, str]) -> None:
    """Print a table with a line for each row, leaving out the columns that no row has."""
    if not rows:
        return
    names = [name for name in columns if any(name in row.mean for row in rows)]
    terminal.say("")
    if title:
        terminal.say(title)
    terminal.say_table(
        ["method", "scorer", *(columns[name] for name in names)],
        ([_method_name(row), row.scorer, *(_cell(row, name) for name in names)] for row in rows),
        text_columns=2,
    )


def _say_auroc_grid(rows: Sequence[Row]) -> None:
    """Print AUROC alone, with a line for each scorer and a column for each method."""
    cells = {(row.scorer, _method_name(row)): row for row in rows}
    scorers = dict.fromkeys(scorer for scorer, _ in cells)
    methods = dict.fromkeys(method for _, method in cells)
    terminal.say("")
    terminal.say_table(
        ["AUROC", *methods],
        (
            [scorer, *(_cell(cells.get((scorer, method)), "auroc") for method in methods)]
            for scorer in scorers
        ),
    )
