"""What the page is told of the open project. page/types.js describes each field."""

import io
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, NamedTuple

from openset.methods.registry import METHODS
from openset.model.model import Model, Prediction
from openset.model.notes import outlook
from openset.model.regions import find_regions
from openset.model.verdict import UNKNOWN
from openset.samples.files import Held
from openset.web.app import naming
from openset.web.app.actions import Finish
from openset.web.app.learned import Learned
from openset.web.app.news import plain
from openset.web.app.session import Session
from openset.web.app.state import EXAMPLES, Batch, State
from openset.web.app.teaching import can_change_method
from openset.web.pictures import packed_map, sample_jpeg
from openset.web.scale import rounded

_NEAR = 4  # examples beside a large picture
_NUMBER_KEYS = 9
# The slider's steps: tenths of a percent, then halves, then whole percents.
_RATES = (
    *(step / 1000 for step in range(1, 10)),
    *(step / 200 for step in range(2, 20)),
    *(step / 100 for step in range(10, 31)),
)


def status(session: Session) -> dict[str, Any]:
    """Give what changes from moment to moment. A new version calls for a new ``overview``."""
    with session.lock:
        worker = session.worker
        news = session.news
        done = session.project.done
        undone = session.project.undone
        return {
            "project": session.project.id,
            "version": session.version,
            "busy": worker.is_busy,
            "learning": worker.is_learning,
            "paused": worker.is_paused,
            "task": asdict(task) if (task := worker.task) else None,
            "error": plain(worker.error, session.root) if worker.error else None,
            "news": {
                "serial": session.steps,
                "text": news.text,
                "offer": news.offer,
                "notes": news.notes,
                "batch": news.batch,
            },
            "undo": session.described(done[-1]) if done else None,
            "undoMovesFiles": bool(done and isinstance(done[-1], Finish) and done[-1].sorting),
            "redo": session.described(undone[-1]) if undone else None,
        }


def overview(session: Session, number: int | None) -> dict[str, Any]:
    """Describe the project, and each photo of one batch: by default the last that is open."""
    with session.lock:
        state = session.state
        learned = session.learned if state.is_started else Learned()
        version = session.version
    if number != EXAMPLES and number not in state.batches:
        open_ones = (batch.number for batch in state.batches.values() if batch.is_open)
        number = max(open_ones, default=EXAMPLES)
    model = learned.at_rate(state.rate) if learned.model else None
    rates = _slider_rates(model) if model else []
    looks_like_parts = bool(model and state.method == "auto" and METHODS["auto"].advice(model))
    if number == EXAMPLES:
        photos = _examples(session, state, learned)
    else:
        photos = _photos_of(session, state, learned, state.batches[number], rates)
    return {
        "project": session.project.id,
        "version": version,
        "name": session.project.name,
        "started": state.is_started,
        "hasModel": bool(model),
        "noun": session.noun,
        "inspecting": naming.is_inspecting(state),
        "asksFaulty": naming.may_be_faulty(state) or looks_like_parts,
        "method": state.method,
        "canChangeMethod": can_change_method(session),
        "looksLikeParts": looks_like_parts and can_change_method(session),
        "outlook": [plain(line, session.root) for line in outlook(model)] if model else [],
        "kinds": _kinds(state, photos),
        "exampleCount": len(state.labels),
        "missingExamples": len(learned.missing & state.labels.keys()),
        "canSortExamples": bool(state.from_folders),
        "batches": [_batch(session, batch) for batch in state.batches.values()],
        "batch": number,
        "photos": photos,
        "questions": [p for p in learned.questions.get(number, ()) if p not in state.labels],
        "slider": _slider(model, rates) if model else None,
    }


def detail(session: Session, photo: str) -> dict[str, Any]:
    """Give a photo's closest examples, and the marks and outlines of its defects."""
    learned = session.learned
    state = session.state
    prediction = learned.predictions.get(photo)
    embedding = prediction.embedding if prediction else learned.embeddings.get(photo)
    if not learned.model or embedding is None:
        return {"near": []}
    rows = learned.model.neighbours.nearest(embedding[None], _NEAR + 1)[1][0]
    near = (learned.photo_by_path.get(learned.model.examples.ids[row]) for row in rows)
    found: dict[str, Any] = {
        "near": [
            {"id": each, "name": session.photos.name_of(each), "label": state.labels[each]}
            for each in near
            if each != photo and each in state.labels
        ][:_NEAR]
    }
    features = session.learner.features
    row = features.rows.get(photo) if features else None
    if prediction and prediction.anomaly_map is not None and row and row.size:
        threshold, is_faulty = _marking(learned, state, photo)
        found |= {"map": packed_map(prediction.anomaly_map), "threshold": threshold}
        if is_faulty:
            ignored = learned.model.modality.ignored()
            regions = find_regions(prediction.anomaly_map, row.size, threshold, ignored)
            outlines = [line for region in regions for line in region.outline()]
            found |= {"size": row.size, "outlines": outlines}
    return found


def marks(session: Session, photos: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Give the anomaly map of each of these photos that has one, and its threshold."""
    learned = session.learned
    predictions = {photo: learned.predictions.get(photo) for photo in photos}
    return {
        photo: {
            "map": packed_map(each.anomaly_map),
            "threshold": _marking(learned, session.state, photo).threshold,
        }
        for photo, each in predictions.items()
        if each and each.anomaly_map is not None
    }


class _Marking(NamedTuple):
    threshold: float
    is_faulty: bool


def _marking(learned: Learned, state: State, photo: str) -> _Marking:
    """Choose the level from which a photo's map is marked.

    A part may be faulty for its likeness to taught faults, with no place over the threshold. It is
    then marked where it differs most.
    """
    prediction = learned.predictions[photo]
    assert prediction.anomaly_map is not None
    model = learned.at_rate(state.rate)
    threshold = model.map_threshold(model.false_alarm(), prediction.verdict.closest_class)
    is_flagged = bool(learned.flagged([photo], [model.false_alarm()]).item())
    is_faulty = state.labels[photo] in state.faults if photo in state.labels else is_flagged
    if is_faulty:
        threshold = min(threshold, float(prediction.anomaly_map.max()))
    return _Marking(threshold, is_faulty)


def picture(session: Session, photo: str, side: int) -> bytes:
    """Draw a photo as a JPEG. One that cannot be found or read gives no bytes."""
    if photo not in session.project.photos:
        return b""
    if (row := session.state.model_rows.get(photo)) is not None:
        thumbnails = session.learner.saved_model.samples.thumbnails
        return thumbnails[row] if thumbnails else b""
    if (content := session.photos.content_of(photo)) is None:
        return b""
    source = Held.of(session.photos.name_of(photo), io.BytesIO(content))
    return sample_jpeg(session.modality, source, side)


def _kinds(state: State, photos: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """List each label once, with any that only the verdicts on a finished batch still have."""
    answerable = [*state.names, UNKNOWN]
    settled = (each["settled"] for each in photos if "settled" in each)
    words = naming.words_for(state, [*answerable, *settled])
    keys = {label: str(key) for key, label in enumerate(state.keys[:_NUMBER_KEYS], start=1)}
    return [
        {
            "label": label,
            "words": words[label],
            "faulty": label in state.faults,
            "key": "U" if label == UNKNOWN else keys.get(label),
            "answerable": label in answerable,
        }
        for label in words
    ]


def _batch(session: Session, batch: Batch) -> dict[str, Any]:
    return {
        "number": batch.number,
        "title": session.root.title_of(batch.folder),
        "started": batch.started,
        "count": len(batch.photos),
        "finished": not batch.is_open,
        "follows": batch.follows and batch.is_open,
        "sortedInto": batch.sorted_into,
    }


def _examples(session: Session, state: State, learned: Learned) -> list[dict[str, Any]]:
    """List the examples, the most typical first, and those of the folders that are left out."""
    taught = state.from_folders.keys() | state.model_rows.keys()
    in_order = sorted(state.labels, key=lambda photo: learned.oddness.get(photo, 0))
    photos = []
    for photo in [*in_order, *sorted(state.left_out & taught)]:
        found = _photo(session, state, learned, photo)
        doubt = learned.doubts.get(photo)
        if doubt and photo in state.labels and photo not in state.answered:
            found |= {"doubt": doubt.reason, "setAside": doubt.set_aside}
        photos.append(found)
    return photos


def _photos_of(
    session: Session, state: State, learned: Learned, batch: Batch, rates: list[float]
) -> list[dict[str, Any]]:
    """List a batch's photos, the strangest first."""
    photos = {photo: _photo(session, state, learned, photo) for photo in batch.photos}
    if batch.verdicts is not None:
        for photo in photos.keys() & batch.verdicts.keys():
            photos[photo]["settled"] = batch.verdicts[photo]
        return sorted(photos.values(), key=lambda each: each.get("settled") not in state.faults)
    if scored := [photo for photo in photos if photo in learned.predictions]:
        # The model itself says from which step each is flagged, so the two cannot disagree.
        passing_steps = (~learned.flagged(scored, rates)).sum(axis=0).tolist()
        for photo, steps in zip(scored, passing_steps, strict=True):
            verdict = learned.predictions[photo].verdict
            novelty, p_value = rounded([verdict.novelty or 0, verdict.p_value or 0])
            photos[photo] |= {
                "closest": verdict.closest_class,
                "novelty": novelty,
                "pValue": p_value,
                "flaggedFrom": steps,
            }
            if steps < len(rates):  # the slider can flag it
                photos[photo] |= _explanation(learned.predictions[photo])
    return sorted(
        photos.values(), key=lambda each: (each.get("pValue", 2), -each.get("novelty", 0))
    )


def _explanation(prediction: Prediction) -> dict[str, str]:
    fault = None if prediction.fault == UNKNOWN else prediction.fault
    fields = {"reason": prediction.reason, "likelyFault": fault}
    return {name: words for name, words in fields.items() if words}


def _photo(session: Session, state: State, learned: Learned, photo: str) -> dict[str, Any]:
    found: dict[str, Any] = {"id": photo, "name": session.photos.name_of(photo)}
    if photo in state.labels:
        found["answer"] = state.labels[photo]
    if photo in state.left_out:
        found["leftOut"] = True
    elif photo in learned.missing:
        found["missing"] = True
    elif photo in learned.unreadable:
        found["unreadable"] = plain(learned.unreadable[photo], session.root)
    return found


def _slider_rates(model: Model) -> list[float]:
    """Give the slider's steps, from the lowest rate that the model can give."""
    lowest = model.calibration.lowest_rate
    return sorted({lowest, model.false_alarm(), *(rate for rate in _RATES if rate > lowest)})


def _slider(model: Model, rates: list[float]) -> dict[str, Any]:
    calibration = model.calibration
    by_class = calibration.closest is not None and len(model.classes) > 1
    return {
        "rates": rates,
        "step": rates.index(model.false_alarm()),
        "thresholds": None if by_class else rounded(map(calibration.threshold, rates)),
        "scores": rounded(sorted(calibration.scores)),
        "leastP": rounded([calibration.least_p_value])[0],
    }
