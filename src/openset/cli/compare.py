"""The command ``openset compare``, which shows what would change with a new model."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument

from openset.base.atomic import check_outputs
from openset.base.errors import counted
from openset.base.file_kinds import Kind
from openset.base.table_files import check_table, write_csv, write_table
from openset.cli import options, terminal
from openset.executors.executor import LocalExecutor
from openset.model.file.reading import load_model
from openset.samples.inputs import find_inputs
from openset.workflows import compare as comparing
from openset.workflows.predict import verdicts

_MOST_CHANGES_LISTED = 20


def compare(
    old_file: Annotated[Path, Argument(metavar="OLD_MODEL", help="The model in use.")],
    new_file: Annotated[Path, Argument(metavar="NEW_MODEL", help="The model that may replace it.")],
    inputs: Annotated[
        list[str],
        Argument(
            metavar="DATA", help="The samples that both are to judge, as for 'openset predict'."
        ),
    ],
    output: options.Table = None,
    as_json: options.Json = False,
    device: options.Device = "auto",
    cache: options.Cache = True,
) -> None:
    """List the inputs that a new model would answer differently."""
    old = load_model(old_file)
    new = load_model(new_file)
    comparing.check_comparable(old, new)
    # Each model reads a table by its own columns.
    for_old = find_inputs(inputs, old.selector())
    for_new = find_inputs(inputs, new.selector())
    check_outputs({Kind.DIFFERENCES: output}, [old_file, new_file, *inputs, *for_old.ids])
    if output:
        check_table(output, comparing.COLUMNS)
    executor = LocalExecutor.on(device, cache=cache)
    found = comparing.compare(
        verdicts(old, for_old.sources, executor),
        verdicts(new, for_new.sources, executor),
        old.file_id,
        new.file_id,
    )

    rows = map(vars, found.differences)
    if output:
        write_table(output, comparing.COLUMNS, rows)
    if as_json:
        terminal.say_json(asdict(found))
    elif not output:
        with terminal.results() as out:
            write_csv(out.buffer, comparing.COLUMNS, rows)
    judged = counted(found.samples - len(found.unreadable), old.modality.noun)
    terminal.note(f"The new model answers {len(found.differences):,} of {judged} differently.")
    for labels, count in found.changes().most_common(_MOST_CHANGES_LISTED):
        before, after = ("unreadable" if label is None else label for label in labels)
        terminal.note(f"  {count:,} from {before} to {after}")
    terminal.report_unreadable(found.unreadable)
