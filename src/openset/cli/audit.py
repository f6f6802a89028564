"""``openset audit``."""

from collections import Counter
from typing import Annotated

from typer import Argument

from openset.base.atomic import check_outputs
from openset.base.errors import counted
from openset.base.file_kinds import Kind
from openset.base.table_files import check_table, write_csv, write_table
from openset.cli import options, terminal
from openset.executors.executor import LocalExecutor
from openset.modalities.registry import FileSelector
from openset.model.config import Config
from openset.samples.folders import find_classes
from openset.web.audit.page import write_audit
from openset.workflows.audit import COLUMNS
from openset.workflows.audit import audit as audit_samples

_NOUNS = {
    "outlier": "outlier",
    "label": "doubtful label",
    "duplicate": "duplicate",
    "unreadable": "unreadable file",
}


def audit(
    data: Annotated[str, Argument(metavar="DATA", help="Class folders, loose files, or a list.")],
    output: options.Table = None,
    report: options.Report = None,
    label_column: options.LabelColumn = None,
    drop_columns: options.DropColumns = None,
    keep_columns: options.KeepColumns = None,
    backbone: options.Backbone = None,
    size: options.Size = None,
    settings: options.Settings = None,
    device: options.Device = "auto",
    cache: options.Cache = True,
) -> None:
    """Name the outliers, wrong labels, duplicates and unreadable files of a data set."""
    if output:
        check_table(output, COLUMNS)
    config = Config(
        backbone=backbone,
        size=size,
        label_column=label_column,
        drop_columns=options.names_in(drop_columns, "--drop-columns"),
        keep_columns=options.names_in(keep_columns, "--keep-columns"),
        settings=options.settings_in(settings),
    )
    selector = FileSelector(choices=config.column_choices)
    samples = find_classes(data, selector, pooled=True, keep_faulty=True)
    outputs = {Kind.FINDINGS: output, Kind.AUDIT_REPORT: report}
    check_outputs(outputs, [data, backbone, *samples.ids])
    found = audit_samples(samples, config, LocalExecutor.on(device, cache=cache))
    if output:
        write_table(output, COLUMNS, map(vars, found.findings))
    else:
        with terminal.results() as out:
            write_csv(out.buffer, COLUMNS, map(vars, found.findings))
    if report:
        write_audit(report, data, found)
    tally: Counter[str] = Counter(each.issue for each in found.findings)
    parts = ", ".join(counted(tally[issue], noun) for issue, noun in _NOUNS.items())
    written = " and ".join(str(each) for each in (output, report) if each)
    line = f"{counted(len(samples), found.modality.noun)}: {parts}."
    terminal.note(line + f" Wrote {written}." * bool(written))
