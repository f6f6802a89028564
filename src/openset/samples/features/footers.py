"""Finding the rows of a spreadsheet that are no samples: totals, averages and closing notes."""

import re

import numpy as np

from openset.base.arrays import Floats, Mask
from openset.samples.tabular.frame import Frame

_LEAST_ABOVE = 3  # rows that a total must add up before its sum is evidence
_LEAST_COLUMNS = 3  # with fewer, a row that has a single cell may well be a sample
_MOST_AT_THE_END = 8  # rows that may be notes, totals and averages
_ROUNDING = 0.005  # the relative error allowed in a sum or a mean that is shown with few digits

_TOTAL = re.compile(r"(.* )?(sub-?)?(totals?|totale|sum|summe|gesamt)\W*( .*)?", re.IGNORECASE)
_AVERAGE = re.compile(r"(average|avg|mean|mittelwert|moyenne)\W*", re.IGNORECASE)


def summary_rows(frame: Frame) -> Mask:
    """Mark the rows that sum up others, and the notes below the table.

    A word such as 'Total' may be an ordinary category. So the row's numbers must be the sums of
    those above it, or it must be the only such row and close the table. A last row of sums is
    recognised without any word, and therefore in any language.

    Parameters
    ----------
    frame : Frame
        The whole table, in its original order.

    Returns
    -------
    ndarray of bool of shape (n_rows,)
        True for the rows that are no samples. A frame with a matrix of features has none.
    """
    if frame.vectors is not None:
        return np.zeros(len(frame), bool)
    numbers = np.column_stack([column.numbers for column in frame.columns]).astype(float)
    numbers[np.isinf(numbers)] = np.nan
    marked = _closing_notes(frame)
    totals = _rows_with(frame, _TOTAL)
    marked |= _subtotals(numbers, totals)

    # Averages and a grand total may stand below each other in any order.
    averages = _rows_with(frame, _AVERAGE)
    lone_summaries = (totals & (totals.sum() == 1)) | (averages & (averages.sum() == 1))
    above = ~(marked | lone_summaries)  # the rows that the closing ones would sum up
    if above.sum() < _LEAST_ABOVE:
        return marked
    last = np.flatnonzero(above)[-1]
    sums = np.nansum(numbers[above], axis=0)
    means = sums / np.maximum((~np.isnan(numbers[above])).sum(axis=0), 1)
    for row in range(last + 1, len(frame)):
        marked[row] |= totals[row] or _agrees(numbers[row], means)
    # The last row is the sum of the others if it is half of the sum of all.
    is_sum = _is_close(numbers[last], sums / 2)
    if above.sum() > _LEAST_ABOVE and is_sum.sum() > 1 and _agrees(numbers[last], sums / 2):
        marked[last] = True
    return marked


def _closing_notes(frame: Frame) -> Mask:
    """Mark the last rows that hold a text of several words in one cell, and nothing else."""
    marked = np.zeros(len(frame), bool)
    if len(frame.columns) < _LEAST_COLUMNS:
        return marked
    for row in range(len(frame) - 1, max(len(frame) - 1 - _MOST_AT_THE_END, 0), -1):
        filled = [column for column in frame.columns if column.filled[row]]
        if len(filled) != 1 or not filled[0].holds_text[row] or " " not in filled[0].texts[row]:
            break
        marked[row] = True
    return marked


def _rows_with(frame: Frame, word: re.Pattern[str]) -> Mask:
    """Mark the rows in which some cell of text matches the pattern."""
    marked = np.zeros(len(frame), bool)
    for column in frame.columns:
        rows = np.flatnonzero(column.holds_text).tolist()
        matching = {text for text in {column.texts[row] for row in rows} if word.fullmatch(text)}
        if matching:
            marked[rows] |= np.array([column.texts[row] in matching for row in rows])
    return marked


def _subtotals(numbers: Floats, named_total: Mask) -> Mask:
    """Mark the ``named_total`` rows that add up all rows above, or all since the last total."""
    marked = np.zeros(len(numbers), bool)
    if not named_total.any():
        return marked
    running = np.nancumsum(np.where(named_total[:, None], 0, numbers), axis=0)
    before = np.zeros(numbers.shape[1])  # the running sums at the last total
    for row in np.flatnonzero(named_total):
        sums = (running[row], running[row] - before)
        marked[row] = row > 1 and any(_agrees(numbers[row], expected) for expected in sums)
        if marked[row]:
            before = running[row]
    return marked


def _is_close(cells: Floats, expected: Floats) -> Mask:
    """Mark the cells that are as expected, apart from rounding. A zero is never marked."""
    close: Mask = (cells != 0) & (np.abs(cells - expected) <= _ROUNDING * np.abs(expected))
    return close


def _agrees(cells: Floats, expected: Floats) -> bool:
    """Tell whether most of a row's numbers are as expected. Zeros and gaps show nothing."""
    return bool(2 * _is_close(cells, expected).sum() > np.count_nonzero(np.nan_to_num(cells)))
