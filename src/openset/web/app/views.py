"""What the page is told of the open project. page/types.js describes each field."""

import io
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, NamedTuple

from openset.methods.registry import METHODS
from openset.model.model import Model
from openset.model.notes import outlook
from openset.model.prediction import Prediction
from openset.model.regions import find_regions
from openset.model.verdict import UNKNOWN
from openset.samples.files import NamedContent
from openset.web.app import naming
from openset.web.app.actions import Finish
from openset.web.app.learned import Learned
from openset.web.app.news import plain_sentence
from openset.web.app.session import Session
from openset.web.app.state import EXAMPLES, Batch, State
from openset.web.app.teaching import can_change_method
from openset.web.pictures import pack_map, sample_jpeg
from openset.web.scale import round_for_page

# At most this many examples are shown beside a large picture.
_NEAR = 4
# The keys 1 to 9 answer with the first nine labels.
_NUMBER_KEYS = 9
# A photo without a prediction is sorted as if it had this p-value, which puts it last.
_AFTER_EVERY_P_VALUE = 2
# The slider's steps: tenths of a percent, then halves, then whole percents.
_RATES = (
    *(step / 1000 for step in range(1, 10)),
    *(step / 200 for step in range(2, 20)),
    *(step / 100 for step in range(10, 31)),
)


def status(session: Session) -> dict[str, Any]:
    """Describe what changes from moment to moment, which the page asks for again and again.

    Parameters
    ----------
    session : Session
        The open project.

    Returns
    -------
    dict
        The ``Status`` of page/types.js: the worker's progress, any error, the news, and what Undo
        and Redo would do. When its ``version`` changes, the page asks for a new ``overview``.
    """
    with session.lock:
        worker = session.worker
        news = session.news
        done = session.project.done
        undone = session.project.undone
        task = worker.task
        return {
            "project": session.project.id,
            "version": session.version,
            "busy": worker.is_busy,
            "learning": worker.is_learning,
            "paused": worker.is_paused,
            "task": asdict(task) if task else None,
            "error": plain_sentence(worker.error, session.root) if worker.error else None,
            "news": {
                "serial": session.news_serial,
                "text": news.text,
                "offer": news.offer,
                "notes": news.notes,
                "batch": news.batch,
            },
            "undo": session.describe(done[-1]) if done else None,
            "undoMovesFiles": bool(done and isinstance(done[-1], Finish) and done[-1].sorting),
            "redo": session.describe(undone[-1]) if undone else None,
        }


def overview(session: Session, number: int | None) -> dict[str, Any]:
    """Describe the project, and each photo of one batch.

    Parameters
    ----------
    session : Session
        The open project.
    number : int or None
        The batch's number, or ``EXAMPLES`` for the examples. With None, or a batch that is gone,
        the newest open batch is described, or the examples if no batch is open.

    Returns
    -------
    dict
        The ``Overview`` of page/types.js.
    """
    with session.lock:
        state = session.state
        learned = session.learned if state.is_started else Learned()
        version = session.version
    if number != EXAMPLES and number not in state.batches:
        open_numbers = (batch.number for batch in state.batches.values() if batch.is_open)
        number = max(open_numbers, default=EXAMPLES)
    model = learned.at_rate(state.rate) if learned.model else None
    rates = _slider_rates(model) if model else []
    # The only advice of the method "auto" is to use "patch", for pictures that are nearly alike.
    looks_like_parts = bool(model and state.method == "auto" and METHODS["auto"].advice(model))
    if number == EXAMPLES:
        photos = _describe_examples(session, state, learned)
    else:
        photos = _describe_photos(session, state, learned, state.batches[number], rates)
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
        "outlook": [plain_sentence(line, session.root) for line in outlook(model)] if model else [],
        "kinds": _describe_labels(state, photos),
        "exampleCount": len(state.labels),
        "missingExamples": len(learned.missing & state.labels.keys()),
        "canSortExamples": bool(state.from_folders),
        "batches": [_describe_batch(session, batch) for batch in state.batches.values()],
        "batch": number,
        "photos": photos,
        "questions": [
            photo for photo in learned.questions.get(number, ()) if photo not in state.labels
        ],
        "slider": _describe_slider(model, rates) if model else None,
    }


def detail(session: Session, photo: str) -> dict[str, Any]:
    """Give what the large view adds to a photo: its closest examples, and its defects.

    Parameters
    ----------
    session : Session
        The open project.
    photo : str
        The id of an example, or of a photo in an open batch. Any other photo gets no examples.

    Returns
    -------
    dict
        The ``Detail`` of page/types.js. It has an anomaly map only if the model makes them, and
        outlines only if the photo is faulty as well.
    """
    learned = session.learned
    state = session.state
    prediction = learned.predictions.get(photo)
    embedding = prediction.embedding if prediction else learned.embeddings.get(photo)
    if not learned.model or embedding is None:
        return {"near": []}
    # One more is searched for, since an example's nearest neighbour is itself.
    _, nearest_rows = learned.model.neighbours.nearest(embedding[None], _NEAR + 1)
    paths = (learned.model.examples.ids[row] for row in nearest_rows[0])
    neighbours = (learned.photo_by_path.get(path) for path in paths)
    near = [
        {"id": example, "name": session.photos.name_of(example), "label": state.labels[example]}
        for example in neighbours
        if example != photo and example in state.labels
    ]
    fields: dict[str, Any] = {"near": near[:_NEAR]}
    features = session.learner.features
    encoded = features.rows.get(photo) if features else None
    if prediction and prediction.anomaly_map is not None and encoded and encoded.size:
        marking = _marking(learned, state, photo)
        fields |= {"map": pack_map(prediction.anomaly_map), "threshold": marking.threshold}
        if marking.is_faulty:
            ignored = learned.model.modality.ignored()
            regions = find_regions(prediction.anomaly_map, encoded.size, marking.threshold, ignored)
            outlines = [line for region in regions for line in region.outline()]
            fields |= {"size": encoded.size, "outlines": outlines}
    return fields


def marks(session: Session, photos: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Give what the page needs to draw heatmaps over some small pictures.

    Parameters
    ----------
    session : Session
        The open project.
    photos : iterable of str
        The photos' ids.

    Returns
    -------
    dict of str to dict
        The packed anomaly ``map`` and its ``threshold`` for each photo that has a map, by its id.
    """
    learned = session.learned
    predictions = {photo: learned.predictions.get(photo) for photo in photos}
    return {
        photo: {
            "map": pack_map(prediction.anomaly_map),
            "threshold": _marking(learned, session.state, photo).threshold,
        }
        for photo, prediction in predictions.items()
        if prediction and prediction.anomaly_map is not None
    }


class _Marking(NamedTuple):
    """The novelty score from which a photo's map is marked, and whether the photo is faulty."""

    threshold: float
    is_faulty: bool


def _marking(learned: Learned, state: State, photo: str) -> _Marking:
    """Choose the novelty score from which a photo's anomaly map is marked.

    A part may be faulty because it resembles taught faults, although no place of it is over the
    threshold. Such a part is marked where it differs most.
    """
    prediction = learned.predictions[photo]
    assert prediction.anomaly_map is not None
    model = learned.at_rate(state.rate)
    threshold = model.map_threshold(model.false_alarm(), prediction.verdict.closest_class)
    is_flagged = bool(learned.flag([photo], [model.false_alarm()]).item())
    is_faulty = state.labels[photo] in state.faults if photo in state.labels else is_flagged
    if is_faulty:
        threshold = min(threshold, float(prediction.anomaly_map.max()))
    return _Marking(threshold, is_faulty)


def picture(session: Session, photo: str, side: int) -> bytes:
    """Draw a photo as a JPEG.

    Parameters
    ----------
    session : Session
        The open project.
    photo : str
        The photo's id.
    side : int
        The most pixels along the longer side. A saved model's sample is given as its thumbnail.

    Returns
    -------
    bytes
        The JPEG, or no bytes if the photo cannot be found or read.
    """
    if photo not in session.project.photos:
        return b""
    row = session.state.model_rows.get(photo)
    if row is not None:
        thumbnails = session.learner.saved_model.samples.thumbnails
        return thumbnails[row] if thumbnails else b""
    content = session.photos.content_of(photo)
    if content is None:
        return b""
    source = NamedContent.of(session.photos.name_of(photo), io.BytesIO(content))
    return sample_jpeg(session.modality, source, side)


def _describe_labels(state: State, photos: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Describe each label once, including those that only a finished batch's verdicts still use."""
    answerable = [*state.names, UNKNOWN]
    settled = (photo["settled"] for photo in photos if "settled" in photo)
    words = naming.display_names(state, [*answerable, *settled])
    keys = {label: str(key) for key, label in enumerate(state.number_keys[:_NUMBER_KEYS], start=1)}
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


def _describe_batch(session: Session, batch: Batch) -> dict[str, Any]:
    return {
        "number": batch.number,
        "title": session.root.title_of(batch.folder),
        "started": batch.started,
        "count": len(batch.photos),
        "finished": not batch.is_open,
        "follows": batch.follows and batch.is_open,
        "sortedInto": batch.sorted_into,
    }


def _describe_examples(session: Session, state: State, learned: Learned) -> list[dict[str, Any]]:
    """Describe the examples, the most typical first, and then those that are left out."""
    taught = state.from_folders.keys() | state.model_rows.keys()
    in_order = sorted(state.labels, key=lambda photo: learned.distance_from_mean.get(photo, 0))
    photos = []
    for photo in [*in_order, *sorted(state.left_out & taught)]:
        fields = _describe_photo(session, state, learned, photo)
        doubt = learned.doubts.get(photo)
        if doubt and photo in state.labels and photo not in state.answered:
            fields |= {"doubt": doubt.reason, "setAside": doubt.set_aside}
        photos.append(fields)
    return photos


def _describe_photos(
    session: Session, state: State, learned: Learned, batch: Batch, rates: list[float]
) -> list[dict[str, Any]]:
    """Describe a batch's photos: the strangest first, or in a finished batch the faulty first."""
    photos = {photo: _describe_photo(session, state, learned, photo) for photo in batch.photos}
    if batch.verdicts is not None:
        for photo in photos.keys() & batch.verdicts.keys():
            photos[photo]["settled"] = batch.verdicts[photo]
        return sorted(photos.values(), key=lambda fields: fields.get("settled") not in state.faults)
    scored = [photo for photo in photos if photo in learned.predictions]
    if scored:
        # The page is told the first step of the slider at which each photo is flagged. It compares
        # no scores itself, so it cannot disagree with the model. ``flag`` has a row for each rate,
        # in rising order, so the number of rates at which a photo passes is that first step.
        passing_steps = (~learned.flag(scored, rates)).sum(axis=0).tolist()
        for photo, steps in zip(scored, passing_steps, strict=True):
            verdict = learned.predictions[photo].verdict
            novelty, p_value = round_for_page([verdict.novelty or 0, verdict.p_value or 0])
            photos[photo] |= {
                "closest": verdict.closest_class,
                "novelty": novelty,
                "pValue": p_value,
                "flaggedFrom": steps,
            }
            if steps < len(rates):  # the slider can flag it
                photos[photo] |= _explanation(learned.predictions[photo])
    return sorted(photos.values(), key=_strangest_first)


def _strangest_first(fields: dict[str, Any]) -> tuple[float, float]:
    """Give the key that sorts photos by rising p-value, and then by falling novelty score."""
    return fields.get("pValue", _AFTER_EVERY_P_VALUE), -fields.get("novelty", 0)


def _explanation(prediction: Prediction) -> dict[str, str]:
    """Say why a photo would be flagged, and which named fault it resembles, if any."""
    fault = None if prediction.fault == UNKNOWN else prediction.fault
    fields = {"reason": prediction.reason, "likelyFault": fault}
    return {name: words for name, words in fields.items() if words}


def _describe_photo(session: Session, state: State, learned: Learned, photo: str) -> dict[str, Any]:
    """Give a photo's name, the user's answer, and whether it is left out, missing or unreadable."""
    fields: dict[str, Any] = {"id": photo, "name": session.photos.name_of(photo)}
    if photo in state.labels:
        fields["answer"] = state.labels[photo]
    if photo in state.left_out:
        fields["leftOut"] = True
    elif photo in learned.missing:
        fields["missing"] = True
    elif photo in learned.unreadable:
        fields["unreadable"] = plain_sentence(learned.unreadable[photo], session.root)
    return fields


def _slider_rates(model: Model) -> list[float]:
    """Give the false-alarm rate at each step of the slider, from the model's lowest rate up."""
    lowest = model.calibration.lowest_rate
    return sorted({lowest, model.false_alarm(), *(rate for rate in _RATES if rate > lowest)})


def _describe_slider(model: Model, rates: list[float]) -> dict[str, Any]:
    calibration = model.calibration
    # A calibration keeps ``closest`` only if each class has a threshold of its own.
    by_class = calibration.closest is not None and len(model.classes) > 1
    return {
        "rates": rates,
        "step": rates.index(model.false_alarm()),
        "thresholds": None if by_class else round_for_page(map(calibration.threshold, rates)),
        "scores": round_for_page(sorted(calibration.scores)),
        "leastP": round_for_page([calibration.least_p_value])[0],
    }
