"""Training the small network: a pretext task, then fine-tuning if there are classes."""

import copy
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from openset.base.arrays import Array, Floats
from openset.base.cache import key_of
from openset.base.errors import OpensetError, counted
from openset.base.rows import stacked
from openset.encoders.encoder import Encoder, TrainingLog, encode, warn_of_unreadable
from openset.encoders.export import export_tail
from openset.encoders.networks.specs import SmallOutput, SmallSpec
from openset.encoders.pytorch.small import SmallEncoder, SmallTail, grey_of
from openset.executors.executor import Executor
from openset.methods.fd.finetuning import CrossEntropy, Triplet
from openset.methods.fd.method import FdSettings, SmallSettings
from openset.methods.fd.pretexts import PRETEXTS, Dtae, Feed, Task
from openset.modalities.registry import FileSelector
from openset.modalities.views import TURNS, ViewSet, orders_of
from openset.model.config import Config
from openset.samples.folders import find_classes
from openset.samples.table import Samples, first_alike
from openset.training.batches import Permuted, Views, encoded_views, on
from openset.training.loop import Schedule, seeded, train

_EPOCHS = 40
_LEAST_STEPS, _MOST_STEPS = 300, 3000  # of a stage, unless the user sets them
_SHOWN = 8
_AT_ONCE = 256


def train_fd(samples: Samples, encoder: Encoder, config: Config, executor: Executor) -> Encoder:
    return _Trainer(samples, encoder, config, executor).fd()


def train_autoencoder(
    samples: Samples, encoder: Encoder, config: Config, executor: Executor
) -> Encoder:
    return _Trainer(samples, encoder, config, executor).autoencoder()


class _Trainer:
    def __init__(self, samples: Samples, encoder: Encoder, config: Config, executor: Executor):
        self.samples, self.encoder, self.config, self.executor = samples, encoder, config, executor
        self.settings = SmallSettings.of(config.resolved)

    def fd(self) -> Encoder:
        settings, labels = FdSettings.of(self.config.resolved), self.samples.labels
        tuned, decoupled, seed = labels.any(), settings.pretext == "fd", self.config.seed
        if settings.pretext == "none" and not tuned:
            raise OpensetError(
                "with one class or none there is nothing to fine-tune, so --pretext none would "
                "train nothing; choose another pretext task"
            )
        pool = self._with_unlabelled(settings)
        network, rows = self._untrained(pool, settings.transformation if decoupled else 0)
        view_set = settings.views or self.encoder.modality.views
        losses, earlier, head, pictures = {}, {}, None, None
        if settings.pretext != "none":
            views = self._views(pool, network.spec, rows, view_set)
            feed = Feed(views, settings.batch, settings.reconstruction, settings.in_turn)
            with seeded(seed + 1):
                task = PRETEXTS[settings.pretext](network, feed)
            schedule = self._schedule("pre-training", len(pool), settings.pretraining_steps)
            schedule = replace(schedule, update_each_pass=settings.in_turn)
            identity = key_of(settings.pretext, view_set, feed.batch, feed.reconstruction, rows)
            losses[schedule.name] = self._train(task, schedule, identity)
            pictures = _reconstructions(task) if isinstance(task, Dtae) else None
            if tuned:
                earlier["pre-trained"] = self._exported(network, settings.layer)
        if tuned:
            rows = rows[: len(labels)]
            feed = Feed(self._views(self.samples, network.spec, rows, None), settings.batch)
            with seeded(seed + 2):
                task = (
                    CrossEntropy(network, feed, labels)
                    if settings.loss == "ce"
                    else Triplet(network, feed, labels, settings.margin)
                )
            schedule = self._schedule("fine-tuning", len(rows), settings.tuning_steps)
            identity = key_of(settings.loss, feed.batch, settings.margin, rows, labels)
            losses[schedule.name] = self._train(task, schedule, identity)
            if isinstance(task, CrossEntropy) and settings.layer == "content":
                weights, biases = (each.numpy(force=True) for each in task.head.parameters())
                head = weights.T.astype(float), biases.astype(float)
        more = counted(len(pool) - len(labels), f"unlabelled {self.encoder.modality.noun}")
        notes = [f"Pre-training also saw {more}."] * bool(settings.unlabelled)
        log = TrainingLog(losses, earlier, head, reconstructions=pictures, notes=notes)
        return self._exported(network, settings.layer, log)

    def autoencoder(self) -> Encoder:
        network, rows = self._untrained(self.samples, 0)
        feed = Feed(self._views(self.samples, network.spec, rows, None), self.settings.batch)
        with seeded(self.config.seed + 1):
            task = Dtae(network, feed)
        losses = self._train(
            task, self._schedule("training", len(rows)), key_of(self.settings.batch, rows)
        )
        log = TrainingLog({"training": losses}, reconstructions=_reconstructions(task))
        return self._exported(network, "residual", log, task.decoder)

    def _with_unlabelled(self, settings: FdSettings) -> Samples:
        """Put the unlabelled samples below the training ones, less any that ``fit`` was given."""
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
        more = more[new & (first_alike(more.digests) == np.arange(len(more)))]
        return samples.joined(replace(more, classes=samples.classes, labels=0 * more.labels))

    def _untrained(self, samples: Samples, transformation: int) -> tuple[SmallEncoder, Array]:
        """Make the network, and the rows as it takes them: one byte a cell if they are grey."""
        rows, modality, settings = samples.embeddings, self.encoder.modality, self.settings
        side, blocks = modality.side, np.array_split(rows, -(-len(rows) // _AT_ONCE))
        if self.encoder.trunk:
            side = 0
        elif modality.pixels and (
            all(map(_is_grey, blocks)) if settings.grey is None else settings.grey
        ):
            rows = stacked(row for b in blocks for row in grey_of(on("cpu", b)).byte().numpy())
        spec = SmallSpec(
            side=side,
            colours=rows.shape[1] // max(side, 1) ** 2,
            dense=settings.dense,
            content=settings.content,
            transformation=transformation,
            counts=not modality.pixels,
        )
        with seeded(self.config.seed):
            network = SmallEncoder(spec)
        if spec.counts:
            for buffer in (network.input_centre, network.input_scale):
                buffer.fill_(float(rows.max()) / 2)
        elif not side:
            network.input_centre.copy_(on("cpu", rows.mean(axis=0)))
            network.input_scale.fill_(float(np.sqrt(rows.var(axis=0).mean())) or 1)
        return network, rows

    def _views(
        self, samples: Samples, spec: SmallSpec, rows: Array, views: ViewSet | None
    ) -> Views:
        count = len(TURNS) if views else 1
        if spec.side:
            orders = orders_of(views or "rotation", spec.side, self.config.seed)
            return Permuted(rows, orders[:count], self.executor.device)
        if views not in (None, "rotation"):
            raise OpensetError(
                f"a backbone's features have no {views} views; use --set views=rotation"
            )
        return encoded_views(samples, self.encoder, TURNS[:count], self.executor)

    def _schedule(self, name: str, samples: int, steps: int | None = None) -> Schedule:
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
        # On MPS, older versions of PyTorch get batch normalisation's gradients wrong
        # with the channels last.
        layout = torch.preserve_format if self.executor.device == "mps" else torch.channels_last
        task.to(self.executor.device, memory_format=layout).train()  # type: ignore[call-overload]
        losses = train(task, task, schedule, self.executor, identity)
        task.eval()
        return losses

    def _exported(
        self,
        network: SmallEncoder,
        output: SmallOutput,
        log: TrainingLog | None = None,
        decoder: nn.Module | None = None,
    ) -> Encoder:
        spec = network.spec.model_copy(update={"output": output})
        tail = copy.deepcopy(SmallTail(spec, network, decoder)).cpu()
        return self.encoder.with_tail(export_tail(tail, spec, self.samples.embeddings[0]), log)


def _is_grey(rows: Array) -> bool:
    return not np.diff(rows.reshape(-1, 3)).any()


@torch.no_grad()
def _reconstructions(task: Dtae) -> Floats | None:
    spec, views = task.encoder.spec, task.feed.views
    if not spec.side:
        return None
    shown = np.unique(np.linspace(0, views.samples - 1, _SHOWN).astype(int))
    inputs = task.scaled(shown.repeat(views.count), np.tile(np.arange(views.count), len(shown)))
    pairs = torch.stack([inputs, task.rebuilt(task.encoder(inputs))], dim=1).numpy(force=True)
    return np.reshape((pairs + 1) / 2, (-1, views.count, 2, spec.side, spec.side, spec.colours))
