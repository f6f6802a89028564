"""Recognising sounds and written text, so that a refusal can say what it was given.

openset reads neither. A user who gives them is sent to the guide on embeddings, since another
model can turn each sample into a row of numbers. Nothing here decides whether an input is read:
these guesses only choose the words of an error that is raised anyway.
"""

import os
import re
from collections.abc import Sequence
from typing import Literal

from openset.samples.paths import name_of

Medium = Literal["sound", "text"]

_SUFFIXES: dict[Medium, tuple[str, ...]] = {
    "sound": (".aac", ".aif", ".aiff", ".flac", ".m4a", ".mp3", ".ogg", ".opus", ".wav", ".wma"),
    "text": (".doc", ".docx", ".eml", ".md", ".odt", ".pdf", ".rtf", ".txt"),
}
# The first bytes of WAV, AIFF, M4A, FLAC, Ogg and tagged MP3 files.
_START_OF_SOUND = re.compile(rb"RIFF....WAVE|FORM....AIF|....ftypM4A|fLaC|OggS|ID3", re.DOTALL)
_SUFFIX_AT_END = re.compile(r"\.[A-Za-z]\w*$")
# A word is letters, perhaps joined by an apostrophe or a hyphen, with punctuation around them.
_WORD = re.compile(r"\W*[^\W\d_]+(?:['\u2019-][^\W\d_]+)*\W*")
# A sentence has at least this many words, and they are at least this share of its pieces.
_FEWEST_WORDS = 4
_LEAST_SHARE_OF_WORDS = 0.7
# One or two such files are more likely notes that lie beside the samples.
_FEWEST_FILES = 3


def embedding_advice(medium: Medium) -> str:
    """Say that an input is of a medium that openset cannot read, and what to do with it.

    Parameters
    ----------
    medium : {"sound", "text"}
        What the input seems to be.

    Returns
    -------
    str
        The cause and the remedy, for the message of an error.
    """
    return (
        f"this seems to be {medium}, which openset cannot read; first turn each sample into a row "
        "of numbers, as docs/guides/embeddings.md shows"
    )


def is_prose(text: str) -> bool:
    """Tell whether a string reads like a sentence, and not like a path or a line of data.

    Parameters
    ----------
    text : str
        A string that was given as a path, or a part of a file.

    Returns
    -------
    bool
        True if it has several words, and little else.

    Examples
    --------
    >>> is_prose("The parcel came late, and it's broken.")
    True
    >>> is_prose("my holiday photos/day one 7.jpg")
    False
    """
    pieces = text.split()
    words = [piece for piece in pieces if _WORD.fullmatch(piece)]
    return len(words) >= max(_FEWEST_WORDS, _LEAST_SHARE_OF_WORDS * len(pieces))


def is_sentence_given_as_path(name: str) -> bool:
    """Tell whether a string that could not be opened as a file is a sentence.

    Parameters
    ----------
    name : str
        What was given as the path of a sample.

    Returns
    -------
    bool
        True if it reads like a sentence, has no suffix, and names nothing on the disk.
    """
    return is_prose(name) and not _SUFFIX_AT_END.search(name) and not os.path.lexists(name)


def medium_of_content(start: bytes) -> Medium | None:
    """Guess a file's medium from its first bytes.

    Parameters
    ----------
    start : bytes
        The first bytes of a file that could not be read as a sample.

    Returns
    -------
    {"sound", "text"} or None
        None if it seems to be neither.
    """
    if _START_OF_SOUND.match(start):
        return "sound"
    is_text = b"\0" not in start and is_prose(start.decode(errors="replace"))
    return "text" if is_text else None


def medium_of_name(path: str) -> Medium | None:
    """Guess a file's medium from its suffix.

    Parameters
    ----------
    path : str
        The path of a file that was not taken as a sample.

    Returns
    -------
    {"sound", "text"} or None
        None if it seems to be neither.
    """
    name = name_of(path).lower()
    return next((medium for medium, ends in _SUFFIXES.items() if name.endswith(ends)), None)


def medium_of_folder(paths: Sequence[str]) -> Medium | None:
    """Guess the medium that most of a folder's files are of.

    Parameters
    ----------
    paths : sequence of str
        The files of a folder in which no sample was found.

    Returns
    -------
    {"sound", "text"} or None
        None if there are few files, or if no medium has at least half of them.
    """
    media = [medium_of_name(path) for path in paths]
    needed = max(_FEWEST_FILES, len(paths) / 2)
    return next((medium for medium in _SUFFIXES if media.count(medium) >= needed), None)
