"""What ``fit``, ``add`` and ``remove`` say of the model that they made."""

from collections import Counter
from pathlib import Path

from openset.base.errors import counted, listed
from openset.cli.info import rate_lines
from openset.methods.fitting import Fitted
from openset.methods.patch import near_identical
from openset.methods.suspects import Suspect
from openset.model.summary import percent, summarise

_SUSPECTS_SHOWN = 10


def learned_lines(fitted: Fitted, skipped: list[str]) -> list[str]:
    model, prepared, summary = fitted.model, fitted.prepared, summarise(fitted.model)
    by_class = summary["by_class"]
    sizes = listed((f"{name} {row['examples']:,}" for name, row in by_class.items()), 12)
    lines = [
        f"Learned {counted(len(by_class), 'class', 'classes')} from "
        f"{counted(summary['examples'], model.noun)}: {sizes}."
    ]
    if skipped:
        names = Counter(Path(path).name for path in skipped)
        lines.append(f"Skipped {len(skipped):,} hidden or not {model.noun}s: {listed(names, 4)}.")
    if prepared.copies:
        lines.append(
            f"Left out {counted(prepared.copies, 'copy', 'copies')} of other {model.noun}s."
        )
    if prepared.surplus:
        lines.append(f"Kept a draw of them as examples, and not the other {prepared.surplus:,}.")
    if prepared.read.unreadable:
        lines.append(f"Left out {counted(len(prepared.read.unreadable), 'unreadable file')}.")
    if trained := prepared.trained:
        stages = (
            f"{counted(max(map(len, losses.values())), 'step')} of {stage}"
            for stage, losses in trained.losses.items()
        )
        lines += [f"Took {' and '.join(stages)}.", *trained.notes]
    lines += rate_lines(model)
    if often := _often_flagged(by_class, summary["calibration"]["expected_rate"]):
        lines.append(f"Flagged far more often, so add examples or check: {listed(often, 4)}.")
    lines += _suspect_lines(fitted.suspects)
    whole = model.kind == "images" and summary["method"] == "auto" and len(by_class) == 1
    if whole and near_identical(model.examples.features):
        lines.append("These pictures are nearly alike. To find small defects, use --method patch.")
    return lines


def _suspect_lines(suspects: list[Suspect]) -> list[str]:
    if not suspects:
        return []
    lines = [f"  {each.path}: {each.reason}" for each in suspects[:_SUSPECTS_SHOWN]]
    if (more := len(suspects) - _SUSPECTS_SHOWN) > 0:
        lines.append(f"  and {more:,} more; fit --suspects OUT.csv lists them all")
    return [f"Check {counted(len(suspects), 'training file')}:", *lines]


def _often_flagged(by_class: dict[str, dict[str, int]], rate: float) -> list[str]:
    """The classes flagged at twice the pooled rate or more, on too many samples to be one slip."""
    shares = {
        name: row["flagged"] / row["calibration_samples"]
        for name, row in by_class.items()
        if row["flagged"] >= 3
    }
    worst = sorted(shares, key=lambda name: -shares[name])
    return [f"{name} {percent(shares[name])}" for name in worst if shares[name] >= 2 * rate]
