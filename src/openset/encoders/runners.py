"""The two ways to run a network: ONNX Runtime on a CPU, PyTorch on CUDA and MPS."""

import threading
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import Any, ClassVar, Protocol

import numpy as np

from openset.base.arrays import Array, Floats
from openset.base.errors import OpensetError, cause_of
from openset.base.streams import usable_cores
from openset.encoders.networks.network import OUTPUT, Network, weights_member
from openset.encoders.networks.specs import OWN, BackboneSpec, Spec, TracedSpec
from openset.executors.executor import GPU_LANES

_MOST_BYTES, _BYTES_A_CORE, _FOLDING_GROWTH = 2**32, 2**28, 32
_FOLDING_LIMIT = "optimization.constant_folding_max_output_size_in_bytes"  # for each node
# Starting takes turns with running in full precision: cuDNN's flags belong to the whole process,
# and two threads may not use MPS at once.
_TURN = threading.Lock()


class Runner(Protocol):
    batch_size: ClassVar[int]

    def run(self, inputs: Array) -> Floats: ...


class OnnxRunner:
    """It runs a network in ONNX Runtime, one image at a time on each core.

    No core waits for another, and an image's features are the same to the bit whatever else is
    being encoded.
    """

    batch_size: ClassVar[int] = 1

    def __init__(self, network: Network[Spec]) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        _bound_memory()
        options.add_session_config_entry("session.use_env_allocators", "1")
        folded = (_MOST_BYTES + _FOLDING_GROWTH * len(network.weights)) // max(network.nodes, 1)
        options.add_session_config_entry(_FOLDING_LIMIT, str(folded))
        weights = np.frombuffer(network.weights, np.uint8)
        options.add_external_initializers_from_files_in_memory(
            [weights_member(network.spec)], [weights], [len(weights)]
        )
        self._input = network.spec.input
        self._session = onnxruntime.InferenceSession(
            network.graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )

    def run(self, inputs: Array) -> Floats:
        # Joining copies: ONNX Runtime's own result keeps a far larger block alive.
        results = [self._session.run([OUTPUT], {self._input: one[None]})[0] for one in inputs]
        return np.concatenate(results)


@cache
def _bound_memory() -> None:
    """Share one arena among sessions, so that no model file's graph can take all the memory."""
    import onnxruntime as ort

    kinds = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    arena = ort.OrtArenaCfg({"max_mem": _MOST_BYTES + _BYTES_A_CORE * usable_cores()})
    with suppress(Exception):  # the program around openset has set its own
        ort.create_and_register_allocator(ort.OrtMemoryInfo("Cpu", *kinds), arena)


class TorchRunner:
    """On CUDA a backbone runs in half precision, and two batches take turns.

    Each has its own stream, so that one is copied from pinned memory while the other runs.
    """

    batch_size: ClassVar[int] = 64

    def __init__(self, network: Network[Spec], device: str) -> None:
        import torch

        from openset.encoders.pytorch.rebuilding import rebuild

        self._device, self._module = device, rebuild(network).to(device)
        self._half = device == "cuda" and isinstance(network.spec, BackboneSpec)
        self._streams: SimpleQueue[torch.cuda.Stream] = SimpleQueue()
        if self._half:
            torch.cuda.synchronize()
            for _ in range(GPU_LANES):
                self._streams.put(torch.cuda.Stream())

    def run(self, inputs: Array) -> Floats:
        import torch

        from openset.encoders.pytorch.exactness import repeatable

        with torch.inference_mode():
            if self._half and np.isfinite(features := self._in_half(inputs)).all():
                return features
            # TensorFloat-32 convolutions, cuDNN's default, would drift from the CPU's features.
            with _TURN, repeatable(in_full=True):
                full: Floats = self._module(torch.tensor(inputs).to(self._device)).cpu().numpy()
        return full

    def _in_half(self, images: Array) -> Floats:
        import torch

        stream = self._streams.get()
        try:
            with torch.cuda.stream(stream), torch.autocast("cuda", torch.float16):
                pinned = torch.empty(images.shape, dtype=torch.uint8, pin_memory=True)
                pinned.numpy()[:] = images
                result = self._module(pinned.to("cuda", non_blocking=True))
                features: Floats = result.float().cpu().numpy()
        finally:
            self._streams.put(stream)
        return features


class Runners:
    """It starts a network's runner on each device on first need: the cache may serve a run."""

    def __init__(self, network: Network[Spec]) -> None:
        self._network = network
        self.started: dict[str, Runner] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Running sessions stay behind when scikit-learn copies an estimator."""
        return {**vars(self), "started": {}}

    def run(self, inputs: Array, device: str) -> Floats:
        try:
            if device not in self.started:
                with _TURN:
                    self.started[device] = self.started.get(device) or self._start(device)
            features = self.started[device].run(inputs)
            if not np.isfinite(features).all():
                raise ValueError("its features are not finite")
        except Exception as error:  # neither runtime has a common error type
            remedy = "fit the model again" if device == "cpu" else "use --device cpu"
            raise OpensetError(
                f"cannot run the network on {device}: {cause_of(error)}; {remedy}"
            ) from error
        return features

    def _start(self, device: str) -> Runner:
        spec = self._network.spec
        graph_only = isinstance(spec, TracedSpec) or getattr(spec, "architecture", "") == OWN
        on_cpu = device == "cpu" or graph_only
        return OnnxRunner(self._network) if on_cpu else TorchRunner(self._network, device)


def runner_type(device: str) -> type[Runner]:
    return OnnxRunner if device == "cpu" else TorchRunner
