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
    """A sample to which two models gave different answers.

    Attributes
    ----------
    path : str
        The sample's path, or ``#N`` for row N of data in memory.
    old_label : str, number or None
        The old model's answer, or None if it could not read the sample.
    new_label : str, number or None
        The new model's answer, or None if it could not read the sample.
    old_p_value : float or None
        The sample's p-value under the old model, if that could read it.
    new_p_value : float or None
        The sample's p-value under the new model, if that could read it.
    error : str or None
        Why one of the models could not read the sample, if that is so.
    """

    path: str
    old_label: Label | None
    new_label: Label | None
    old_p_value: float | None
    new_p_value: float | None
    error: str | None


@dataclass
class Comparison:
    """How two models' answers differ on the same samples, as ``openset compare --json`` gives it.

    Attributes
    ----------
    old_id : str or None
        The id of the old model, if it has one.
    new_id : str or None
        The id of the new model, if it has one.
    samples : int
        The number of samples compared, including the unreadable ones.
    differences : list of Difference
        The samples whose answers differ, in the order of the input.
    unreadable : dict of str to str
        The cause for each sample that neither model could read, by its path.
    """

    old_id: str | None
    new_id: str | None
    samples: int = 0
    differences: list[Difference] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)

    def changes(self) -> Counter[tuple[Label | None, Label | None]]:
        """Count the differences of each kind.

        Returns
        -------
        Counter
            The number of samples for each pair of an old label and a new one.
        """
        return Counter(
            (difference.old_label, difference.new_label) for difference in self.differences
        )


def check_comparable(old: Model, new: Model) -> None:
    """Check that two models can judge the same samples.

    Parameters
    ----------
    old : Model
        The model that is in use.
    new : Model
        The model that may replace it.

    Raises
    ------
    OpensetError
        If they are for different kinds of input, such as images and tables.
    """
    if old.modality.name != new.modality.name:
        raise OpensetError(
            f"the old model is for {old.modality.in_words()}, and the new one for "
            f"{new.modality.in_words()}; compare two models of the same kind of input"
        )


def compare(
    old: Iterable[Verdict], new: Iterable[Verdict], old_id: str | None, new_id: str | None
) -> Comparison:
    """Find the samples on which two models' verdicts differ.

    Parameters
    ----------
    old : iterable of Verdict
        The old model's verdict on each sample.
    new : iterable of Verdict
        The new model's verdicts on the same samples, in the same order.
    old_id : str or None
        The id of the old model, to be stated in the result.
    new_id : str or None
        The id of the new model, likewise.

    Returns
    -------
    Comparison
        The samples whose labels differ. A change of p-value alone does not count.

    Examples
    --------
    >>> bolt = Verdict(path="a.png", label="bolt", is_unknown=False)
    >>> unknown = Verdict(path="a.png", label="unknown", is_unknown=True)
    >>> compare([bolt], [unknown], None, None).changes()
    Counter({('bolt', 'unknown'): 1})
    """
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
