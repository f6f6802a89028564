"""The command ``openset audit``, which lists a data set's faults or acts on a review of them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from openset.base.atomic import check_outputs
from openset.base.errors import OpensetError, counted, listed, warn
from openset.base.file_kinds import Kind
from openset.base.shell import quoted
from openset.base.table_files import check_table, write_csv, write_table
from openset.cli import options, terminal
from openset.executors.executor import LocalExecutor
from openset.modalities.registry import FileSelector
from openset.model.config import Config
from openset.web.audit.page import write_audit
from openset.workflows.audit import ASIDE_FOLDER, COLUMNS, Audit, Issue, apply_review, find_parts
from openset.workflows.audit import audit as audit_samples
from openset.workflows.audit.reviews import read_review

_MOST_NAMED = 3  # files in one warning
_NOUNS: dict[Issue, str] = {
    "outlier": "outlier",
    "label": "doubtful label",
    "duplicate": "duplicate",
    "leak": "leak",
    "quality": "poor picture",
    "unreadable": "unreadable file",
}


def audit(
    data: Annotated[
        list[str],
        Argument(
            metavar="DATA...",
            help="A folder of files or of class subfolders, a list of files, or a table. Give "
            "several, such as train and test, to find copies that leak from one to another.",
        ),
    ],
    output: options.Table = None,
    report: options.Report = None,
    apply: Annotated[
        Path | None,
        Option(
            metavar="REVIEWED.csv",
            help="Act on the findings in this table: move each mislabelled file to its right "
            "class, and the others to a hidden folder. 'openset unsort' undoes it.",
        ),
    ] = None,
    method: Annotated[
        str,
        Option(
            metavar="auto|patch", help="Use patch to rank pictures of parts by their small defects."
        ),
    ] = "auto",
    label_column: options.LabelColumn = None,
    drop_columns: options.DropColumns = None,
    keep_columns: options.KeepColumns = None,
    backbone: options.Backbone = None,
    size: options.Size = None,
    settings: options.Settings = None,
    device: options.Device = "auto",
    cache: options.Cache = True,
) -> None:
    """Find the misplaced, copied and poor files in a data set.

    It lists samples that are unlike the rest (outliers), doubtful labels, duplicates, test samples
    that are also in training (leaks), and poor or unreadable pictures. No model is needed, and no
    file is moved unless you give --apply.
    """
    if apply:
        if output or report:
            raise OpensetError(
                "--apply only moves files; audit again afterwards for -o or --report"
            )
        _apply_review(data, apply)
        return
    if output:
        check_table(output, COLUMNS)
    config = Config(
        method=method,
        backbone=backbone,
        size=size,
        label_column=label_column,
        drop_columns=options.names_in(drop_columns, "--drop-columns"),
        keep_columns=options.names_in(keep_columns, "--keep-columns"),
        settings=options.settings_in(settings),
    )
    selector = FileSelector(choices=config.column_choices)
    parts = find_parts(data, selector)
    outputs = {Kind.FINDINGS: output, Kind.AUDIT_REPORT: report}
    sample_files = (path for part in parts for path in part.samples.ids)
    check_outputs(outputs, [*data, backbone, *sample_files])
    found = audit_samples(parts, config, LocalExecutor.on(device, cache=cache))
    if output:
        write_table(output, COLUMNS, map(vars, found.rows))
    else:
        with terminal.results() as out:
            write_csv(out.buffer, COLUMNS, map(vars, found.rows))
    if report:
        write_audit(report, data, found)
    terminal.note(_summary(found))
    if written := [str(path) for path in (output, report) if path]:
        terminal.note(f"Wrote {' and '.join(written)}.")


def _summary(found: Audit) -> str:
    """Count the findings of the checks that ran, and name those that did not."""
    tally = Counter(finding.issue for finding in found.findings)
    checked = [issue for issue in _NOUNS if issue not in found.not_checked]
    counts = ", ".join(counted(tally[issue], _NOUNS[issue]) for issue in checked)
    subject = counted(len(found.samples) + tally["unreadable"], found.modality.noun)
    if len(found.parts) > 1:
        subject += f" in {listed(found.parts)}"
    if not found.not_checked:
        return f"{subject}: {counts}."
    unchecked = listed(f"{_NOUNS[issue]}s" for issue in found.not_checked)
    return f"{subject}: {counts}. Not checked: {unchecked}."


def _apply_review(folders: Sequence[str], table: Path) -> None:
    """Move the files that a reviewed table lists, and say what became of them."""
    outcomes = apply_review(folders, read_review(str(table)), str(table.parent))
    tally = Counter(outcome.action for outcome in outcomes)
    terminal.say(
        f"Refiled {counted(tally['refiled'], 'file')}, moved {tally['moved aside']:,} aside, "
        f"and skipped {tally['skipped']:,}."
    )
    for folder in folders:
        actions = {outcome.action for outcome in outcomes if outcome.folder == folder}
        if "moved aside" in actions:
            terminal.say(
                f"What was moved aside is in the hidden folder {Path(folder, ASIDE_FOLDER)}."
            )
        if actions:
            terminal.say(f"To undo it, run: openset unsort {quoted(folder)}")
    skipped = defaultdict(list)
    for outcome in outcomes:
        if outcome.reason:
            skipped[outcome.reason].append(outcome.path)
    for reason, paths in skipped.items():
        warn(f"skipped {listed(paths, _MOST_NAMED)}: {reason}")
    if skipped:
        raise Exit(1)
