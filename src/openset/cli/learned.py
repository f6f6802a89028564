"""What ``fit`` and the corrections say of the model that they made."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from openset.base.errors import counted, listed
from openset.base.shell import quoted
from openset.cli.info import left_out_lines, outlook_lines, rate_lines
from openset.methods.registry import METHODS
from openset.model.model import Model
from openset.model.summary import percent, summarise
from openset.samples.table import Role
from openset.screening.suspects import Suspect

_SUSPECTS_SHOWN = 10


def learned_lines(model: Model, model_file: Path) -> list[str]:
    left_out, summary, noun = model.examples.left_out, summarise(model), model.modality.noun
    by_class = summary["by_class"]
    sizes = listed((f"{name} {row['examples']:,}" for name, row in by_class.items()), 12)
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
    if corrections := len(model.samples.having(Role.CORRECTION)):
        lines.append(
            f"{counted(corrections, noun)} that you picked out "
            f"{'is' if corrections == 1 else 'are'} learned, but not used to set the threshold."
        )
    if skipped := left_out.skipped:
        names = Counter(Path(path).name for path in skipped)
        lines.append(f"Skipped {len(skipped):,} hidden or not {noun}s: {listed(names, 4)}.")
    if copies := left_out.copies:
        count = counted(len(copies), "copy", "copies")
        lines.append(f"Left out {count} of other {noun}s: {listed(copies, 3)}.")
    if left_out.surplus:
        lines.append(f"Kept a draw of them as examples, and not the other {left_out.surplus:,}.")
    if left_out.unreadable:
        kind = "row" if model.schema else "file"
        lines.append(f"Left out {counted(len(left_out.unreadable), f'unreadable {kind}')}.")
    if model.is_augmented:
        lines.append(
            "It allows for mirror images and for some change of light, tilt and framing "
            "(--set augment=false turns that off)."
        )
    if log := model.encoder.log:
        stages = (
            f"{counted(max(map(len, losses.values())), 'step')} of {stage}"
            for stage, losses in log.losses.items()
        )
        if model.encoder.is_trained:
            lines.append(f"Took {' and '.join(stages)}.")
        elif log.losses:
            lines.append("Solved for the adapter.")
        lines += log.notes
    lines += rate_lines(model)
    lines += outlook_lines(model)
    if often := _often_flagged(by_class, summary["calibration"]["expected_rate"]):
        lines.append(f"Flagged far more often, so add examples or check: {listed(often, 4)}.")
    lines += _suspect_lines(model.suspects, model_file)
    return [*lines, *METHODS[model.config.method].advice(model)]


def _column_lines(model: Model) -> list[str]:
    """Say which of a table's columns are used, and point to any that may hold its classes."""
    lines = [*model.modality.notes(), *left_out_lines(model)]
    schema = model.schema
    if schema and schema.categories and not schema.label and len(model.classes) == 1:
        lines.append("If one of the columns holds the classes, name it with --label-column.")
    return lines


def _suspect_lines(suspects: Sequence[Suspect], model_file: Path) -> list[str]:
    if not suspects:
        return []
    lines = [
        f"  {each.path}: {each.reason}{' (set aside)' * each.set_aside}"
        for each in suspects[:_SUSPECTS_SHOWN]
    ]
    if (more := len(suspects) - _SUSPECTS_SHOWN) > 0:
        lines.append(f"  and {more:,} more; fit --suspects OUT.csv lists them all")
    if not all(each.set_aside for each in suspects):
        lines.append(
            "Files that do not belong let unknowns pass. If none of these belongs: "
            f"openset remove {quoted(model_file)} --suspects (or name some with --file)"
        )
    return [f"Check {counted(len(suspects), 'training file')}:", *lines]


def _often_flagged(by_class: dict[str, dict[str, int]], false_alarm: float) -> list[str]:
    """List the classes flagged at twice the pooled rate or more, too often to be one slip."""
    shares = {
        name: row["flagged"] / row["calibration_samples"]
        for name, row in by_class.items()
        if row["flagged"] >= 3
    }
    worst = sorted(shares, key=lambda name: -shares[name])
    return [f"{name} {percent(shares[name])}" for name in worst if shares[name] >= 2 * false_alarm]
