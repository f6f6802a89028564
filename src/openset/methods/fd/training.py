"""Training the small network from nothing, for the methods ``fd`` and ``autoencoder``."""

import copy
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from openset.base.arrays import Array, Floats
from openset.base.cache import key_of
from openset.base.errors import OpensetError, counted
from openset.base.rows import stacked
from openset.encoders.encoder import Encoder, TrainingLog
from openset.encoders.encoding import encode, warn_of_unreadable
from openset.encoders.export import export_tail
from openset.encoders.networks.specs import SmallOutput, SmallSpec
from openset.encoders.pytorch.small import SmallEncoder, SmallTail, grey_of
from openset.executors.executor import Executor
from openset.methods.fd.finetuning import CrossEntropy, Triplet
from openset.methods.fd.method import FdSettings, SmallSettings
from openset.methods.fd.pretexts import PRETEXTS, Dtae, Feed, Task
from openset.modalities.registry import FileSelector
from openset.modalities.views import TURNS, ViewSet, view_orders
from openset.model.config import Config
from openset.samples.folders import find_classes
from openset.samples.table import Samples, first_row_with_same_key
from openset.training.batches import PermutedViews, Views, encoded_views, to_device
from openset.training.loop import Schedule, seed_initial_weights, train

# Unless the user sets the steps, a stage runs for this many epochs, within these numbers of steps.
_EPOCHS = 40
_LEAST_STEPS = 300
_MOST_STEPS = 3000
# The number of samples that ``--figures`` shows beside their reconstructions.
_RECONSTRUCTIONS_SHOWN = 8
_ROWS_AT_ONCE = 256
# The stages' names, which are shown to the user and also seed each step's random draws.
_PRETRAINING = "pre-training"
_FINE_TUNING = "fine-tuning"


def train_fd(samples: Samples, encoder: Encoder, config: Config, executor: Executor) -> Encoder:
    """Pre-train a small network on a pretext task, and fine-tune it if there are several classes.

    Parameters
    ----------
    samples : Samples
        The training samples. Their embeddings are the raw cells, or a backbone's features.
    encoder : Encoder
        The untrained encoder that gave those embeddings.
    config : Config
        The resolved config, which holds the ``FdSettings`` and the seed.
    executor : Executor
        What encodes any further samples. It also gives the device and the cache for checkpoints.

    Returns
    -------
    Encoder
        The encoder with the trained network as its tail, and a log of the training.

    Raises
    ------
    OpensetError
        If the settings leave nothing to train or do not suit the samples, or training diverges.
    """
    return _Trainer(samples, encoder, config, executor).fd()


def train_autoencoder(
    samples: Samples, encoder: Encoder, config: Config, executor: Executor
) -> Encoder:
    """Train a small network and a decoder to rebuild the known samples.

    Parameters
    ----------
    samples : Samples
        The training samples. Their embeddings are the raw cells, or a backbone's features.
    encoder : Encoder
        The untrained encoder that gave those embeddings.
    config : Config
        The resolved config, which holds the ``SmallSettings`` and the seed.
    executor : Executor
        What gives the device, and the cache for checkpoints.

    Returns
    -------
    Encoder
        An encoder whose embedding of a sample is the error of its reconstruction.

    Raises
    ------
    OpensetError
        If training diverges.
    """
    return _Trainer(samples, encoder, config, executor).autoencoder()


class _Stage(NamedTuple):
    """A finished stage of training: its task, with the trained heads, and each step's losses."""

    task: Task
    losses: dict[str, Floats]


class _Trainer:
    """Makes the small network for some training samples, and takes it through its stages."""

    def __init__(self, samples: Samples, encoder: Encoder, config: Config, executor: Executor):
        self.samples = samples
        self.encoder = encoder
        self.config = config
        self.executor = executor
        self.settings = SmallSettings.of(config.resolved)

    def fd(self) -> Encoder:
        """Pre-train on the pretext task, and then fine-tune if there are several classes."""
        settings = FdSettings.of(self.config.resolved)
        labels = self.samples.labels
        fine_tunes = labels.any()  # one class has only the label 0
        if settings.pretext == "none" and not fine_tunes:
            raise OpensetError(
                "with one class or none there is nothing to fine-tune, so --pretext none would "
                "train nothing; choose another pretext task"
            )
        pool = self._with_unlabelled(settings)
        transformation = settings.transformation if settings.pretext == "fd" else 0
        network, rows = self._new_network(pool, transformation)
        losses = {}
        earlier = {}
        head = None
        pictures = None
        if settings.pretext != "none":
            stage = self._pretrain(network, pool, rows, settings)
            losses[_PRETRAINING] = stage.losses
            if isinstance(stage.task, Dtae):
                pictures = _reconstructions(stage.task)
            if fine_tunes:
                earlier["pre-trained"] = self._export(network, settings.layer)
        if fine_tunes:
            # The labelled samples come first among the rows.
            stage = self._fine_tune(network, rows[: len(labels)], settings)
            losses[_FINE_TUNING] = stage.losses
            # The head reads the content part, so it is of use only if that is the embedding.
            if isinstance(stage.task, CrossEntropy) and settings.layer == "content":
                weights = stage.task.head.weight.numpy(force=True)
                biases = stage.task.head.bias.numpy(force=True)
                head = weights.T.astype(float), biases.astype(float)
        notes = []
        if settings.unlabelled:
            more = counted(len(pool) - len(labels), f"unlabelled {self.encoder.modality.noun}")
            notes.append(f"Pre-training also saw {more}.")
        log = TrainingLog(losses, earlier, head, reconstructions=pictures, notes=notes)
        return self._export(network, settings.layer, log)

    def _pretrain(
        self, network: SmallEncoder, pool: Samples, rows: Array, settings: FdSettings
    ) -> _Stage:
        """Train on the pretext task, with every view of the labelled and unlabelled samples."""
        view_set = settings.views or self.encoder.modality.views
        views = self._views(pool, network.spec, rows, view_set)
        feed = Feed(views, settings.batch, settings.reconstruction, settings.in_turn)
        with seed_initial_weights(self.config.seed + 1):
            task = PRETEXTS[settings.pretext](network, feed)
        schedule = self._schedule(_PRETRAINING, len(pool), settings.pretraining_steps)
        schedule = replace(schedule, update_each_pass=settings.in_turn)
        identity = key_of(settings.pretext, view_set, feed.batch, feed.reconstruction, rows)
        return _Stage(task, self._train(task, schedule, identity))

    def _fine_tune(self, network: SmallEncoder, rows: Array, settings: FdSettings) -> _Stage:
        """Train on the labels, with only the plain view of the labelled samples."""
        labels = self.samples.labels
        feed = Feed(self._views(self.samples, network.spec, rows, None), settings.batch)
        task: Task
        with seed_initial_weights(self.config.seed + 2):
            if settings.loss == "ce":
                task = CrossEntropy(network, feed, labels)
            else:
                task = Triplet(network, feed, labels, settings.margin)
        schedule = self._schedule(_FINE_TUNING, len(rows), settings.tuning_steps)
        identity = key_of(settings.loss, feed.batch, settings.margin, rows, labels)
        return _Stage(task, self._train(task, schedule, identity))

    def autoencoder(self) -> Encoder:
        """Train the network and a decoder to rebuild each sample, and keep both."""
        network, rows = self._new_network(self.samples, 0)
        feed = Feed(self._views(self.samples, network.spec, rows, None), self.settings.batch)
        with seed_initial_weights(self.config.seed + 1):
            task = Dtae(network, feed)
        losses = self._train(
            task, self._schedule("training", len(rows)), key_of(self.settings.batch, rows)
        )
        log = TrainingLog({"training": losses}, reconstructions=_reconstructions(task))
        return self._export(network, "residual", log, task.decoder)

    def _with_unlabelled(self, settings: FdSettings) -> Samples:
        """Append the samples of the ``unlabelled`` folder to the training samples.

        Repeats are left out, and so are copies of any sample that ``fit`` was given. A copy of a
        held-out sample would otherwise let the network see what is to calibrate it.
        """
        samples = self.samples
        if settings.unlabelled is None:
            return samples
        if settings.pretext == "none":
            raise OpensetError("only pre-training uses unlabelled samples; choose a --pretext")
        selector = FileSelector(type(self.encoder.modality))
        found = find_classes(settings.unlabelled, selector, pooled=True)
        more = encode(found, self.encoder, self.executor, words="Reading the unlabelled samples")
        warn_of_unreadable(more, "unlabelled file")
        new = ~np.isin(more.digests, [*samples.digests, *samples.left_out.held_out])
        more = more[new & (first_row_with_same_key(more.digests) == np.arange(len(more)))]
        # Pre-training ignores labels, so the new samples are simply put in the first class.
        return samples.joined(replace(more, classes=samples.classes, labels=0 * more.labels))

    def _new_network(self, samples: Samples, transformation: int) -> tuple[SmallEncoder, Array]:
        """Make an untrained network, and the samples' rows in the form that it takes.

        ``transformation`` is the number of units in the transformation part of its output. In the
        rows, grey images take one byte a pixel.
        """
        rows = samples.embeddings
        modality = self.encoder.modality
        settings = self.settings
        side = modality.side
        blocks = np.array_split(rows, math.ceil(len(rows) / _ROWS_AT_ONCE))
        if self.encoder.trunk:
            side = 0  # a backbone's features are a plain row, and no square of cells
        elif modality.pixels:
            grey = all(map(_is_grey, blocks)) if settings.grey is None else settings.grey
            if grey:
                rows = stacked(
                    row
                    for block in blocks
                    for row in grey_of(to_device("cpu", block)).byte().numpy()
                )
        spec = SmallSpec(
            side=side,
            colours=rows.shape[1] // max(side, 1) ** 2,
            dense=settings.dense,
            content=settings.content,
            transformation=transformation,
            counts=not modality.pixels,
        )
        with seed_initial_weights(self.config.seed):
            network = SmallEncoder(spec)
        # Call counts are brought to the range from -1 to 1, and features to a variance of one.
        if spec.counts:
            for buffer in (network.input_centre, network.input_scale):
                buffer.fill_(float(rows.max()) / 2)
        elif not side:
            network.input_centre.copy_(to_device("cpu", rows.mean(axis=0)))
            network.input_scale.fill_(float(np.sqrt(rows.var(axis=0).mean())) or 1)
        return network, rows

    def _views(
        self, samples: Samples, spec: SmallSpec, rows: Array, views: ViewSet | None
    ) -> Views:
        """Give the samples in the four views of a view set, or with None only as they are."""
        count = len(TURNS) if views else 1
        if spec.side:
            orders = view_orders(views or "rotation", spec.side, self.config.seed)
            return PermutedViews(rows, orders[:count], self.executor.device)
        if views not in (None, "rotation"):
            raise OpensetError(
                f"a backbone's features have no {views} views; use --set views=rotation"
            )
        return encoded_views(samples, self.encoder, TURNS[:count], self.executor)

    def _schedule(self, name: str, samples: int, steps: int | None = None) -> Schedule:
        """Plan a stage for this number of samples. ``steps`` is the stage's own setting, if any."""
        settings = self.settings
        usual = min(max(_EPOCHS * samples // settings.batch, _LEAST_STEPS), _MOST_STEPS)
        return Schedule(
            name=name,
            steps=steps or settings.steps or usual,
            seed=self.config.seed,
            learning_rate=settings.learning_rate,
            weight_decay=settings.weight_decay,
            anneal=settings.anneal,
        )

    def _train(self, task: Task, schedule: Schedule, identity: bytes) -> dict[str, Floats]:
        """Train a task and give its losses. ``identity`` goes into the key of its checkpoints."""
        # On MPS, older versions of PyTorch get batch normalisation's gradients wrong
        # with the channels last.
        layout = torch.preserve_format if self.executor.device == "mps" else torch.channels_last
        task.to(self.executor.device, memory_format=layout).train()  # type: ignore[call-overload]
        losses = train(task, task, schedule, self.executor, identity)
        task.eval()
        return losses

    def _export(
        self,
        network: SmallEncoder,
        output: SmallOutput,
        log: TrainingLog | None = None,
        decoder: nn.Module | None = None,
    ) -> Encoder:
        """Copy the network as it is now to ONNX, and give the encoder with that as its tail."""
        spec = network.spec.model_copy(update={"output": output})
        tail = copy.deepcopy(SmallTail(spec, network, decoder)).cpu()
        return self.encoder.with_tail(export_tail(tail, spec, self.samples.embeddings[0]), log)


def _is_grey(rows: Array) -> bool:
    """Tell whether red, green and blue are equal in every pixel of these flattened pictures."""
    return not np.diff(rows.reshape(-1, 3)).any()


@torch.no_grad()
def _reconstructions(task: Dtae) -> Floats | None:
    """Give a few samples in every view beside what the decoder rebuilds, for ``--figures``.

    The shape is that of ``TrainingLog.reconstructions``. A backbone's features give None.
    """
    spec = task.encoder.spec
    views = task.feed.views
    if not spec.side:
        return None
    shown = np.unique(np.linspace(0, views.samples - 1, _RECONSTRUCTIONS_SHOWN).astype(int))
    inputs = task.scaled_inputs(
        shown.repeat(views.count), np.tile(np.arange(views.count), len(shown))
    )
    pairs = torch.stack([inputs, task.reconstruct(task.encoder(inputs))], dim=1).numpy(force=True)
    # The cells are brought from the network's range, -1 to 1, to the range from 0 to 1.
    return np.reshape((pairs + 1) / 2, (-1, views.count, 2, spec.side, spec.side, spec.colours))
