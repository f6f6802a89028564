"""The two ways to run a network: ONNX Runtime on a CPU, and PyTorch on CUDA or MPS."""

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

# All ONNX Runtime sessions together may use this much memory, and so much more for each core.
_MOST_BYTES = 2**32
_BYTES_A_CORE = 2**28
# On loading a graph, ONNX Runtime computes its constant parts ("folding"). Their results may take
# up ``_MOST_BYTES`` and this many times the weights' size. The option sets a limit for each node.
_FOLDING_GROWTH = 32
_FOLDING_LIMIT_OPTION = "optimization.constant_folding_max_output_size_in_bytes"
_LOG_ONLY_FATAL = 4
# A thread holds this lock to start a runner, or to run PyTorch in full precision. cuDNN's flags
# belong to the whole process, and two threads may not use MPS at once.
_TORCH_LOCK = threading.Lock()


class Runner(Protocol):
    """A network that is loaded and ready to run on one device.

    Attributes
    ----------
    batch_size : int
        The number of pictures that it is best given in one call.
    """

    batch_size: ClassVar[int]

    def run(self, inputs: Array) -> Floats:
        """Run the network on a batch. Several threads may call this at once.

        Parameters
        ----------
        inputs : ndarray of shape (n_samples, ...)
            Pictures as bytes of shape (n_samples, size, size, 3) for a backbone, or flat rows for a
            tail.

        Returns
        -------
        ndarray of shape (n_samples, ...)
            Each sample's features, in float32.
        """


class OnnxRunner:
    """A runner that uses ONNX Runtime on the CPU, with one image at a time on each core.

    No core waits for another, and an image's features are the same to the bit whatever else is
    being encoded.

    Parameters
    ----------
    network : Network
        The network to load. Its graph is vetted first, since it may come from anyone's model file.

    Attributes
    ----------
    batch_size : int
        It is 1, so that each thread takes one image at a time.
    """

    batch_size: ClassVar[int] = 1

    def __init__(self, network: Network[Spec]) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _LOG_ONLY_FATAL
        _limit_memory()
        options.add_session_config_entry("session.use_env_allocators", "1")
        folding_bytes = _MOST_BYTES + _FOLDING_GROWTH * len(network.weights)
        # Reading ``nodes`` is also what vets the graph.
        bytes_a_node = folding_bytes // max(network.nodes, 1)
        options.add_session_config_entry(_FOLDING_LIMIT_OPTION, str(bytes_a_node))
        weights = np.frombuffer(network.weights, np.uint8)
        options.add_external_initializers_from_files_in_memory(
            [weights_member(network.spec)], [weights], [len(weights)]
        )
        self._input = network.spec.input
        self._session = onnxruntime.InferenceSession(
            network.graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )

    def run(self, inputs: Array) -> Floats:
        """Run the network on each sample in turn, on the calling thread.

        Parameters
        ----------
        inputs : ndarray of shape (n_samples, ...)
            The samples, each in the shape and the type that the graph takes.

        Returns
        -------
        ndarray of shape (n_samples, ...)
            Each sample's features, in float32.
        """
        # Concatenating copies the results. ONNX Runtime's own arrays keep far larger blocks alive.
        results = [self._session.run([OUTPUT], {self._input: row[None]})[0] for row in inputs]
        return np.concatenate(results)


@cache
def _limit_memory() -> None:
    """Give all sessions one pool of memory (an arena) of limited size, which no graph can pass."""
    import onnxruntime as ort

    allocator = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    arena = ort.OrtArenaCfg({"max_mem": _MOST_BYTES + _BYTES_A_CORE * usable_cores()})
    # This fails if the calling program has registered its own arena. Our limit then does not apply.
    with suppress(Exception):
        memory = ort.OrtMemoryInfo("Cpu", allocator, 0, ort.OrtMemType.DEFAULT)
        ort.create_and_register_allocator(memory, arena)


class TorchRunner:
    """A runner that rebuilds the network as a PyTorch module, for a GPU.

    On CUDA a backbone runs in half precision, and two batches are under way at once. Each has its
    own stream, so that one is copied from pinned memory while the other runs.

    Parameters
    ----------
    network : Network
        The network to rebuild. Its spec must describe its architecture.
    device : {"cuda", "mps", "cpu"}
        The device that the module is moved to.

    Attributes
    ----------
    batch_size : int
        The number of pictures that it is best given in one call.
    """

    batch_size: ClassVar[int] = 64

    def __init__(self, network: Network[Spec], device: str) -> None:
        import torch

        from openset.encoders.pytorch.rebuilding import rebuild

        self._device = device
        self._module = rebuild(network).to(device)
        self._half = device == "cuda" and isinstance(network.spec, BackboneSpec)
        self._streams: SimpleQueue[torch.cuda.Stream] = SimpleQueue()
        if self._half:
            # The weights must have reached the GPU before another stream uses them.
            torch.cuda.synchronize()
            for _ in range(GPU_LANES):
                self._streams.put(torch.cuda.Stream())

    def run(self, inputs: Array) -> Floats:
        """Run the module on a batch. If half precision overflows, the batch is run again in full.

        Parameters
        ----------
        inputs : ndarray of shape (n_samples, ...)
            Pictures as bytes of shape (n_samples, size, size, 3) for a backbone, or flat rows for a
            tail.

        Returns
        -------
        ndarray of shape (n_samples, ...)
            Each sample's features, in float32.
        """
        import torch

        from openset.encoders.pytorch.exactness import repeatable_cudnn

        with torch.inference_mode():
            if self._half:
                features = self._run_in_half_precision(inputs)
                if np.isfinite(features).all():
                    return features
            # TensorFloat-32 convolutions, cuDNN's default, would drift from the CPU's features.
            with _TORCH_LOCK, repeatable_cudnn(in_full=True):
                full: Floats = self._module(torch.tensor(inputs).to(self._device)).cpu().numpy()
        return full

    def _run_in_half_precision(self, images: Array) -> Floats:
        """Run a batch on a CUDA stream of its own, waiting for one if all are in use."""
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
    """One network's runners, each started when its device is first used.

    Starting is put off because the cache may hold every result, so that no runner is needed.

    Parameters
    ----------
    network : Network
        The network that they all run.

    Attributes
    ----------
    started : dict of str to Runner
        The runners that have been started so far, by device.
    """

    def __init__(self, network: Network[Spec]) -> None:
        self._network = network
        self.started: dict[str, Runner] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the started runners when pickling, as when scikit-learn copies an estimator."""
        return {**vars(self), "started": {}}

    def run(self, inputs: Array, device: str) -> Floats:
        """Run the network on a batch, starting the device's runner if need be.

        Parameters
        ----------
        inputs : ndarray of shape (n_samples, ...)
            The samples, each in the shape and the type that the network takes.
        device : {"cpu", "cuda", "mps"}
            Where to run. A network that PyTorch cannot rebuild runs on the CPU in any case.

        Returns
        -------
        ndarray of shape (n_samples, ...)
            Each sample's features, in float32.

        Raises
        ------
        OpensetError
            If the network cannot be loaded or run, or if its output is not finite.
        """
        try:
            if device not in self.started:
                with _TORCH_LOCK:
                    # Another thread may have started it while this one waited for the lock.
                    self.started[device] = self.started.get(device) or self._start(device)
            features = self.started[device].run(inputs)
            if not np.isfinite(features).all():
                raise ValueError("its output is infinite or not a number")
        except Exception as error:  # neither runtime has a common error type
            remedy = "fit the model again" if device == "cpu" else "use --device cpu"
            raise OpensetError(
                f"cannot run the network on {device}: {cause_of(error)}; {remedy}"
            ) from error
        return features

    def _start(self, device: str) -> Runner:
        spec = self._network.spec
        # PyTorch cannot rebuild a traced tail or a caller's own module from its spec.
        graph_only = isinstance(spec, TracedSpec) or getattr(spec, "architecture", "") == OWN
        on_cpu = device == "cpu" or graph_only
        return OnnxRunner(self._network) if on_cpu else TorchRunner(self._network, device)


def runner_type(device: str) -> type[Runner]:
    """Tell which class of runner a device uses.

    Parameters
    ----------
    device : {"cpu", "cuda", "mps"}
        The device that the work runs on.

    Returns
    -------
    type
        ``OnnxRunner`` for the CPU, and otherwise ``TorchRunner``.
    """
    return OnnxRunner if device == "cpu" else TorchRunner
