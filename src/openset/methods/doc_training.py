"""Training a backbone's tail on the trunk's cached activations, against a reference set."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from openset.base.errors import OpensetError, counted, listed
from openset.base.identity import key_of
from openset.data.views import AUGMENTATIONS
from openset.encoding.adapted import Adapted, Adapter
from openset.encoding.encoder import Encoder
from openset.encoding.export import export_tail
from openset.encoding.layers import cut_off
from openset.encoding.modules import rebuild
from openset.encoding.specs import AdaptedSpec
from openset.learning.batches import Stored, on
from openset.learning.doc import Binary, Branches, Doc, features_of, spread_of
from openset.learning.loop import Objective, Schedule, seeded, train
from openset.methods.doc import DocSettings, TailSettings
from openset.methods.frozen import backbone_of
from openset.methods.lesson import Lesson, Trained
from openset.methods.reference import AUTO, Reference, described, likely_overlaps, read_reference

_MOST_STEPS = 700
_IMAGENET_CLASSES = 1000
_SHARPNESS = 12  # a new head's logit for a reference sample at its own class's mean
_COLLAPSED = 0.02  # of the spread that the reference features began with


@dataclass(frozen=True)
class _Start:
    """The pretrained network, and what it makes of the two sets."""

    frozen: Encoder
    spec: AdaptedSpec
    layers: nn.Sequential
    head: nn.Linear | None
    reference: Reference
    reference_features: Tensor
    known_features: Tensor
    notes: list[str]


def train_doc(lesson: Lesson, settings: DocSettings) -> Trained:
    if np.bincount(lesson.labels).max() < 2:
        raise OpensetError(
            "method doc needs a class with 2 samples to train on beside those held out; "
            "add samples, or use --method auto"
        )
    start = _start(lesson, settings)
    head, answers = _head_and_answers(start)
    on_logits, weight = settings.compact == "logits", settings.weight
    head.requires_grad_(on_logits or settings.layer == "fc8")
    if not on_logits:  # so that lambda means the same for a tight class and a loose one
        labels = np.flatnonzero(np.bincount(lesson.labels) > 1)
        spreads = [
            spread_of(start.known_features[np.flatnonzero(lesson.labels == label).tolist()])
            for label in labels
        ]
        weight /= float(np.mean(spreads)) or 1

    def objective(**branches: Any) -> Objective:
        return Doc(
            **branches,
            answers=answers,
            frozen=start.reference_features,
            weight=weight,
            on_logits=on_logits,
            anchor=settings.anchor,
            low_memory=settings.low_memory,
        )

    return _adapt(lesson, settings, start, head, objective)


def train_binary(lesson: Lesson, settings: TailSettings) -> Trained:
    start = _start(lesson, settings)
    with seeded(lesson.recipe.seed):
        head = nn.Linear(start.spec.width, int(lesson.labels.max()) + 2)
    return _adapt(lesson, settings, start, head, Binary)


def _start(lesson: Lesson, settings: TailSettings) -> _Start:
    whole, trunk = backbone_of(lesson.recipe, settings), lesson.encoder.trunk
    assert trunk
    backbone: Any = rebuild(whole).get_submodule("backbone")
    head, layers, shape = backbone.get_classifier(), nn.Sequential(), lesson.rows.shape[1:]
    if trunk.spec.cut:
        before, layers = cut_off(backbone, trunk.spec.cut)
        with torch.no_grad():
            shape = tuple(before(torch.zeros(1, 3, trunk.spec.size, trunk.spec.size)).shape[1:])
    spec = AdaptedSpec(trunk=trunk.spec, shape=shape, width=1, adapter=settings.adapter)
    device = lesson.runtime.device
    plain = Adapted(spec, layers).to(device)
    reference = read_reference(
        lesson, settings.reference_folder, settings.exclude, settings.references
    )
    features, known = (
        features_of(plain, Stored(rows[None], device)) for rows in (reference.rows, lesson.rows)
    )
    width, notes = known.shape[1], []
    head = head.to(device) if isinstance(head, nn.Linear) and head.in_features == width else None
    if settings.reference_folder is None:
        notes.append("With no --reference, generated images stood in for one.")
    elif likely := _overlaps(lesson, reference, features, known, head):
        words = f"{counted(len(likely), 'reference class', 'reference classes')} may overlap yours"
        names = listed(map(described, likely), 5)
        if AUTO in settings.exclude:
            features = features[on(device, np.isin(reference.names, likely, invert=True))]
            reference = reference.without(likely)
            notes.append(f"{words}, so left out: {names}.")
        else:
            notes.append(f"{words}: {names}. Leave out with --set exclude=auto, or =A,B.")
    frozen = Encoder(whole, lesson.encoder.preprocessing)
    spec = spec.model_copy(update={"width": width})
    return _Start(frozen, spec, layers, head, reference, features, known, notes)


def _overlaps(
    lesson: Lesson, reference: Reference, features: Tensor, known: Tensor, head: nn.Linear | None
) -> list[str]:
    shares = None
    if head and head.out_features == _IMAGENET_CLASSES:
        shares = head(known).softmax(dim=1).mean(dim=0).numpy(force=True)
    arrays = features.numpy(force=True), known.numpy(force=True)
    return likely_overlaps(reference, *arrays, lesson.classes, shares)


@torch.no_grad()
def _head_and_answers(start: _Start) -> tuple[nn.Linear, Tensor]:
    """The head, and what it should say of each reference sample."""
    reference, features, head = start.reference, start.reference_features, start.head
    numbers = reference.imagenet_numbers()
    if head and head.out_features == _IMAGENET_CLASSES and numbers is not None:
        return head, on(features.device, numbers)
    labels = on(features.device, np.unique(reference.names, return_inverse=True)[1])
    if reference.labelled:
        return _new_head(features, labels), labels
    head = head or _new_head(features, labels)
    return head, head(features).softmax(dim=1)


def _new_head(features: Tensor, labels: Tensor) -> nn.Linear:
    """Each class's weights point at its mean, which works from one sample a class."""
    centre = features.mean(dim=0)
    moved = features - centre
    sums = torch.stack([moved[labels == label].sum(dim=0) for label in labels.unique()])
    head: nn.Linear = nn.utils.skip_init(nn.Linear, *sums.T.shape, device=features.device)
    head.weight.copy_(normalize(sums) * _SHARPNESS / moved.norm(dim=1).mean().clamp(min=1e-12))
    head.bias.copy_(-head.weight @ centre)
    return head


def _adapt(
    lesson: Lesson,
    settings: TailSettings,
    start: _Start,
    head: nn.Linear,
    objective_of: Callable[..., Objective],
) -> Trained:
    device, adapter = lesson.runtime.device, None
    if settings.adapter:
        with seeded(lesson.recipe.seed):
            adapter = Adapter(start.spec.width, settings.adapter)
        adapter.usual_size.fill_(start.reference_features.square().mean().sqrt().item() or 1)
    tail = Adapted(start.spec, start.layers, adapter)
    module = nn.ModuleList([tail, head]).to(device)
    branches = Branches(
        tail=tail,
        head=head,
        target=Stored(lesson.viewed(AUGMENTATIONS[: settings.views]), device),
        labels=lesson.labels,
        reference=Stored(start.reference.rows[None], device),
        batch=settings.batch or (16 if start.spec.trunk.architecture.startswith("vgg") else 32),
    )
    schedule = Schedule(
        name="training",
        steps=settings.steps or _MOST_STEPS,
        seed=lesson.recipe.seed,
        rate=settings.rate,
        optimiser=settings.optimiser,
        weight_decay=settings.weight_decay,
        settle=settings.steps is None,
    )
    # Which layer is the feature leaves the training as it is, unless that unfreezes the head.
    said = settings.model_dump(exclude={"layer", "normalize"}), head.weight.requires_grad
    identity = key_of(said, lesson.rows, lesson.labels, start.reference.rows, start.reference.names)
    losses = train(module, objective_of(**vars(branches)), schedule, lesson.runtime, identity)
    left = spread_of(features_of(tail, branches.reference))
    if not left > _COLLAPSED * (before := spread_of(start.reference_features)):
        lower = "rate or lambda" if isinstance(settings, DocSettings) else "rate"
        raise OpensetError(
            f"the features collapsed: different reference images keep {left / (before or 1):.1%} "
            f"of their spread, so no model was made; lower --set {lower}, or give a more varied "
            "--reference"
        )
    module.cpu()
    spec = start.spec.model_copy(update={"layer": settings.layer, "classes": head.out_features})
    network = export_tail(Adapted(spec, start.layers, adapter, head), spec, lesson.rows[0])
    return Trained(
        lesson.encoder.with_tail(network),
        {schedule.name: losses},
        earlier={"frozen": start.frozen},
        reference=start.reference.sources,
        notes=start.notes,
    )
