"""anomalib's PatchCore as two commands: ResNet-50, 256 px, a 0.5% coreset. Needs anomalib.

peer_patchcore.py fit FOLDER MODEL
peer_patchcore.py predict MODEL FOLDER OUT.csv
"""

import sys
from pathlib import Path

import numpy as np
import torch
from anomalib.models import Patchcore
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision.transforms.v2.functional import to_image

BATCH = 32


def outputs(peer, folder):
    paths = sorted(Path(folder).glob("*/*"))
    for start in range(0, len(paths), BATCH):
        images = (to_image(Image.open(path).convert("RGB")) for path in paths[start:][:BATCH])
        yield peer.model(torch.stack([peer.pre_processor.transform(each / 255) for each in images]))


torch.set_grad_enabled(False)
peer = Patchcore("resnet50", coreset_sampling_ratio=0.005)
match sys.argv[1:]:
    case ["fit", folder, model]:
        for _ in outputs(peer.train(), folder):
            pass
        peer.fit()
        save_file({"memory": peer.model.memory_bank}, model)
    case ["predict", model, folder, out]:
        peer.model.memory_bank = load_file(model)["memory"]
        np.savetxt(out, torch.cat([each.pred_score for each in outputs(peer.eval(), folder)]))
    case _:
        sys.exit(__doc__)
