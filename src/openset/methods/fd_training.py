"""Training the small network: a pretext task, then fine-tuning if there are classes."""

import copy
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from openset.base.arrays import Array, Floats
from openset.base.errors import OpensetError
from openset.base.identity import key_of
from openset.base.rows import stacked
from openset.data.graphs.matrix import SIDE
from openset.data.preprocessing import Preprocessing
from openset.data.views import TURNS, ViewSet, orders_of
from openset.encoding.encoder import Encoder
from openset.encoding.export import export_tail
from openset.encoding.small import SmallEncoder, SmallTail, grey_of
from openset.encoding.specs import SmallOutput, SmallSpec
from openset.learning.batches import Permuted, Stored, Views, on
from openset.learning.finetuning import CrossEntropy, Triplet
from openset.learning.loop import Schedule, seeded, train
from openset.learning.pretexts import PRETEXTS, Dtae, Feed, Task
from openset.methods.fd import FdSettings, SmallSettings
from openset.methods.lesson import Lesson, Trained
from openset.scoring.head import Head

_EPOCHS = 40
_LEAST_STEPS, _MOST_STEPS = 300, 3000  # of a stage, unless the user sets them
_SHOWN = 8
_AT_ONCE = 256


def train_fd(lesson: Lesson, settings: FdSettings) -> Trained:
    tuned, decoupled = lesson.labels.any(), settings.pretext == "fd"
    if settings.pretext == "none" and not tuned:
        raise OpensetError(
            "with one class or none there is nothing to fine-tune, so --pretext none would train "
            "nothing; choose another pretext task"
        )
    encoder, rows = _untrained(lesson, settings, settings.transformation if decoupled else 0)
    view_set = settings.views or ("random" if encoder.spec.counts else "rotation")
    views = _views(lesson, encoder.spec, rows, None if settings.pretext == "none" else view_set)
    feed = Feed(views, settings.batch, settings.reconstruction, settings.in_turn)
    losses, earlier, head, pictures = {}, {}, None, None
    if settings.pretext != "none":
        with seeded(lesson.recipe.seed + 1):
            task = PRETEXTS[settings.pretext](encoder, feed)
        schedule = _schedule("pre-training", lesson, settings, settings.pretraining_steps)
        schedule = replace(schedule, update_each_pass=settings.in_turn)
        identity = key_of(settings.pretext, view_set, feed.batch, feed.reconstruction, rows)
        losses[schedule.name] = _train(task, schedule, lesson, identity)
        pictures = _reconstructions(task) if isinstance(task, Dtae) and encoder.spec.side else None
        if tuned:
            earlier["pre-trained"] = _exported(lesson, encoder, settings.layer)
    if tuned:
        with seeded(lesson.recipe.seed + 2):
            task = (
                CrossEntropy(encoder, feed, lesson.labels)
                if settings.loss == "ce"
                else Triplet(encoder, feed, lesson.labels, settings.margin)
            )
        schedule = _schedule("fine-tuning", lesson, settings, settings.tuning_steps)
        identity = key_of(settings.loss, feed.batch, settings.margin, rows, lesson.labels)
        losses[schedule.name] = _train(task, schedule, lesson, identity)
        if isinstance(task, CrossEntropy) and settings.layer == "content":
            head = Head(
                *(each.numpy(force=True).T.astype(float) for each in task.head.parameters())
            )
    final = _exported(lesson, encoder, settings.layer)
    return Trained(final, losses, earlier, head, reconstructions=pictures)


def train_autoencoder(lesson: Lesson, settings: SmallSettings) -> Trained:
    encoder, rows = _untrained(lesson, settings, 0)
    with seeded(lesson.recipe.seed + 1):
        task = Dtae(encoder, Feed(_views(lesson, encoder.spec, rows, None), settings.batch))
    schedule = _schedule("training", lesson, settings)
    losses = _train(task, schedule, lesson, key_of(settings.batch, rows))
    return Trained(
        _exported(lesson, encoder, "residual", task.decoder),
        {schedule.name: losses},
        reconstructions=_reconstructions(task) if encoder.spec.side else None,
    )


def _untrained(
    lesson: Lesson, settings: SmallSettings, transformation: int
) -> tuple[SmallEncoder, Array]:
    """With the rows as it takes them: one byte a cell if they are grey."""
    rows, preprocessing, colours = lesson.rows, lesson.encoder.preprocessing, 3
    side = preprocessing.size if isinstance(preprocessing, Preprocessing) else SIDE
    blocks = np.array_split(rows, -(-len(rows) // _AT_ONCE))
    if lesson.encoder.trunk:
        side, colours = 0, rows.shape[1]
    elif lesson.encoder.kind == "graphs":
        colours = 1
    elif settings.grey or (settings.grey is None and all(map(_is_grey, blocks))):
        greys = (grey_of(on("cpu", block)).byte().numpy() for block in blocks)
        rows, colours = stacked(row for block in greys for row in block), 1
    spec = SmallSpec(
        side=side,
        colours=colours,
        dense=settings.dense,
        content=settings.content,
        transformation=transformation,
        counts=lesson.encoder.kind == "graphs",
    )
    with seeded(lesson.recipe.seed):
        encoder = SmallEncoder(spec)
    if spec.counts:
        for buffer in (encoder.input_centre, encoder.input_scale):
            buffer.fill_(float(rows.max()) / 2)
    elif not side:
        encoder.input_centre.copy_(on("cpu", rows.mean(axis=0)))
        encoder.input_scale.fill_(float(np.sqrt(rows.var(axis=0).mean())) or 1)
    return encoder, rows


def _is_grey(rows: Array) -> bool:
    return not np.diff(rows.reshape(-1, 3)).any()


def _views(lesson: Lesson, spec: SmallSpec, rows: Array, views: ViewSet | None) -> Views:
    count, device = len(TURNS) if views else 1, lesson.runtime.device
    if spec.side:
        orders = orders_of(views or "rotation", spec.side, lesson.recipe.seed)
        return Permuted(rows, orders[:count], device)
    if views not in (None, "rotation"):
        raise OpensetError(f"a backbone's features have no {views} views; use --set views=rotation")
    return Stored(lesson.viewed(TURNS[:count]), device)


def _schedule(
    name: str, lesson: Lesson, settings: SmallSettings, steps: int | None = None
) -> Schedule:
    usual = min(max(_EPOCHS * len(lesson.rows) // settings.batch, _LEAST_STEPS), _MOST_STEPS)
    return Schedule(
        name=name,
        steps=steps or settings.steps or usual,
        seed=lesson.recipe.seed,
        rate=settings.rate,
        weight_decay=settings.weight_decay,
        anneal=settings.anneal,
    )


def _train(task: Task, schedule: Schedule, lesson: Lesson, identity: bytes) -> dict[str, Floats]:
    task.to(lesson.runtime.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    losses = train(task, task, schedule, lesson.runtime, identity)
    task.eval()
    return losses


@torch.no_grad()
def _reconstructions(task: Dtae) -> Floats:
    spec, views = task.encoder.spec, task.feed.views
    shown = np.unique(np.linspace(0, views.samples - 1, _SHOWN).astype(int))
    inputs = task.scaled(shown.repeat(views.count), np.tile(np.arange(views.count), len(shown)))
    pairs = torch.stack([inputs, task.rebuilt(task.encoder(inputs))], dim=1).numpy(force=True)
    return np.reshape((pairs + 1) / 2, (-1, views.count, 2, spec.side, spec.side, spec.colours))


def _exported(
    lesson: Lesson, encoder: SmallEncoder, output: SmallOutput, decoder: nn.Module | None = None
) -> Encoder:
    spec = encoder.spec.model_copy(update={"output": output})
    tail = copy.deepcopy(SmallTail(spec, encoder, decoder)).cpu()
    return lesson.encoder.with_tail(export_tail(tail, spec, lesson.rows[0]))
