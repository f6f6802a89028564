"""``openset serve``."""

from importlib.util import find_spec
from typing import Annotated

import numpy as np
from typer import Option

from openset.base import progress
from openset.base.errors import lacking
from openset.cli import options, terminal
from openset.executors.executor import LocalExecutor
from openset.samples.limits import DECODED
from openset.workflows.predict import verdicts


def serve(
    model_file: options.ModelFile,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any but loopback needs an API key.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8000,
    api_key: Annotated[
        str | None, Option(metavar="KEY", envvar="OPENSET_API_KEY", help="Clients must send it.")
    ] = None,
    max_megabytes: Annotated[int, Option(metavar="N", min=1, help="In one request.")] = 64,
    max_files: Annotated[int, Option(metavar="N", min=1, help="In one request.")] = 64,
    max_queue: Annotated[int, Option(metavar="N", min=1, help="Requests under way.")] = 64,
    max_megapixels: Annotated[
        int, Option(metavar="N", min=1, help="Decoded from one file; a JPEG is decoded smaller.")
    ] = 50,
    false_alarm: options.OtherRate = None,
    device: options.Device = "auto",
) -> None:
    """Answer over HTTP, with a page to drop files on."""
    if not all(map(find_spec, ("fastapi", "prometheus_client", "python_multipart", "uvicorn"))):
        raise lacking("serve", "serve")
    from openset.web.serve.app import make_app
    from openset.web.serve.gate import Limits
    from openset.web.serve.listening import listener, run

    model, false_alarm = options.model_and_rate(model_file, false_alarm)
    executor, limits = (
        LocalExecutor.on(device, cache=False),
        Limits(max_megabytes, max_files, max_queue),
    )
    with listener(host, port, keyed=bool(api_key)) as bound, progress.listening(None):
        if not model.modality.ready:
            verdicts(model, [np.eye(8, dtype=np.uint8)], executor)  # starts the network
        DECODED.megapixels = max_megapixels
        app = make_app(model, model_file.name, executor, false_alarm, api_key, limits, host)
        place = f"[{host}]" if ":" in host else host
        terminal.note(f"Serving {model_file} at http://{place}:{bound.getsockname()[1]}")
        run(app, bound)
