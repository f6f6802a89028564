"""What the page is told, as plain values."""

import os
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from openset.base.errors import sentence
from openset.methods.registry import METHODS
from openset.modalities.image.modality import Images
from openset.modalities.modality import Modality
from openset.model.notes import outlook
from openset.model.verdict import UNKNOWN
from openset.web.app.learning import Learned
from openset.web.app.project import Action, State
from openset.web.app.session import Session
from openset.web.pictures import packed_map
from openset.web.scale import rounded, scale_of

_NEAR = 4
_STEPS = {
    "learn": "adding a folder",
    "pile": "adding a pile",
    "check": "checking a folder",
    "label": "an answer",
    "forget": "leaving files out",
    "rename": "renaming a group",
    "rate": "the threshold",
    "method": "the way of looking",
    "sort": "sorting the files",
}


def status(session: Session) -> dict[str, Any]:
    """Give what changes from moment to moment. A new version calls for a new ``overview``."""

    def words(actions: list[Action]) -> str | None:
        return _STEPS[actions[-1].kind] if actions else None

    with session.lock:
        return {
            "version": session.version,
            "busy": session.busy,
            "task": next(map(asdict, reversed(session.tasks)), None),
            "error": session.error,
            "notes": session.notes[-3:],
            "undo": words(session.project.done),
            "redo": words(session.project.undone),
        }


def overview(session: Session) -> dict[str, Any]:
    """Give every file's name, the user's word on it and the model's, by the file's number."""
    with session.lock:
        state, learned, paths = session.state, session.learned, session.paths
        version, start = session.version, len(os.path.join(session.root.path, ""))  # noqa: PTH118
    model, scored = learned.model if state.first else None, {}
    for number, each in learned.predictions.items():
        figures = rounded([each.verdict.novelty or 0, each.verdict.p_value or 0])
        scored[number] = [*figures, each.verdict.closest_class]
    parts = bool(model and state.method == "auto" and METHODS["auto"].advice(model))
    return {
        "version": version,
        "started": bool(state.first),
        "fitted": bool(model),
        "noun": modality_of(session).noun,
        "method": state.method,
        "looksLikeParts": parts,
        "rate": state.rate,
        "outlook": [*map(sentence, outlook(model, state.rate))] if model else [],
        "scale": scale_of(model, state.rate) if model else None,
        "classes": [name for name in dict.fromkeys(state.labels.values()) if name != UNKNOWN],
        "names": [path[start:] for path in paths],
        "labels": state.labels,
        "examples": _typical_first(state, learned),
        "checked": [*state.checked],
        "forgotten": sorted(state.forgotten),
        "scores": scored,
        "questions": [number for number in learned.questions if number not in state.labels],
        "doubts": _doubts(state, learned),
        "errors": learned.errors,
    }


def detail(session: Session, number: int) -> dict[str, Any]:
    """Give a file's closest known examples, its map, and the outlines of its defects."""
    learned, rate, found = session.learned, session.state.rate, dict[str, Any]()
    prediction = learned.predictions.get(number)
    embedding = prediction.embedding if prediction else learned.embeddings.get(number)
    if not (model := learned.model) or embedding is None:
        return found
    rows = model.neighbours.nearest(embedding[None], _NEAR + 1)[1][0]
    near = (learned.numbers[model.examples.ids[row]] for row in rows)
    found["near"] = [each for each in near if each != number][:_NEAR]
    if prediction and prediction.anomaly_map is not None:
        size = model.modality.size_of(model.modality.load(session.paths[number]))
        closest = prediction.verdict.closest_class
        flagged = (prediction.verdict.novelty or 0) > model.threshold(rate, closest)
        found["threshold"] = model.map_threshold(rate, closest)
        verdict = replace(prediction.verdict, is_unknown=flagged)
        regions = model.regions(replace(prediction, size=size, verdict=verdict), rate, 0)
        outlines = [line for region in regions for line in region.outline()]
        found |= {"map": packed_map(prediction.anomaly_map), "size": size, "outlines": outlines}
    return found


def modality_of(session: Session) -> Modality:
    return session.learner.encoder.modality if session.learner.encoder else Images(size=1)


def _typical_first(state: State, learned: Learned) -> list[int]:
    """Order the examples by their distance from their group's mean, so a group shows its kind."""
    members: dict[str, list[int]] = {}
    for number in state.labels.keys() & learned.embeddings.keys():
        members.setdefault(state.labels[number], []).append(number)
    distances: dict[int, float] = {}
    for numbers in members.values():
        rows = np.array([learned.embeddings[number] for number in numbers])
        distances |= zip(numbers, np.linalg.norm(rows - rows.mean(axis=0), axis=1), strict=True)
    return sorted(state.labels, key=lambda number: distances.get(number, 0))


def _doubts(state: State, learned: Learned) -> dict[int, tuple[str, bool]]:
    """Give the reason for each example that looks wrong, and whether it was set aside."""
    if not (model := learned.model):
        return {}
    found = dict.fromkeys(model.examples.left_out.copies, ("a copy of another example", True))
    found |= {each.path: (each.reason.partition(":")[0], each.set_aside) for each in model.suspects}
    doubts = {learned.numbers[path]: why for path, why in found.items()}
    return {n: why for n, why in doubts.items() if n in state.labels and n not in state.by_hand}
