"""Telling the user what a step did, in words that need no knowledge of the commands."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from openset.base.errors import counted, sentence
from openset.model.verdict import UNKNOWN
from openset.web.app.actions import (
    Action,
    Answer,
    Check,
    Finish,
    LeaveOut,
    OpenModel,
    Rename,
    Reopen,
    SetMethod,
    SetRate,
    Teach,
)
from openset.web.app.naming import display_names, is_inspecting
from openset.web.app.places import Root
from openset.web.app.state import State

# At most this many labels are named in telling which verdicts have changed.
_MOST_KINDS = 3
# This matches advice about the command line, which is of no use to someone in the app.
_ON_COMMANDS = re.compile(r"(^|\s)--[a-z]|\bopenset [a-z]+'|\bfit\b|\bpredict\b|\brun this\b")


@dataclass(frozen=True)
class News:
    """What the last step did. The next step replaces it, so it is never out of date.

    Attributes
    ----------
    text : str, default=""
        The sentences to show.
    offer : {"undo", "redo"} or None, default=None
        The button to show beside the text, if any.
    notes : sequence of str, default=()
        The warnings that came up during the step.
    batch : int or None, default=None
        The number of a batch that the page should now show, or None to stay where it is.
    awaits_effect : bool, default=False
        Whether a sentence on the verdicts that changed is still to be added to the text. That
        happens once the model has learned the step.
    """

    text: str = ""
    offer: Literal["undo", "redo"] | None = None
    notes: Sequence[str] = ()
    batch: int | None = None
    awaits_effect: bool = False


def describe_action(action: Action, state: State, root: Root, noun: str) -> str:
    """Word an action as a sentence in the past tense.

    Parameters
    ----------
    action : Action
        The step to describe.
    state : State
        The project's state after the step, which decides how labels are worded.
    root : Root
        The app's root folder, whose name is used if the step is about the root itself.
    noun : str
        The word for one sample, such as "photo".

    Returns
    -------
    str
        A sentence such as "Left out 3 photos."
    """
    match action:
        case Teach():
            folder = root.title_of(action.folder)
            return f"Added {counted(len(action.labels), 'example')} from “{folder}”."
        case OpenModel():
            return f"Opened a model of {counted(len(action.labels), 'example')}."
        case Check():
            folder = root.title_of(action.folder)
            return f"Checked {counted(len(action.photos), f'new {noun}')} in “{folder}”."
        case Answer():
            words = display_names(state, [action.label])[action.label]
            return f"Marked {counted(len(action.photos), noun)} as “{words}”."
        case LeaveOut():
            return f"Left out {counted(len(action.photos), noun)}."
        case Rename():
            words = display_names(state, [action.label])[action.label]
            return f"Changed “{action.old}” to “{words}”."
        case SetRate():
            return "Changed how much is flagged."
        case SetMethod():
            looking = "for small defects" if action.method == "patch" else f"at whole {noun}s"
            return f"Changed to looking {looking}."
        case Finish():
            if action.sorting:
                return f"Sorted the files into “{action.sorting.folder}”."
            return "Finished the batch."
        case Reopen():
            return "Reopened the batch."


def has_effect(action: Action) -> bool:
    """Tell whether an action may change the model's verdicts on other photos.

    Parameters
    ----------
    action : Action
        A step that is being taken, undone or redone.

    Returns
    -------
    bool
        Whether the news of the step should go on to say which verdicts changed.
    """
    return isinstance(action, Teach | Answer | LeaveOut | SetMethod | SetRate)


def describe_effect(before: Mapping[str, str], after: Mapping[str, str], state: State) -> str:
    """Say how the model's verdicts have changed on the photos that the user has not answered.

    Parameters
    ----------
    before : mapping of str to str
        The model's label for each photo before the step, by its id.
    after : mapping of str to str
        The model's label for each photo after the step.
    state : State
        The project's state after the step. Its examples and left-out photos are not counted.

    Returns
    -------
    str
        One sentence, or nothing if there is no photo to compare.

    Examples
    --------
    >>> describe_effect({"a": "unknown", "b": "hat"}, {"a": "hat", "b": "hat"}, State())
    '1 more is now “hat”.'
    """
    unanswered = before.keys() & (after.keys() - state.labels.keys() - state.left_out)
    if not unanswered:
        return ""
    changed = [photo for photo in unanswered if before[photo] != after[photo]]
    now_passing = set()
    if is_inspecting(state):
        now_passing = {photo for photo in changed if before[photo] == UNKNOWN}
    # For each label, this counts the photos that have changed to it.
    counts = Counter(after[photo] for photo in changed if photo not in now_passing)
    commonest_first = sorted(counts, key=lambda label: (-counts[label], label))
    words = display_names(state, commonest_first)
    clauses = [
        f"{counts[label]:,} more {'is' if counts[label] == 1 else 'are'} now “{words[label]}”"
        for label in commonest_first[:_MOST_KINDS]
    ]
    rest = sum(counts[label] for label in commonest_first[_MOST_KINDS:])
    if rest:
        clauses.append(f"{counted(rest, 'other')} changed too")
    if now_passing:
        clauses.append(
            counted(len(now_passing), "flagged part now passes", "flagged parts now pass")
        )
    return sentence("; ".join(clauses) or "no other verdict changed")


def plain_sentence(message: str, root: Root) -> str:
    """Turn one of the library's messages into a sentence for the page.

    Parameters
    ----------
    message : str
        An error or a warning: a cause, and perhaps clauses of advice after semicolons.
    root : Root
        The app's root folder, which is cut from the start of any path.

    Returns
    -------
    str
        The message with a capital and a full stop, and without advice about the command line.
    """
    message = message.replace(f"{root.path}{os.sep}", "").replace(str(root.path), root.path.name)
    cause, *advice = message.split("; ")
    useful_advice = [clause for clause in advice if not _ON_COMMANDS.search(clause)]
    return sentence("; ".join([cause, *useful_advice]))
