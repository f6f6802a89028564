"""What ``fit``, ``add`` and ``remove`` print about the model that they have just made."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from openset.base.errors import counted, listed
from openset.base.shell import quoted
from openset.cli import terminal
from openset.cli.info import left_out_lines, outlook_lines, rate_lines
from openset.methods.registry import METHODS
from openset.model.model import Model
from openset.model.summary import percent, summarise
from openset.samples.table import Role
from openset.screening.suspects import Suspect

_SUSPECTS_SHOWN = 10
# A class is named as often flagged only if at least this many of its samples were, and at this
# many times the rate over all classes. Fewer could be one slip.
_LEAST_FLAGGED = 3
_TIMES_THE_RATE = 2


def learned_lines(model: Model, model_file: Path) -> list[str]:
    """Say what a model learned, what it left out, what to expect of it, and what to check.

    Parameters
    ----------
    model : Model
        A model that was just fitted or changed, and so still knows what was left out.
    model_file : Path
        Where it is saved, for the commands that the lines suggest.

    Returns
    -------
    list of str
        The lines to print, in order.
    """
    summary = summarise(model)
    noun = model.modality.noun
    by_class = summary["by_class"]
    sizes = listed((f"{name} ({row['examples']:,})" for name, row in by_class.items()), 12)
    lines = [
        f"Learned {counted(len(by_class), 'class', 'classes')} from "
        f"{counted(summary['examples'], noun)}: {sizes}."
    ]
    if model.schema:
        lines += _column_lines(model)
    if model.config.clusters == "auto" and len(by_class) == 1:
        lines.append(
            "No clear groups were found, so all count as one class. If there are several kinds, "
            "say about how many with --clusters N."
        )
    if unknown := len(model.unknown):
        lines.append(f"It also has {counted(unknown, 'example')} of what to call unknown.")
    if corrections := len(model.samples.rows_with_roles(Role.CORRECTION)):
        lines.append(
            f"{counted(corrections, noun)} that you picked out "
            f"{'is' if corrections == 1 else 'are'} learned, but not used to set the threshold."
        )
    lines += _left_out_sample_lines(model)
    if model.is_augmented:
        lines.append(
            "It allows for mirror images and for some change of light, tilt and framing "
            "(--set augment=false turns that off)."
        )
    lines += _training_lines(model)
    lines += rate_lines(model)
    lines += outlook_lines(model)
    if often := _often_flagged(by_class, summary["calibration"]["expected_rate"]):
        lines.append(
            f"Flagged far more often than was asked for: {listed(often, 4)}. "
            "Add examples to each such class, or check its files."
        )
    row_or_file = "row" if model.modality.ready else "file"
    lines += _suspect_lines(model.suspects, model_file, row_or_file)
    return [*lines, *METHODS[model.config.method].advice(model)]


def _left_out_sample_lines(model: Model) -> list[str]:
    """Say which of the files or rows that were given are not among the model's examples."""
    left_out = model.examples.left_out
    noun = model.modality.noun
    lines = []
    if skipped := left_out.skipped:
        names = Counter(Path(path).name for path in skipped)
        lines.append(f"{terminal.skipped_in_words(len(skipped), noun)}: {listed(names, 4)}.")
    if copies := left_out.copies:
        count = counted(len(copies), "copy", "copies")
        lines.append(f"Left out {count} of other {noun}s: {listed(copies, 3)}.")
    if left_out.surplus:
        lines.append(
            "There were more than a model keeps, so it kept a random selection, "
            f"and not the other {left_out.surplus:,}."
        )
    if left_out.unreadable:
        kind = "row" if model.schema else "file"
        lines.append(f"Left out {counted(len(left_out.unreadable), f'unreadable {kind}')}.")
    return lines


def _training_lines(model: Model) -> list[str]:
    """Say what training was done, if the model was fitted just now and has a log of it."""
    log = model.encoder.log
    if not log:
        return []
    lines = []
    if model.encoder.is_trained:
        stages = (
            f"{counted(max(map(len, losses.values())), 'step')} of {stage}"
            for stage, losses in log.losses.items()
        )
        lines.append(f"Took {' and '.join(stages)}.")
    elif log.losses:  # DOC's linear adapter has losses, though it is solved and not trained
        lines.append("Adapted the features to these samples directly, with no training steps.")
    return [*lines, *log.notes]


def _column_lines(model: Model) -> list[str]:
    """Say which of a table's columns are used, and point to any that may hold its classes."""
    lines = [*model.modality.notes(), *left_out_lines(model)]
    schema = model.schema
    if schema and schema.categories and not schema.label and len(model.classes) == 1:
        lines.append("If one of the columns holds the classes, name it with --label-column.")
    return lines


def _suspect_lines(suspects: Sequence[Suspect], model_file: Path, noun: str) -> list[str]:
    """List the first few training files or rows to check, and say how to remove them."""
    if not suspects:
        return []
    lines = []
    for suspect in suspects[:_SUSPECTS_SHOWN]:
        remark = " (set aside)" if suspect.set_aside else ""
        lines.append(f"  {suspect.path}: {suspect.reason}{remark}")
    if (more := len(suspects) - _SUSPECTS_SHOWN) > 0:
        lines.append(f"  and {more:,} more; fit --suspects OUT.csv lists them all")
    if not all(suspect.set_aside for suspect in suspects):
        lines.append(
            f"Even clean data has a few odd {noun}s, but {noun}s that do not belong let unknowns "
            "pass. If none of these belongs: "
            f"openset remove {quoted(model_file)} --suspects (or name some with --file)"
        )
    return [f"Check {counted(len(suspects), f'training {noun}')}:", *lines]


def _often_flagged(by_class: dict[str, dict[str, int]], false_alarm: float) -> list[str]:
    """List the classes with far more false alarms than ``false_alarm``, the worst first."""
    shares = {
        name: row["flagged"] / row["calibration_samples"]
        for name, row in by_class.items()
        if row["flagged"] >= _LEAST_FLAGGED
    }
    worst = sorted(shares, key=lambda name: -shares[name])
    least_share = _TIMES_THE_RATE * false_alarm
    return [f"{name} {percent(shares[name])}" for name in worst if shares[name] >= least_share]
