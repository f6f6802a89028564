"""The command ``openset serve``, which answers requests for verdicts over HTTP."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from openset.base import progress
from openset.base.atomic import check_outputs
from openset.base.errors import missing_extra_error
from openset.base.file_kinds import Kind
from openset.cli import options, terminal
from openset.executors.executor import LocalExecutor
from openset.samples.limits import DECODING_LIMIT
from openset.workflows.batch import Judging
from openset.workflows.decisions import decision_log


def serve(
    model_file: options.ModelFile,
    host: Annotated[
        str,
        Option(
            metavar="ADDRESS",
            help="The address to listen on. Any address that other computers can reach needs "
            "--api-key.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int,
        Option(metavar="N", min=0, max=65535, help="The port to listen on. 0 takes any free port."),
    ] = 8000,
    api_key: Annotated[
        str | None,
        Option(
            metavar="KEY",
            envvar="OPENSET_API_KEY",
            help="A secret that clients must send with their requests.",
        ),
    ] = None,
    max_megabytes: Annotated[
        int, Option(metavar="N", min=1, help="The largest request to accept, in megabytes.")
    ] = 64,
    max_files: Annotated[
        int, Option(metavar="N", min=1, help="The most files to accept in one request.")
    ] = 64,
    max_queue: Annotated[
        int,
        Option(
            metavar="N",
            min=1,
            help="The most requests under way at once. Others are told to try again.",
        ),
    ] = 64,
    max_megapixels: Annotated[
        int,
        Option(
            metavar="N",
            min=1,
            help="The most megapixels to decode from one file. A JPEG may have more, since it is "
            "decoded at a smaller size.",
        ),
    ] = 50,
    review: options.Review = None,
    expect: options.Expect = None,
    log: options.Log = None,
    keep: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Save each upload that is flagged in this folder, so that you can label it later.",
        ),
    ] = None,
    false_alarm: options.OtherRate = None,
    device: options.Device = "auto",
) -> None:
    """Run a web server that answers for each file it is sent.

    Programs send it files over HTTP, and people can drop files on its page.
    """
    if not all(map(find_spec, ("fastapi", "prometheus_client", "python_multipart", "uvicorn"))):
        raise missing_extra_error("serve", "serve")
    from openset.web.serve.app import Records, make_app
    from openset.web.serve.gate import Limits
    from openset.web.serve.keeping import UploadKeeper
    from openset.web.serve.listening import listener, run
    from openset.web.serve.service import ModelFile, Service

    check_outputs({Kind.LOG: log}, [model_file])
    executor = LocalExecutor.on(device, cache=False)

    def start() -> Service:
        """Load the model file as it is now. This is called again whenever the file changes."""
        model, rate = options.model_and_rate(model_file, false_alarm)
        with progress.listening(None):
            return Service(Judging(model, rate, review=review, expect=expect), executor)

    def announce(service: Service) -> None:
        terminal.note(f"{model_file} has changed; now serving the model {service.model.file_id}.")

    with listener(host, port, keyed=bool(api_key)) as bound, progress.listening(None):
        served = ModelFile(model_file, start)
        DECODING_LIMIT.megapixels = max_megapixels
        with decision_log(log) as decisions, served.follow_changes(announce):
            records = Records(decisions, UploadKeeper(keep) if keep else None)
            limits = Limits(max_megabytes, max_files, max_queue)
            app = make_app(served, records, api_key, limits, host)
            place = f"[{host}]" if ":" in host else host  # a URL has an IPv6 address in brackets
            terminal.note(f"Serving {model_file} at http://{place}:{bound.getsockname()[1]}")
            run(app, bound)
