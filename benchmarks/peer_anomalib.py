"""anomalib's PatchCore or AnomalyDINO as two commands. Needs anomalib.

peer_anomalib.py patchcore|anomalydino fit FOLDER MODEL
peer_anomalib.py patchcore|anomalydino predict MODEL FOLDER OUT.csv

PatchCore has ResNet-50, 256 px and a 0.5% coreset. AnomalyDINO has its defaults: DINOv2-small,
252 px, and every patch in its memory.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import timm
import torch
from anomalib.models import AnomalyDINO, Patchcore
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision.transforms.v2.functional import to_image

BATCH = 32


def anomalydino():
    """It gets the same weights as openset, from their first publisher's repository."""
    from openset.encoders.backbones.weights import download

    create, overlay = timm.create_model, {"state_dict": download("dinov2-small").tensors}
    with patch(
        "timm.create_model", lambda *a, **k: create(*a, **k, pretrained_cfg_overlay=overlay)
    ):
        return AnomalyDINO()


def outputs(peer, folder):
    paths = sorted(Path(folder).glob("*/*"), key=str)
    for start in range(0, len(paths), BATCH):
        images = (to_image(Image.open(path).convert("RGB")) for path in paths[start:][:BATCH])
        yield peer.model(torch.stack([peer.pre_processor.transform(each / 255) for each in images]))


PEERS = {
    "patchcore": lambda: Patchcore("resnet50", coreset_sampling_ratio=0.005),
    "anomalydino": anomalydino,
}
torch.set_grad_enabled(False)
match sys.argv[1:]:
    case [name, "fit", folder, model]:
        peer = PEERS[name]()
        for _ in outputs(peer.train(), folder):
            pass
        peer.fit()
        save_file({"memory": peer.model.memory_bank}, model)
    case [name, "predict", model, folder, out]:
        peer = PEERS[name]()
        peer.model.memory_bank = load_file(model)["memory"]
        scores = [each.pred_score.flatten() for each in outputs(peer.eval(), folder)]
        np.savetxt(out, torch.cat(scores))
    case _:
        sys.exit(__doc__)
