"""These are the steps of ``fit_and_calibrate``, the half of a fit that makes the scorer.

They stand in the order in which it takes them.
"""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from openset.base.arrays import Ints
from openset.base.streams import one_blas_thread
from openset.conformal.calibration import Calibration
from openset.conformal.strategies import Scored
from openset.encoders.encoder import Encoder
from openset.methods.plan import Plan
from openset.model.config import Config
from openset.samples.outputs import EMBEDDING, KEPT_WHOLE, VIEWS, Output
from openset.samples.remote import without_secrets
from openset.samples.table import Role, Samples
from openset.scorers.recipe import Recipe
from openset.scorers.scorer import Scorer
from openset.screening.strays import find_strays

# With no more numbers than this in a table, several BLAS threads would only wait for each other.
_MOST_ON_ONE_THREAD = 2**20
# With too few calibration scores for this false-alarm rate, which takes 19, the threshold is
# capped.
_USUAL_RATE = 0.05


def normalize_for_scorer(samples: Samples, encoder: Encoder, config: Config) -> Samples:
    """Bring the embeddings, and those of any views, to the form in which the scorer sees them.

    Parameters
    ----------
    samples : Samples
        Samples with the encoder's raw embeddings.
    encoder : Encoder
        The encoder that made them, whose modality may rescale them.
    config : Config
        The resolved choices, which say whether embeddings are brought to unit length.

    Returns
    -------
    Samples
        The same samples with rescaled embeddings, and only the views that the model still uses. A
        classification head that was trained with the encoder expects raw embeddings. So it is
        attached only if they are not brought to unit length.
    """
    if not len(samples):
        return samples
    samples = samples.with_embeddings(config.normalized(encoder.modality, samples.embeddings))
    if stored_views := samples.outputs.get(VIEWS):
        # The first view is the mirror image, which the scorer learns. The others are dimmer and
        # brighter, and only loosen the threshold. After ``calibrate``, fresh samples set the
        # threshold, so those views are dropped.
        views = stored_views.array[:, :1] if config.recalibrated else stored_views.array
        by_view = [config.normalized(encoder.modality, view) for view in views.swapaxes(0, 1)]
        outputs = {**samples.outputs, VIEWS: Output.of(np.stack(by_view, axis=1))}
        samples = replace(samples, outputs=outputs)
    if encoder.log and not config.normalizes(encoder.modality):
        return replace(samples, head=encoder.log.head)
    return samples


def choose_scorer(known: Samples, encoder: Encoder, plan: Plan) -> Config:
    """Take the scorer that the user named, or else let the method choose one for these samples.

    Parameters
    ----------
    known : Samples
        The known samples, as the scorer will see them.
    encoder : Encoder
        The encoder, whose modality tells the kind of input.
    plan : Plan
        The user's choices for this fit, with every default filled in.

    Returns
    -------
    Config
        The plan's config, with the scorer's name in ``chosen_scorer``.
    """
    name = plan.config.scorer or plan.method.scorer_for(known, encoder.modality, plan.config)
    return replace(plan.config, chosen_scorer=name)


def set_strays_aside(known: Samples, encoder: Encoder, plan: Plan) -> Samples:
    """Find the samples that plainly do not belong to their class, and give them that role.

    This is done only where a low cosine similarity is evidence enough: for a pretrained network's
    embeddings, and for a user's own embeddings at unit length. The setting ``keep_suspects`` turns
    it off.

    Parameters
    ----------
    known : Samples
        The known samples, as the scorer will see them.
    encoder : Encoder
        The encoder that made the embeddings.
    plan : Plan
        The user's choices for this fit, with every default filled in.

    Returns
    -------
    Samples
        The same samples, among which the strays have the role ``SET_ASIDE``.
    """
    own_embeddings = encoder.modality.ready and plan.config.normalizes(encoder.modality)
    if plan.settings.keep_suspects or not (_is_pretrained(encoder) or own_embeddings):
        return known
    strays = find_strays(known, plan.false_alarm, np.random.default_rng(plan.config.seed))
    return replace(known, roles=np.where(strays, Role.SET_ASIDE, known.roles).astype(np.int8))


def limit_threads(recipe: Recipe, samples: Samples) -> AbstractContextManager[object]:
    """Keep linear algebra (BLAS) to one thread if the scorer has only a few embeddings to fit.

    Parameters
    ----------
    recipe : Recipe
        The recipe of the scorer that is about to be fitted.
    samples : Samples
        The samples that it will be fitted on.

    Returns
    -------
    context manager
        The limit holds inside it. For a larger job it does nothing.
    """
    is_small_job = (
        recipe.kind.needs == (EMBEDDING,) and samples.embeddings.size <= _MOST_ON_ONE_THREAD
    )
    return one_blas_thread() if is_small_job else nullcontext()


def cap_threshold(calibration: Calibration, recipe: Recipe, encoder: Encoder) -> Calibration:
    """With under 19 calibration scores, cap the threshold at an unrelated photograph's novelty.

    The largest of so few scores is a matter of luck, and may lie above every unknown sample. The
    cap applies only to a pretrained network, under a scorer for which that novelty is known.

    Parameters
    ----------
    calibration : Calibration
        The calibration that the fit has made.
    recipe : Recipe
        The scorer's recipe, whose kind may state the novelty of an unrelated photograph.
    encoder : Encoder
        The finished encoder.

    Returns
    -------
    Calibration
        The calibration, with the cap if it applies.
    """
    unrelated_novelty = recipe.kind.unrelated_novelty
    if (
        unrelated_novelty
        and _is_pretrained(encoder)
        and calibration.count_missing_samples(_USUAL_RATE)
    ):
        return calibration.flagging_from(unrelated_novelty)
    return calibration


def _is_pretrained(encoder: Encoder) -> bool:
    """Tell whether pictures are encoded by a pretrained network as it is."""
    return encoder.modality.pixels and not encoder.tail


def assign_clusters(known: Samples, scored: Scored) -> Ints:
    """Find each sample's cluster. A stray, which was not clustered, joins the closest one.

    Parameters
    ----------
    known : Samples
        All the known samples as the scorer sees them, including the strays.
    scored : Scored
        The fitted scorer, and the clusters of the samples that are not strays.

    Returns
    -------
    ndarray of shape (n_samples,)
        The number of each sample's cluster.
    """
    strays = known.roles == Role.SET_ASIDE
    labels = np.empty_like(known.labels)
    labels[~strays] = scored.labels
    if strays.any():
        labels[strays] = scored.scorer.score_outputs(known[strays].outputs).closest
    return labels


def trim_for_storage(samples: Samples, config: Config, scorer: Scorer) -> Samples:
    """Reduce the table to what a model keeps, in order of label.

    The result shares no embeddings with the caller's arrays, and its ids hold no password or
    signature of a web address.

    Parameters
    ----------
    samples : Samples
        The samples with their raw embeddings and final roles.
    config : Config
        The user's choices, which say whether thumbnails are kept.
    scorer : Scorer
        The fitted scorer, which says which of the large outputs it needs to be fitted again.

    Returns
    -------
    Samples
        The table for ``Model.samples``. It has no sources.
    """
    samples = samples[np.argsort(samples.labels, kind="stable")]
    column = samples.outputs[EMBEDDING]
    embeddings = np.take(np.asarray(column.store), column.places, axis=0)
    outputs = scorer.outputs_to_keep(samples)
    for name in samples.outputs.keys() & KEPT_WHOLE:
        outputs[name] = Output.of(samples.outputs[name].array)
    thumbnails = samples.thumbnails if config.thumbnails else ()
    ids = [without_secrets(name) for name in samples.ids]
    trimmed = replace(
        samples, ids=ids, sources=(), origins=(), outputs=outputs, thumbnails=thumbnails
    )
    return trimmed.with_embeddings(embeddings)
