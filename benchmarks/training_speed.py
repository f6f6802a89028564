"""openset's training steps beside plain PyTorch loops that do the same work, in one run.

training_speed.py doc FOLDER REFERENCE    ResNet-50, with the trunk run once or at every step
training_speed.py fd DATA                 the small network, with or without a DataLoader
"""

import sys
import time
from itertools import chain, islice, repeat

import numpy as np
import timm
import torch
from PIL import Image
from torch.nn.functional import cross_entropy, mse_loss
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import functional as transforms

from openset import OneClassDetector, compactness_loss
from openset.encoders.backbones.loading import load_backbone, trunk_of
from openset.encoders.networks.specs import SmallSpec
from openset.encoders.pytorch.small import SmallEncoder, decoder_for
from openset.executors.executor import LocalExecutor
from openset.methods.fd.pretexts import Decoupling, Feed
from openset.modalities.image.intensity import Intensity
from openset.modalities.image.reading import read_image
from openset.modalities.registry import FileSelector
from openset.modalities.views import orders_of
from openset.samples.folders import find_classes
from openset.training.batches import Permuted
from openset.training.loop import Schedule, train

DEVICE = LocalExecutor.on("auto", cache=False).device
DOC_STEPS, FD_STEPS, FD_BATCH, ROUNDS = 200, 100, 128, 3


def seconds(work):
    start = time.perf_counter()
    work()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def plain_doc_step(paths):
    """The last block and the head train. The images are already decoded."""
    network = timm.create_model("resnet50.a1_in1k", pretrained=True).eval().to(DEVICE)
    network.requires_grad_(False)
    trained = torch.nn.ModuleList([network.layer4[-1], network.fc]).requires_grad_()
    optimiser = torch.optim.SGD(trained.parameters(), 5e-5, momentum=0.9)
    images = [Image.open(path).convert("RGB").resize((224, 224)) for path in paths[:64]]
    batch = torch.stack([transforms.to_tensor(image) for image in images]).to(DEVICE)

    def step():
        reference, target = network(batch).chunk(2)
        labels = torch.arange(len(reference), device=DEVICE)
        (cross_entropy(reference, labels) + 0.1 * compactness_loss(target)).backward()
        optimiser.step()
        optimiser.zero_grad()

    return step


def doc(folder, reference):
    step = plain_doc_step(find_classes(reference, FileSelector()).sources)
    plain = DOC_STEPS * min(seconds(step) for _ in range(ROUNDS))
    print(f"plain loop, {DOC_STEPS} steps at its best step's rate: {plain:.0f} s")
    trunk_of(load_backbone("resnet50", None), 1)  # exported once on a machine
    for depth in (1, 2):
        choices = {"method": "doc", "backbone": "resnet50", "steps": DOC_STEPS, "cache": False}
        detector = OneClassDetector(
            **choices, reference=reference, settings={"depth": depth, "rate": 1e-4}
        )
        ours = seconds(lambda: detector.fit(folder))  # noqa: B023 - called at once
        print(
            f"openset, depth {depth}, the whole fit: {ours:.0f} s, {plain / ours:.1f} times as fast"
        )


class Turned(Dataset):
    def __init__(self, images):
        self.images = images

    def __len__(self):
        return len(self.images)

    def __getitem__(self, row):
        image, turns = Image.fromarray(self.images[row]), int(torch.randint(4, ()))
        turned, plain = (
            transforms.normalize(transforms.to_tensor(each), 0.5, 0.5).flatten()
            for each in (image.rotate(90 * turns), image)
        )
        return turned, plain, turns


def fd(data):
    sources = find_classes(data, FileSelector()).sources
    images = np.stack([read_image(source, Intensity()).convert("L") for source in sources])
    side = images.shape[1]
    spec = SmallSpec(side=side, colours=1, dense=(256, 128), content=64, transformation=8)
    parts = SmallEncoder(spec), decoder_for(spec, 64), torch.nn.Linear(8, 4)
    encoder, decoder, head = network = torch.nn.ModuleList(parts).to(DEVICE)
    optimiser = torch.optim.Adam(network.parameters())
    loader = DataLoader(Turned(images), FD_BATCH, shuffle=True)

    def plain():
        for batch in islice(chain.from_iterable(repeat(loader)), FD_STEPS):
            turned, original, turns = (each.to(DEVICE) for each in batch)
            content, transformation = encoder(turned).split([64, 8], dim=1)
            error = mse_loss(decoder(content), original)
            (error + cross_entropy(head(transformation), turns)).backward()
            optimiser.step()
            optimiser.zero_grad()

    views = Permuted(images.reshape(len(images), -1), orders_of("rotation", side), DEVICE)
    task = Decoupling(SmallEncoder(spec), Feed(views, FD_BATCH))
    task.to(DEVICE, memory_format=torch.channels_last)
    schedule = Schedule(name="timing", steps=FD_STEPS, seed=0, learning_rate=1e-3)

    def ours():
        train(task, task, schedule, LocalExecutor(DEVICE), b"")

    times = np.min([[seconds(plain), seconds(ours)] for _ in range(ROUNDS)], axis=0)
    for name, each in zip(("plain DataLoader loop", "openset"), times, strict=True):
        print(f"{name}: {FD_STEPS * FD_BATCH / each:,.0f} samples a second")
    print(f"openset is {times[0] / times[1]:.2f} times as fast on {DEVICE}")
    with torch.profiler.profile() as profile:
        ours()
    events = sorted(profile.key_averages(), key=lambda event: -event.self_cpu_time_total)
    total = sum(event.self_cpu_time_total for event in events)
    for event in events[:8]:
        print(f"{event.self_cpu_time_total / total:4.0%} {event.key}")


match sys.argv[1:]:
    case ["doc", folder, reference]:
        doc(folder, reference)
    case ["fd", data]:
        fd(data)
    case _:
        sys.exit(__doc__)
