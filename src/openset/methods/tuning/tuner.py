"""Training copies of a backbone's last blocks, each on any subset of the same samples."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from openset.base import progress
from openset.base.arrays import Array, Floats, Mask
from openset.base.cache import key_of
from openset.base.errors import OpensetError
from openset.base.rows import stacked
from openset.encoders.encoder import Encoder
from openset.encoders.encoding import embeddings_in_view
from openset.encoders.networks.assembly import with_tuned_blocks
from openset.encoders.networks.network import Network
from openset.encoders.networks.specs import BackboneSpec
from openset.encoders.pytorch.rebuilding import rebuild
from openset.executors.executor import Executor
from openset.methods.doc.generated import generated_image
from openset.methods.tuning.branch import Branch, frozen_tokens
from openset.methods.tuning.objective import Lesson, Objective
from openset.methods.tuning.settings import TuneSettings
from openset.modalities.views import PLAIN, TURNS
from openset.samples.table import Samples
from openset.training.batches import StoredViews
from openset.training.loop import Schedule, train

# This many generated pictures are the reference set of the descriptiveness loss.
_GENERATED_PICTURES = 128
# By default no more blocks than this are trained, since more would take too long on a CPU.
_USUAL_DEPTH = 6
_WEIGHT_DECAY = 0.01


class Trained(NamedTuple):
    """The result of one training run.

    Attributes
    ----------
    branch : Branch
        The trained copy of the last blocks.
    losses : dict of str to ndarray of shape (n_steps,)
        Each loss by name, with its value at every step.
    """

    branch: Branch
    losses: dict[str, Floats]


class Tuner:
    """Trains a backbone's last blocks, as often as the trial and the final training need.

    The frozen blocks run once, when the tuner is made, so each training costs only the last blocks.

    Parameters
    ----------
    samples : Samples
        Every picture that a run may learn from, or that features will be wanted for.
    encoder : Encoder
        The frozen encoder, whose trunk is a plain vision transformer.
    settings : TuneSettings
        The depth, the losses and the learning rate.
    seed : int
        The seed of every run's random choices.
    executor : Executor
        What reads the pictures. It also gives the device and the cache for checkpoints.

    Raises
    ------
    OpensetError
        If the depth would leave no block frozen.
    """

    def __init__(
        self,
        samples: Samples,
        encoder: Encoder,
        settings: TuneSettings,
        seed: int,
        executor: Executor,
    ) -> None:
        assert encoder.trunk
        self._trunk = encoder.trunk
        self._samples = samples
        self._settings = settings
        self._seed = seed
        self._executor = executor
        self._reader = Encoder(encoder.modality)  # with no network, it gives the pixels
        self._losses = settings.losses_for(samples.class_count)
        # This goes into the key of each run's checkpoints.
        self._identity = key_of(
            samples.digests, samples.labels, encoder.trunk.fingerprint, encoder.modality, settings
        )
        module: Any = rebuild(encoder.trunk, rounding=False)
        self._embedder = module.requires_grad_(False).to(executor.device)
        self._backbone = self._embedder.backbone
        blocks = len(self._backbone.blocks)
        self._depth = settings.depth or min(blocks // 2, _USUAL_DEPTH)
        if self._depth >= blocks:
            raise OpensetError(f"this backbone has only {blocks} blocks; lower --set depth")

        stack = self._tokens_of(samples, TURNS if "pretext" in self._losses else [PLAIN])
        self._plain_tokens = stack[0]
        self._tokens = StoredViews(stack, executor.device)
        self._reference = None
        if "descriptiveness" in self._losses:
            generated = Samples.of(
                [generated_image(number) for number in range(_GENERATED_PICTURES)]
            )
            self._reference = StoredViews(self._tokens_of(generated, [PLAIN]), executor.device)

    def train(self, learned: Mask, steps: int, name: str) -> Trained:
        """Train a fresh copy of the last blocks.

        Parameters
        ----------
        learned : ndarray of bool of shape (n_samples,)
            Which of the samples to train on.
        steps : int
            The number of training steps.
        name : str
            The run's name, which the progress bar shows. It also seeds the steps' random draws.

        Returns
        -------
        Trained
            The trained blocks, and their losses.

        Raises
        ------
        OpensetError
            If training diverges.
        """
        labels = self._samples[learned].with_classes().labels
        lesson = Lesson(self._tokens, np.flatnonzero(learned), labels, self._reference)
        branch = Branch(self._backbone, self._depth)
        objective = Objective(branch, lesson, self._losses, np.random.default_rng(self._seed))
        schedule = Schedule(
            name=name,
            steps=steps,
            seed=self._seed,
            learning_rate=self._settings.learning_rate,
            weight_decay=_WEIGHT_DECAY,
            anneal=True,
        )
        identity = key_of(self._identity, learned)
        return Trained(branch, train(objective, objective, schedule, self._executor, identity))

    def features(self, branch: Branch) -> Floats:
        """Compute the tuned features of all the samples, whether or not they were learned.

        Parameters
        ----------
        branch : Branch
            The blocks that ``train`` gave.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The features at unit length, in the order of the samples.
        """
        rows = progress.track(self._plain_tokens, "Encoding", len(self._samples))
        return branch.features_of(rows)

    def network_with(self, branch: Branch, mix: float) -> Network[BackboneSpec]:
        """Make a backbone that runs the trained blocks beside its own, frozen last blocks.

        Parameters
        ----------
        branch : Branch
            The blocks that ``train`` gave.
        mix : float
            The tuned features' share of the novelty score, which the network records.

        Returns
        -------
        Network
            The backbone, which gives the tuned features as a further output.
        """
        heads = self._backbone.blocks[0].attn.num_heads
        return with_tuned_blocks(self._trunk, branch.tensors(), mix, heads, self._backbone.norm.eps)

    def _tokens_of(self, samples: Samples, views: Sequence[str]) -> Array:
        """Give the frozen blocks' tokens, with the shape (n_views, n_samples, n_tokens * width)."""

        def pictures(view: str) -> Iterator[Array]:
            return embeddings_in_view(samples, self._reader, view, self._executor)

        view_after_view = chain.from_iterable(map(pictures, views))
        stack = stacked(frozen_tokens(self._embedder, self._depth, view_after_view))
        return stack.reshape(len(views), len(samples), -1)
