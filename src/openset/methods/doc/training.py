"""Training a backbone's last layers in gradient steps, for the methods ``doc`` and ``binary``.

The frozen trunk has run once on each image already, so a step costs only the layers after it.
"""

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
from openset.encoders.pytorch.adapted import AdaptedTail, Adapter
from openset.encoders.pytorch.layers import cut_off
from openset.encoders.pytorch.rebuilding import rebuild
from openset.executors.executor import Executor
from openset.methods.doc import objectives
from openset.methods.doc.method import Binary, Doc
from openset.methods.doc.objectives import Branches, features_of, spread_of
from openset.methods.doc.reference import (
    check_overlaps,
    imagenet_numbers,
    keep_rows,
    read_reference,
)
from openset.methods.doc.settings import DocSettings, TailSettings
from openset.modalities.views import AUGMENTATIONS
from openset.model.config import Config
from openset.samples.table import Samples
from openset.training.batches import StoredViews, encoded_views, to_device
from openset.training.loop import Objective, Schedule, seed_initial_weights, train

# Training ends here if the loss has not settled sooner, unless the user sets the steps.
_MOST_STEPS = 700
# The weight of the anchor term in gradient steps, unless the user sets it.
_DEFAULT_ANCHOR = 10
# The images in each of a step's two batches, unless the user sets that.
_DEFAULT_BATCH = 32
_DEFAULT_BATCH_FOR_VGG = 16
_IMAGENET_CLASSES = 1000
# A new head's logit for a reference sample that lies at the mean of its class.
_STARTING_LOGIT = 12
# The features have collapsed if the reference set keeps no more than this share of its spread.
_COLLAPSED_SHARE = 0.02


def train_doc(samples: Samples, encoder: Encoder, config: Config, executor: Executor) -> Encoder:
    """Train a tail that makes each known class compact, and keeps the reference images apart.

    Parameters
    ----------
    samples : Samples
        The training samples, with the trunk's outputs as their embeddings. None of them calibrates.
    encoder : Encoder
        The frozen trunk.
    config : Config
        The resolved config, which holds the ``DocSettings`` and the seed.
    executor : Executor
        What encodes the reference set. It also gives the device and the cache for checkpoints.

    Returns
    -------
    Encoder
        The trunk with the trained tail, and a log of the training.

    Raises
    ------
    OpensetError
        If no class has two samples, the reference set cannot be used, or training diverges or
        collapses the features.
    """
    if np.bincount(samples.labels).max() < 2:
        raise OpensetError(
            "method doc needs a class with 2 samples to train on beside those held out; "
            "add samples, or use --method auto"
        )
    return _Trainer(Doc(), samples, encoder, config, executor).doc()


def train_binary(samples: Samples, encoder: Encoder, config: Config, executor: Executor) -> Encoder:
    """Train a tail to tell the known classes from each other and from the reference set.

    Parameters
    ----------
    samples : Samples
        The training samples, with the trunk's outputs as their embeddings. None of them calibrates.
    encoder : Encoder
        The frozen trunk.
    config : Config
        The resolved config, which holds the ``TailSettings`` and the seed.
    executor : Executor
        What encodes the reference set. It also gives the device and the cache for checkpoints.

    Returns
    -------
    Encoder
        The trunk with the trained tail, and a log of the training.

    Raises
    ------
    OpensetError
        If the reference set cannot be used, or training diverges or collapses the features.
    """
    return _Trainer(Binary(), samples, encoder, config, executor).binary()


class _Trainer:
    """Holds what both trainings start from, and runs either.

    That is the pretrained layers that will be trained, the pretrained head if it is usable, and the
    features that those layers give for the known samples and for the reference set.
    """

    def __init__(
        self, method: Binary, samples: Samples, encoder: Encoder, config: Config, executor: Executor
    ):
        self.samples = samples
        self.encoder = encoder
        self.config = config
        self.executor = executor
        self.whole_backbone = method.backbone(config)
        device = executor.device
        self.settings = TailSettings.of(config.resolved)
        assert encoder.trunk
        trunk = encoder.trunk.spec
        shape = samples.embeddings.shape[1:]
        backbone: Any = rebuild(self.whole_backbone).get_submodule("backbone")
        head = backbone.get_classifier()
        self.layers = nn.Sequential()
        if trunk.cut:
            frozen_layers, self.layers = cut_off(backbone, trunk.cut)
            with torch.no_grad():
                # The trunk's output is stored flat, so a blank picture is run to learn its shape.
                shape = tuple(frozen_layers(torch.zeros(1, 3, trunk.size, trunk.size)).shape[1:])
        # The width is not known until the tail has run, and is filled in below.
        spec = AdaptedSpec(trunk=trunk, shape=shape, width=1, adapter=self.settings.adapter)
        pretrained = AdaptedTail(spec, self.layers).to(device)
        self.reference = read_reference(encoder, self.settings, executor)
        self.reference_features = features_of(
            pretrained, StoredViews(self.reference.embeddings[None], device)
        )
        self.known_features = features_of(pretrained, StoredViews(samples.embeddings[None], device))
        self.spec = spec.model_copy(update={"width": self.known_features.shape[1]})
        usable = isinstance(head, nn.Linear) and head.in_features == self.spec.width
        self.head: nn.Linear | None = head.to(device) if usable else None
        self.notes = self._check_reference()

    def doc(self) -> Encoder:
        """Train the tail with the descriptiveness and compactness losses."""
        settings = DocSettings.of(self.config.resolved)
        labels = self.samples.labels
        head, answers = self._head_and_answers()
        on_logits = settings.compact == "logits"
        weight = settings.weight
        # The head learns only if its logits are used: for compactness, or as the embedding.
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
            anchor=_DEFAULT_ANCHOR if settings.anchor is None else settings.anchor,
            low_memory=settings.low_memory,
        )
        return self._adapt(settings, head, objective)

    def binary(self) -> Encoder:
        """Train the tail with a new head, which has one more output than there are classes."""
        with seed_initial_weights(self.config.seed):
            head = nn.Linear(self.spec.width, self.samples.class_count + 1)
        return self._adapt(self.settings, head, objectives.Binary)

    def _check_reference(self) -> list[str]:
        """Drop any overlapping reference classes if the user asked, and return notes on them."""
        features = self.reference_features
        probabilities = None
        if self.head and self.head.out_features == _IMAGENET_CLASSES:
            logits = self.head(self.known_features)
            probabilities = logits.softmax(dim=1).mean(dim=0).numpy(force=True)
        known = self.samples.with_embeddings(self.known_features.numpy(force=True))
        kept, notes = check_overlaps(
            self.reference, features.numpy(force=True), known, self.settings, probabilities
        )
        self.reference = keep_rows(self.reference, kept)
        self.reference_features = features[to_device(features.device, kept)]
        return notes

    @torch.no_grad()
    def _head_and_answers(self) -> tuple[nn.Linear, Tensor]:
        """Choose the head, and what it should say of each reference image.

        ImageNet's classes keep the pretrained head, and other class folders get a new one. Images
        with no classes should keep the probabilities that they have before training.
        """
        reference = self.reference
        features = self.reference_features
        head = self.head
        numbers = imagenet_numbers(reference)
        if head and head.out_features == _IMAGENET_CLASSES and numbers is not None:
            return head, to_device(features.device, numbers)
        labels = to_device(features.device, reference.labels)
        if reference.label_names != reference.ids:  # the reference set has class folders
            return _new_head(features, labels), labels
        head = head or _new_head(features, labels)
        return head, head(features).softmax(dim=1)

    def _adapt(
        self, settings: TailSettings, head: nn.Linear, objective_of: Callable[..., Objective]
    ) -> Encoder:
        """Train the tail and the head on an objective, and give the encoder with that tail."""
        samples = self.samples
        reference = self.reference
        executor = self.executor
        adapter = None
        if settings.adapter:
            with seed_initial_weights(self.config.seed):
                adapter = Adapter(self.spec.width, settings.adapter)
            adapter.usual_size.fill_(self.reference_features.square().mean().sqrt().item() or 1)
        tail = AdaptedTail(self.spec, self.layers, adapter)
        module = nn.ModuleList([tail, head]).to(executor.device)
        is_vgg = self.spec.trunk.architecture.startswith("vgg")
        branches = Branches(
            tail=tail,
            head=head,
            target=encoded_views(samples, self.encoder, AUGMENTATIONS[: settings.views], executor),
            labels=samples.labels,
            reference=StoredViews(reference.embeddings[None], executor.device),
            batch=settings.batch or (_DEFAULT_BATCH_FOR_VGG if is_vgg else _DEFAULT_BATCH),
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
        # The checkpoint's key leaves out the settings that do not change the training. The choice
        # of layer matters only where it unfreezes the head.
        recipe = settings.model_dump(exclude={"layer", "normalize"}), head.weight.requires_grad
        data = samples.embeddings, samples.labels, reference.embeddings, reference.label_names
        identity = key_of(recipe, self.encoder.modality, *data)
        losses = train(module, objective_of(**vars(branches)), schedule, executor, identity)
        self._check_not_collapsed(features_of(tail, branches.reference), settings)
        module.cpu()
        spec = self.spec.model_copy(update={"layer": settings.layer, "classes": head.out_features})
        network = export_tail(
            AdaptedTail(spec, self.layers, adapter, head), spec, samples.embeddings[0]
        )
        earlier = {"frozen": Encoder(self.encoder.modality, self.whole_backbone)}
        log = TrainingLog(
            {schedule.name: losses}, earlier, reference=reference.sources, notes=self.notes
        )
        return self.encoder.with_tail(network, log)

    def _check_not_collapsed(self, trained_features: Tensor, settings: TailSettings) -> None:
        """Refuse a tail that gives nearly the same features for all the reference images."""
        after = spread_of(trained_features)
        before = spread_of(self.reference_features)
        if not after > _COLLAPSED_SHARE * before:  # written so that NaN is refused too
            lower = "rate or lambda" if isinstance(settings, DocSettings) else "rate"
            raise OpensetError(
                f"the features collapsed: different reference images keep "
                f"{after / (before or 1):.1%} of their spread, so no model was made; "
                f"lower --set {lower}, or give a more varied --reference"
            )


def _new_head(features: Tensor, labels: Tensor) -> nn.Linear:
    """Make a head whose weights point at each class's mean, which works from one sample a class."""
    centre = features.mean(dim=0)
    centred = features - centre
    sums = torch.stack([centred[labels == label].sum(dim=0) for label in labels.unique()])
    head: nn.Linear = nn.utils.skip_init(nn.Linear, *sums.T.shape, device=features.device)
    usual_length = centred.norm(dim=1).mean().clamp(min=1e-12)
    head.weight.copy_(normalize(sums) * _STARTING_LOGIT / usual_length)
    head.bias.copy_(-head.weight @ centre)
    return head
