"""The two ways to run a network: ONNX Runtime on a CPU, PyTorch on CUDA and MPS."""

import ctypes
import platform
import sys
from typing import ClassVar, Protocol

import numpy as np

from openset.base.arrays import Floats, Pixels
from openset.base.errors import OpensetError
from openset.base.streams import usable_cores
from openset.encoding.network import INPUT, OUTPUT, WEIGHTS_MEMBER, Network

DEVICES = ("auto", "cpu", "cuda", "mps")


class Runner(Protocol):
    batch_size: ClassVar[int]
    lanes: ClassVar[int]  # how many calls of ``run`` should be under way at once

    def run(self, images: Pixels) -> Floats: ...


class OnnxRunner:
    """Each core takes one image at a time.

    No core waits for another, and an image's features are the same to the bit whatever else is
    being encoded.
    """

    batch_size: ClassVar[int] = 1
    lanes: ClassVar[int] = usable_cores()

    def __init__(self, network: Network) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        options.add_external_initializers_from_files_in_memory(
            [WEIGHTS_MEMBER], [np.frombuffer(network.weights, np.uint8)], [len(network.weights)]
        )
        self._session = onnxruntime.InferenceSession(
            network.graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )

    def run(self, images: Pixels) -> Floats:
        features: Floats = self._session.run([OUTPUT], {INPUT: images})[0]
        return features


class TorchRunner:
    batch_size: ClassVar[int] = 32
    lanes: ClassVar[int] = 1

    def __init__(self, network: Network, device: str) -> None:
        from openset.encoding.embedder import rebuild

        self._device = device
        self._embedder = rebuild(network).to(device)

    def run(self, images: Pixels) -> Floats:
        import torch

        # TensorFloat-32 convolutions, cuDNN's default, would drift from the CPU's features.
        exact = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
        with torch.inference_mode(), exact:
            features: Floats = self._embedder(torch.tensor(images).to(self._device)).cpu().numpy()
        return features


def runner_type(device: str) -> type[Runner]:
    return OnnxRunner if device == "cpu" else TorchRunner


def start_runner(network: Network, device: str) -> Runner:
    return OnnxRunner(network) if device == "cpu" else TorchRunner(network, device)


def resolve_device(device: str) -> str:
    """``cpu``, ``cuda`` or ``mps``. PyTorch is asked only where there may be a GPU."""
    if device not in DEVICES:
        raise OpensetError(f"no device named {device!r}; choose among {', '.join(DEVICES)}")
    wanted = _likely_device() if device == "auto" else device
    if wanted == "cpu":
        return wanted
    import torch

    if getattr(torch, wanted).is_available():
        return wanted
    if device == "auto":
        return "cpu"
    raise OpensetError(f"PyTorch finds no {device} device here; use --device cpu")


def _likely_device() -> str:
    if platform.system() == "Darwin":
        return "mps" if platform.machine() == "arm64" else "cpu"
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "cpu"
    return "cuda" if driver.cuInit(0) == 0 else "cpu"
