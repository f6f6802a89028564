"""New samples are encoded here so that they can join the table of a fitted model."""

from openset.base.errors import OpensetError
from openset.encoders.encoding import encode
from openset.executors.executor import Executor
from openset.model.model import Model
from openset.samples.outputs import CHANGED
from openset.samples.table import Samples
from openset.workflows.augmenting import add_views
from openset.workflows.changed_copies import add_changed_copies


def encode_new_samples(
    model: Model, samples: Samples, executor: Executor, *, thumbnails: bool
) -> Samples:
    """Encode new samples so that they have the same outputs as a model's own samples.

    Parameters
    ----------
    model : Model
        The model whose encoder is used.
    samples : Samples
        The new samples.
    executor : Executor
        Says where the encoding runs: on which device, and with which feature cache.
    thumbnails : bool
        Whether to make a thumbnail of each picture too.

    Returns
    -------
    Samples
        The readable samples, with their outputs.

    Raises
    ------
    OpensetError
        If the samples are not of the model's kind, or none of them can be read.
    """
    model.check_takes(samples.inputs)
    executor = executor.with_picture_caching(pictures=model.config.thumbnails)
    encoded = encode(samples, model.encoder, executor, thumbnails=thumbnails)
    if not len(encoded):
        path, why = next(iter(encoded.left_out.unreadable.items()))
        raise OpensetError(f"none of the new {model.modality.noun}s can be read; {path}: {why}")
    return add_matching_outputs(encoded, model, executor)


def add_matching_outputs(samples: Samples, model: Model, executor: Executor) -> Samples:
    """Add the views or the changed copies that a model's own samples have to newly encoded ones.

    Parameters
    ----------
    samples : Samples
        New samples that the model's encoder has encoded, with their sources.
    model : Model
        The model whose table they are to join.
    executor : Executor
        Says where the encoding runs: on which device, and with which feature cache.

    Returns
    -------
    Samples
        The samples with those further outputs, or as they were if the model has none.
    """
    if CHANGED in model.samples.outputs:
        return add_changed_copies(samples, model.encoder, model.config, executor)
    return add_views(samples, model.encoder, executor) if model.is_augmented else samples
