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
from openset.web.app.naming import is_inspecting, words_for
from openset.web.app.places import Root
from openset.web.app.state import State

_MOST_KINDS = 3  # that are named in telling what changed
# A clause of the library's messages that is advice on the commands.
_ON_COMMANDS = re.compile(r"(^|\s)--[a-z]|\bopenset [a-z]+'|\bfit\b|\bpredict\b|\brun this\b")


@dataclass(frozen=True)
class News:
    """What the last step did. The next step replaces it, so it is never out of date."""

    text: str = ""
    offer: Literal["undo", "redo"] | None = None
    notes: Sequence[str] = ()
    batch: int | None = None  # which the page should now show
    awaits_effect: bool = False  # the model has yet to show what else the step changes


def described(action: Action, state: State, root: Root, noun: str) -> str:
    """Word a step as a sentence in the past tense. ``state`` is the one after it."""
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
            words = words_for(state, [action.label])[action.label]
            return f"Marked {counted(len(action.photos), noun)} as “{words}”."
        case LeaveOut():
            return f"Left out {counted(len(action.photos), noun)}."
        case Rename():
            return f"Changed “{action.old}” to “{words_for(state, [action.label])[action.label]}”."
        case SetRate():
            return "Changed how much is flagged."
        case SetMethod():
            looking = "for small defects" if action.method == "patch" else f"at each {noun} whole"
            return f"Changed to looking {looking}."
        case Finish():
            if action.sorting:
                return f"Sorted the files into “{action.sorting.folder}”."
            return "Finished the batch."
        case Reopen():
            return "Reopened the batch."


def has_effect(action: Action) -> bool:
    """Tell whether a step may change the model's verdict on other photos."""
    return isinstance(action, Teach | Answer | LeaveOut | SetMethod | SetRate)


def effect(before: Mapping[str, str], after: Mapping[str, str], state: State) -> str:
    """Say how the model's verdicts have changed, on the photos that the user has not answered."""
    others = before.keys() & after.keys() - state.labels.keys() - state.left_out
    if not others:
        return ""
    changed = [photo for photo in others if before[photo] != after[photo]]
    passing = set()
    if is_inspecting(state):
        passing = {photo for photo in changed if before[photo] == UNKNOWN}
    gains = Counter(after[photo] for photo in changed if photo not in passing)
    largest = sorted(gains, key=lambda label: (-gains[label], label))
    words = words_for(state, largest)
    clauses = [
        f"{gains[label]:,} more {'is' if gains[label] == 1 else 'are'} now “{words[label]}”"
        for label in largest[:_MOST_KINDS]
    ]
    if rest := sum(gains[label] for label in largest[_MOST_KINDS:]):
        clauses.append(f"{counted(rest, 'other')} changed too")
    if passing:
        clauses.append(counted(len(passing), "flagged part now passes", "flagged parts now pass"))
    return sentence("; ".join(clauses) or "no other verdict changed")


def plain(message: str, root: Root) -> str:
    """Make a sentence of one of the library's messages, with short paths and no commands."""
    message = message.replace(f"{root.path}{os.sep}", "").replace(str(root.path), root.path.name)
    cause, *advice = message.split("; ")
    return sentence("; ".join([cause, *(each for each in advice if not _ON_COMMANDS.search(each))]))
