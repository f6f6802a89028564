"""The training of DOC and FD, beside plain PyTorch loops that do the same work.

Both sides run in one process, on a GPU if there is one. The doc job downloads ResNet-50.
"""

import time
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Annotated

import numpy as np
import timm
import torch
from PIL import Image
from torch.nn.functional import cross_entropy, mse_loss
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import functional as transforms
from typer import Argument

from benchmarks.helpers.command_line import command_with_jobs
from openset import OneClassDetector, compactness_loss
from openset.encoders.backbones.loading import load_backbone, trunk_of
from openset.encoders.networks.specs import SmallSpec
from openset.encoders.pytorch.small import SmallEncoder, decoder_for
from openset.executors.executor import LocalExecutor
from openset.methods.fd.pretexts import Decoupling, Feed
from openset.modalities.image.intensity import Intensity
from openset.modalities.image.reading import read_image
from openset.modalities.registry import FileSelector
from openset.modalities.views import view_orders
from openset.samples.folders import find_classes
from openset.training.batches import PermutedViews
from openset.training.loop import Schedule, train

ROUNDS = 3  # of which the quickest counts
DOC_STEPS = 200
FD_STEPS = 100
FD_BATCH = 128
CONTENT_UNITS = 64
TRANSFORMATION_UNITS = 8
QUARTER_TURNS = 4
COSTLIEST_OPERATIONS = 8  # that the profile lists

main = command_with_jobs(__doc__)


def seconds_of(work, device):
    start = time.perf_counter()
    work()
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def make_plain_doc_step(paths, device):
    """Make one step, which trains the last block and the head on pictures already decoded."""
    network = timm.create_model("resnet50.a1_in1k", pretrained=True).eval().to(device)
    network.requires_grad_(False)
    trained = torch.nn.ModuleList([network.layer4[-1], network.fc]).requires_grad_()
    optimiser = torch.optim.SGD(trained.parameters(), 5e-5, momentum=0.9)
    images = [Image.open(path).convert("RGB").resize((224, 224)) for path in paths[:64]]
    batch = torch.stack([transforms.to_tensor(image) for image in images]).to(device)

    def step():
        reference, target = network(batch).chunk(2)
        labels = torch.arange(len(reference), device=device)
        loss = cross_entropy(reference, labels) + 0.1 * compactness_loss(target)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    return step


@main.command()
def doc(
    folder: Annotated[Path, Argument(metavar="FOLDER", exists=True, help="Photos of one class.")],
    reference: Annotated[
        Path, Argument(metavar="REFERENCE", exists=True, help="The reference set's folder.")
    ],
) -> None:
    """Time 200 steps of DOC on ResNet-50.

    openset runs the frozen layers once for each picture, and its whole fit is timed. The plain loop
    runs them at every step, and its time is that of its quickest step, 200 times over.
    """
    device = LocalExecutor.on("auto", cache=False).device
    step = make_plain_doc_step(find_classes(str(reference), FileSelector()).sources, device)
    plain_seconds = DOC_STEPS * min(seconds_of(step, device) for _ in range(ROUNDS))
    print(f"plain loop, {DOC_STEPS} steps at its best step's rate: {plain_seconds:.0f} s")
    trunk_of(load_backbone("resnet50", None), 1)  # a machine exports it once, so that is not timed
    for depth in (1, 2):
        detector = OneClassDetector(
            method="doc",
            backbone="resnet50",
            steps=DOC_STEPS,
            cache=False,
            reference=str(reference),
            settings={"depth": depth, "rate": 1e-4},
        )
        seconds = seconds_of(partial(detector.fit, folder), device)
        print(
            f"openset, depth {depth}, the whole fit: {seconds:.0f} s, "
            f"{plain_seconds / seconds:.1f} times as fast"
        )


class TurnedPictures(Dataset):
    """Each item is a picture turned at random, the picture itself, and the count of turns."""

    def __init__(self, images):
        self.images = images

    def __len__(self):
        return len(self.images)

    def __getitem__(self, row):
        image = Image.fromarray(self.images[row])
        turns = int(torch.randint(QUARTER_TURNS, ()))
        return flatten_picture(image.rotate(90 * turns)), flatten_picture(image), turns


def flatten_picture(image):
    return transforms.normalize(transforms.to_tensor(image), 0.5, 0.5).flatten()


def make_plain_fd_loop(spec, images, device):
    """Make a function that pre-trains for FD_STEPS, with a DataLoader that turns the pictures."""
    encoder = SmallEncoder(spec)
    decoder = decoder_for(spec, CONTENT_UNITS)
    head = torch.nn.Linear(TRANSFORMATION_UNITS, QUARTER_TURNS)
    network = torch.nn.ModuleList([encoder, decoder, head]).to(device)
    optimiser = torch.optim.Adam(network.parameters())
    loader = DataLoader(TurnedPictures(images), FD_BATCH, shuffle=True)

    def loop():
        for batch in islice(chain.from_iterable(repeat(loader)), FD_STEPS):
            turned, original, turns = (tensor.to(device) for tensor in batch)
            outputs = encoder(turned)
            content, transformation = outputs.split([CONTENT_UNITS, TRANSFORMATION_UNITS], dim=1)
            loss = mse_loss(decoder(content), original) + cross_entropy(head(transformation), turns)
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()

    return loop


def make_openset_fd_loop(spec, images, device):
    """Make a function that pre-trains for FD_STEPS, as openset does."""
    side = images.shape[1]
    views = PermutedViews(images.reshape(len(images), -1), view_orders("rotation", side), device)
    task = Decoupling(SmallEncoder(spec), Feed(views, FD_BATCH))
    task.to(device, memory_format=torch.channels_last)
    schedule = Schedule(name="timing", steps=FD_STEPS, seed=0, learning_rate=1e-3)
    return lambda: train(task, task, schedule, LocalExecutor(device), b"")


def print_profile(work):
    with torch.profiler.profile() as profile:
        work()
    events = sorted(profile.key_averages(), key=lambda event: -event.self_cpu_time_total)
    total = sum(event.self_cpu_time_total for event in events)
    for event in events[:COSTLIEST_OPERATIONS]:
        print(f"{event.self_cpu_time_total / total:4.0%} {event.key}")


@main.command()
def fd(
    data: Annotated[
        Path,
        Argument(metavar="DATA", exists=True, help="Small square pictures, such as Fashion-MNIST."),
    ],
) -> None:
    """Time 100 steps of FD's pre-training, and list its costliest operations."""
    device = LocalExecutor.on("auto", cache=False).device
    sources = find_classes(str(data), FileSelector()).sources
    images = np.stack(
        [np.asarray(read_image(source, Intensity()).convert("L")) for source in sources]
    )
    spec = SmallSpec(
        side=images.shape[1],
        colours=1,
        dense=(256, 128),
        content=CONTENT_UNITS,
        transformation=TRANSFORMATION_UNITS,
    )
    plain_loop = make_plain_fd_loop(spec, images, device)
    openset_loop = make_openset_fd_loop(spec, images, device)
    rounds = [
        [seconds_of(plain_loop, device), seconds_of(openset_loop, device)] for _ in range(ROUNDS)
    ]
    plain_seconds, openset_seconds = np.min(rounds, axis=0)
    print(f"plain DataLoader loop: {FD_STEPS * FD_BATCH / plain_seconds:,.0f} samples a second")
    print(f"openset: {FD_STEPS * FD_BATCH / openset_seconds:,.0f} samples a second")
    print(f"openset is {plain_seconds / openset_seconds:.2f} times as fast on {device}")
    print_profile(openset_loop)
