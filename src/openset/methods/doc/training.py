"""Training a backbone's tail on the trunk's cached activations, against a reference set."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from openset.base.cache import key_of
from openset.base.errors import OpensetError
from openset.encoders.encoder import Encoder, TrainingLog
from openset.encoders.export import export_tail
from openset.encoders.networks.specs import AdaptedSpec
from openset.encoders.pytorch.adapted import Adapted, Adapter
from openset.encoders.pytorch.layers import cut_off
from openset.encoders.pytorch.rebuilding import rebuild
from openset.executors.executor import Executor
from openset.methods.doc import objectives
from openset.methods.doc.objectives import Branches, features_of, spread_of
from openset.methods.doc.reference import (
    checked_overlaps,
    imagenet_numbers,
    read_reference,
    varied_rows,
)
from openset.methods.doc.settings import DocSettings, TailSettings
from openset.methods.registry import METHODS
from openset.modalities.views import AUGMENTATIONS
from openset.model.config import Config
from openset.samples.table import Samples
from openset.training.batches import Stored, encoded_views, on
from openset.training.loop import Objective, Schedule, seeded, train

_MOST_STEPS = 700
_ANCHOR = 10
_IMAGENET_CLASSES = 1000
_SHARPNESS = 12  # a new head's logit for a reference sample at its own class's mean
_COLLAPSED = 0.02  # of the spread that the reference features began with


def train_doc(samples: Samples, encoder: Encoder, config: Config, executor: Executor) -> Encoder:
    if np.bincount(samples.labels).max() < 2:
        raise OpensetError(
            "method doc needs a class with 2 samples to train on beside those held out; "
            "add samples, or use --method auto"
        )
    return _Trainer(samples, encoder, config, executor).doc()


def train_binary(samples: Samples, encoder: Encoder, config: Config, executor: Executor) -> Encoder:
    return _Trainer(samples, encoder, config, executor).binary()


class _Trainer:
    """It starts from the pretrained network, and from what that makes of the two sets."""

    def __init__(self, samples: Samples, encoder: Encoder, config: Config, executor: Executor):
        self.samples, self.encoder = samples, encoder
        self.whole = METHODS[config.method].backbone(config)
        self.config, self.executor, device = config, executor, executor.device
        self.settings = settings = TailSettings.of(config.resolved)
        assert encoder.trunk
        trunk, shape = encoder.trunk.spec, samples.embeddings.shape[1:]
        backbone: Any = rebuild(self.whole).get_submodule("backbone")
        head, self.layers = backbone.get_classifier(), nn.Sequential()
        if trunk.cut:
            before, self.layers = cut_off(backbone, trunk.cut)
            with torch.no_grad():
                shape = tuple(before(torch.zeros(1, 3, trunk.size, trunk.size)).shape[1:])
        spec = AdaptedSpec(trunk=trunk, shape=shape, width=1, adapter=settings.adapter)
        plain = Adapted(spec, self.layers).to(device)
        self.reference = read_reference(encoder, settings, executor)
        self.reference_features, self.known_features = (
            features_of(plain, Stored(each.embeddings[None], device))
            for each in (self.reference, samples)
        )
        self.spec = spec.model_copy(update={"width": self.known_features.shape[1]})
        usable = isinstance(head, nn.Linear) and head.in_features == self.spec.width
        self.head: nn.Linear | None = head.to(device) if usable else None
        self.notes = self._check_reference()

    def doc(self) -> Encoder:
        settings, labels = DocSettings.of(self.config.resolved), self.samples.labels
        head, answers = self._head_and_answers()
        on_logits, weight = settings.compact == "logits", settings.weight
        head.requires_grad_(on_logits or settings.layer == "fc8")
        if not on_logits:  # so that lambda means the same for a tight class and a loose one
            spreads = [
                spread_of(self.known_features[np.flatnonzero(labels == label).tolist()])
                for label in np.flatnonzero(np.bincount(labels) > 1)
            ]
            weight /= float(np.mean(spreads)) or 1
        objective = partial(
            objectives.Doc,
            answers=answers,
            frozen=self.reference_features,
            weight=weight,
            on_logits=on_logits,
            anchor=_ANCHOR if settings.anchor is None else settings.anchor,
            low_memory=settings.low_memory,
        )
        return self._adapt(settings, head, objective)

    def binary(self) -> Encoder:
        with seeded(self.config.seed):
            head = nn.Linear(self.spec.width, self.samples.class_count + 1)
        return self._adapt(self.settings, head, objectives.Binary)

    def _check_reference(self) -> list[str]:
        """Point out the reference classes that may overlap the known ones, or leave them out."""
        features, known, named = self.reference_features, self.known_features, None
        if self.head and self.head.out_features == _IMAGENET_CLASSES:
            named = self.head(known).softmax(dim=1).mean(dim=0).numpy(force=True)
        rows = self.samples.with_embeddings(known.numpy(force=True))
        others = features.numpy(force=True)
        kept, notes = checked_overlaps(self.reference, others, rows, self.settings, named)
        self.reference = varied_rows(self.reference, kept)
        self.reference_features = features[on(features.device, kept)]
        return notes

    @torch.no_grad()
    def _head_and_answers(self) -> tuple[nn.Linear, Tensor]:
        """Choose the head, and what it should say of each reference sample."""
        reference, features, head = self.reference, self.reference_features, self.head
        numbers = imagenet_numbers(reference)
        if head and head.out_features == _IMAGENET_CLASSES and numbers is not None:
            return head, on(features.device, numbers)
        labels = on(features.device, reference.labels)
        if reference.label_names != reference.ids:
            return _new_head(features, labels), labels
        head = head or _new_head(features, labels)
        return head, head(features).softmax(dim=1)

    def _adapt(
        self, settings: TailSettings, head: nn.Linear, objective_of: Callable[..., Objective]
    ) -> Encoder:
        samples, reference, executor, adapter = self.samples, self.reference, self.executor, None
        if settings.adapter:
            with seeded(self.config.seed):
                adapter = Adapter(self.spec.width, settings.adapter)
            adapter.usual_size.fill_(self.reference_features.square().mean().sqrt().item() or 1)
        tail = Adapted(self.spec, self.layers, adapter)
        module = nn.ModuleList([tail, head]).to(executor.device)
        branches = Branches(
            tail=tail,
            head=head,
            target=encoded_views(samples, self.encoder, AUGMENTATIONS[: settings.views], executor),
            labels=samples.labels,
            reference=Stored(reference.embeddings[None], executor.device),
            batch=settings.batch or (16 if self.spec.trunk.architecture.startswith("vgg") else 32),
        )
        schedule = Schedule(
            name="training",
            steps=settings.steps or _MOST_STEPS,
            seed=self.config.seed,
            learning_rate=settings.learning_rate,
            optimiser="sgd" if settings.optimiser == "sgd" else "adam",
            weight_decay=settings.weight_decay,
            settle=settings.steps is None,
        )
        # Which layer is the feature leaves the training as it is, unless that unfreezes the head.
        said = settings.model_dump(exclude={"layer", "normalize"}), head.weight.requires_grad
        data = samples.embeddings, samples.labels, reference.embeddings, reference.label_names
        identity = key_of(said, self.encoder.modality, *data)
        losses = train(module, objective_of(**vars(branches)), schedule, executor, identity)
        left = spread_of(features_of(tail, branches.reference))
        if not left > _COLLAPSED * (before := spread_of(self.reference_features)):
            lower = "rate or lambda" if isinstance(settings, DocSettings) else "rate"
            raise OpensetError(
                f"the features collapsed: different reference images keep "
                f"{left / (before or 1):.1%} of their spread, so no model was made; "
                f"lower --set {lower}, or give a more varied --reference"
            )
        module.cpu()
        spec = self.spec.model_copy(update={"layer": settings.layer, "classes": head.out_features})
        network = export_tail(
            Adapted(spec, self.layers, adapter, head), spec, samples.embeddings[0]
        )
        earlier = {"frozen": Encoder(self.encoder.modality, self.whole)}
        log = TrainingLog(
            {schedule.name: losses}, earlier, reference=reference.sources, notes=self.notes
        )
        return self.encoder.with_tail(network, log)


def _new_head(features: Tensor, labels: Tensor) -> nn.Linear:
    """Point each class's weights at its mean, which works from one sample a class."""
    centre = features.mean(dim=0)
    moved = features - centre
    sums = torch.stack([moved[labels == label].sum(dim=0) for label in labels.unique()])
    head: nn.Linear = nn.utils.skip_init(nn.Linear, *sums.T.shape, device=features.device)
    head.weight.copy_(normalize(sums) * _SHARPNESS / moved.norm(dim=1).mean().clamp(min=1e-12))
    head.bias.copy_(-head.weight @ centre)
    return head
