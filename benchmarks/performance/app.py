"""How quickly the app learns, checks and draws a large folder of pictures.

It drives 'openset app' in headless Chromium. It times learning FOLDER/known/CLASS/, checking
FOLDER/new/, learning from one answer, the frames while scrolling and while dragging the threshold,
and starting the app again. Flags after FOLDER, such as --size 56, are passed on to 'openset app'.

It needs openset's serve extra, playwright and Chromium.
"""

import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
from typer import Argument

from benchmarks.helpers.command_line import command, require
from benchmarks.helpers.processes import OPENSET

# JavaScript that returns the milliseconds of each of 200 frames. A step takes the place of STEP.
TIME_FRAMES = """async () => {
    const grid = document.getElementById("grid");
    const slider = document.getElementById("rate");
    const times = [];
    let last = performance.now();
    for (let n = 0; n < 200; n++) {
        STEP;
        await new Promise(requestAnimationFrame);
        times.push(performance.now() - last);
        last = performance.now();
    }
    return times;
}"""
STEPS = {
    "scrolling": "grid.scrollTop += 150",
    "dragging the threshold": "slider.value = n % 30; slider.oninput()",
}


@contextmanager
def time_until_shown(page, name, selector):
    """Time some actions, until the page shows the selected element and has no more work."""
    start = time.perf_counter()
    yield
    page.wait_for_selector(f"[data-busy=false] {selector}", timeout=0)
    print(f"{name}: {time.perf_counter() - start:.1f} s", flush=True)


@contextmanager
def open_app(page, arguments):
    """Start the app, and go to the address that it prints."""
    words = [*OPENSET, "app", *arguments, "--no-browser"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as app:
        try:
            page.goto(app.stdout.readline().split()[1])
            yield
        finally:
            app.terminate()


def choose_folder(page, button, name):
    page.click(button)
    page.click(f".folders :text-is('{name}')")
    page.click(f"#dialog .primary:has-text('{name}')")


def time_a_session(page):
    with time_until_shown(page, "learning", ".tile"):
        choose_folder(page, "#from-kinds", "known")
    with time_until_shown(page, "checking", "#threshold"):
        choose_folder(page, "#check", "new")
    page.click(".tile")
    page.keyboard.press("n")
    page.keyboard.type("something new")
    with time_until_shown(page, "an answer", "[data-list=answered]"):
        page.keyboard.press("Enter")
    for name, step in STEPS.items():
        median, slow = np.quantile(page.evaluate(TIME_FRAMES.replace("STEP", step)), [0.5, 0.95])
        print(f"{name}: {median:.0f} ms a frame, and {slow:.0f} for one in 20")


@command(__doc__, ignore_unknown_options=True)
def main(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", exists=True, help="It holds known/CLASS/ and new/.")
    ],
    flags: Annotated[list[str] | None, Argument(metavar="FLAG")] = None,
) -> None:
    require("playwright")
    from playwright.sync_api import sync_playwright

    with TemporaryDirectory() as state, sync_playwright() as playwright:
        arguments = [folder, *(flags or []), "--state", state]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        with open_app(page, arguments):
            time_a_session(page)
        with open_app(page, arguments), time_until_shown(page, "starting again", "#threshold"):
            pass
