"""``openset serve``."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from openset.base import progress
from openset.base.atomic import check_outputs
from openset.base.errors import lacking
from openset.base.file_kinds import Kind
from openset.cli import options, terminal
from openset.executors.executor import LocalExecutor
from openset.samples.limits import DECODED
from openset.workflows.batch import Judging
from openset.workflows.decisions import decision_log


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
    review: options.Review = None,
    expect: options.Expect = None,
    log: options.Log = None,
    keep: Annotated[
        Path | None, Option(metavar="DIR", help="Save each flagged upload there, to be labelled.")
    ] = None,
    false_alarm: options.OtherRate = None,
    device: options.Device = "auto",
) -> None:
    """Answer over HTTP, with a page to drop files on."""
    if not all(map(find_spec, ("fastapi", "prometheus_client", "python_multipart", "uvicorn"))):
        raise lacking("serve", "serve")
    from openset.web.serve.app import Records, make_app
    from openset.web.serve.gate import Limits
    from openset.web.serve.keeping import Keeper
    from openset.web.serve.listening import listener, run
    from openset.web.serve.service import ModelFile, Service

    check_outputs({Kind.LOG: log}, [model_file])
    executor = LocalExecutor.on(device, cache=False)

    def start() -> Service:
        model, rate = options.model_and_rate(model_file, false_alarm)
        with progress.listening(None):
            return Service(Judging(model, rate, review=review, expect=expect), executor)

    def announce(service: Service) -> None:
        terminal.note(f"{model_file} has changed; now serving the model {service.model.file_id}.")

    with listener(host, port, keyed=bool(api_key)) as bound, progress.listening(None):
        served = ModelFile(model_file, start)
        DECODED.megapixels = max_megapixels
        with decision_log(log) as decisions, served.followed(announce):
            records = Records(decisions, Keeper(keep) if keep else None)
            limits = Limits(max_megabytes, max_files, max_queue)
            app = make_app(served, records, api_key, limits, host)
            place = f"[{host}]" if ":" in host else host
            terminal.note(f"Serving {model_file} at http://{place}:{bound.getsockname()[1]}")
            run(app, bound)
