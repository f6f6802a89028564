"""Finding what a new model would answer differently from an old one."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from openset.base.errors import OpensetError
from openset.model.model import Model
from openset.model.verdict import Verdict
from openset.samples.table import Label

COLUMNS: dict[str, type] = {
    "path": str,
    "old_label": str,
    "new_label": str,
    "old_p_value": float,
    "new_p_value": float,
    "error": str,
}


@dataclass(frozen=True)
class Difference:
    """A sample that got two answers. A model that could not read it has no label."""

    path: str
    old_label: Label | None
    new_label: Label | None
    old_p_value: float | None
    new_p_value: float | None
    error: str | None


@dataclass
class Comparison:
    """The result of ``openset compare --json``."""

    old_id: str | None
    new_id: str | None
    samples: int = 0
    differences: list[Difference] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)  # by both models

    def changes(self) -> Counter[tuple[Label | None, Label | None]]:
        """Count the differences by their old label and their new one."""
        return Counter((each.old_label, each.new_label) for each in self.differences)


def check_comparable(old: Model, new: Model) -> None:
    """Refuse two models that are for different kinds of input."""
    if old.modality.name != new.modality.name:
        raise OpensetError(
            f"the old model is for {old.modality.name}, and the new one for {new.modality.name}; "
            "compare two models of the same kind of input"
        )


def compare(
    old: Iterable[Verdict], new: Iterable[Verdict], old_id: str | None, new_id: str | None
) -> Comparison:
    """Compare two models' verdicts on the same samples, in the same order."""
    comparison = Comparison(old_id, new_id)
    for row, (before, after) in enumerate(zip(old, new, strict=True)):
        comparison.samples += 1
        path = before.path or f"#{row}"
        if before.error and after.error:
            comparison.unreadable[path] = before.error
        elif _answer(before) != _answer(after):
            error = before.error or after.error
            comparison.differences.append(
                Difference(path, before.label, after.label, before.p_value, after.p_value, error)
            )
    return comparison


def _answer(verdict: Verdict) -> tuple[bool | None, str]:
    """Give an answer in a form that is the same for classes that are text and that are numbers."""
    return verdict.is_unknown, "" if verdict.is_unknown else str(verdict.label)
