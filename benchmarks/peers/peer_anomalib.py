"""anomalib's PatchCore or AnomalyDINO, as a fit and a predict command.

This measures nothing by itself. The speed and defects benchmarks run it when given
--peer "python -m benchmarks peer_anomalib patchcore".

PatchCore has ResNet-50, 256 px and a 0.5% coreset. AnomalyDINO has its defaults, which are
DINOv2-small, 252 px, and every patch in its memory.

That Python needs anomalib and typer. Only AnomalyDINO needs openset too, which fetches its weights.
"""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from typer import Argument, Context

from benchmarks.helpers.command_line import command_with_jobs, require

BATCH = 32

Folder = Annotated[Path, Argument(metavar="FOLDER", exists=True, help="Subfolders of pictures.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="The file of the peer's memory bank.")]

main = command_with_jobs(__doc__)


def build_peer(name):
    """Build anomalib's model. AnomalyDINO gets the same weights as openset."""
    require("anomalib")
    import timm
    from anomalib.models import AnomalyDINO, Patchcore

    torch.set_grad_enabled(False)
    if name == "patchcore":
        return Patchcore("resnet50", coreset_sampling_ratio=0.005)

    from openset.encoders.backbones.weights import download

    overlay = {"state_dict": download("dinov2-small").tensors}
    with patch("timm.create_model", partial(timm.create_model, pretrained_cfg_overlay=overlay)):
        return AnomalyDINO()


def run_batches(peer, folder):
    """Give the peer a folder's pictures in sorted order, and yield its output for each batch."""
    from torchvision.transforms.v2.functional import to_image

    paths = sorted(folder.glob("*/*"), key=str)
    for start in range(0, len(paths), BATCH):
        batch = paths[start : start + BATCH]
        images = (to_image(Image.open(path).convert("RGB")) for path in batch)
        prepared = torch.stack([peer.pre_processor.transform(image / 255) for image in images])
        yield peer.model(prepared)


@main.callback()
def choose_peer(
    context: Context,
    name: Annotated[Literal["patchcore", "anomalydino"], Argument(metavar="patchcore|anomalydino")],
) -> None:
    context.obj = name


@main.command()
def fit(context: Context, folder: Folder, model: Model) -> None:
    """Learn the pictures in FOLDER, and write MODEL."""
    peer = build_peer(context.obj)
    for _ in run_batches(peer.train(), folder):
        pass  # in training, the model keeps the patches of each batch that it is given
    peer.fit()
    save_file({"memory": peer.model.memory_bank}, str(model))


@main.command()
def predict(
    context: Context,
    model: Model,
    folder: Folder,
    out: Annotated[Path, Argument(metavar="OUT.csv")],
) -> None:
    """Write one score a line, for the pictures in sorted order."""
    peer = build_peer(context.obj)
    peer.model.memory_bank = load_file(str(model))["memory"]
    scores = [output.pred_score.flatten() for output in run_batches(peer.eval(), folder)]
    np.savetxt(out, torch.cat(scores))
