"""The app in Chromium on a large folder: the time to check it, to learn an answer, and to draw.

app.py FOLDER [FLAG]...    FOLDER holds known/CLASS/ and new/. The flags go to 'openset app'.
"""

import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import sync_playwright
from processes import OPENSET

FRAMES = """async () => {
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
def timed(page, words, result):
    """Time some steps, until the page shows their result and has no more work."""
    began = time.perf_counter()
    yield
    page.wait_for_selector(f"[data-busy=false] {result}", timeout=0)
    print(f"{words}: {time.perf_counter() - began:.1f} s", flush=True)


@contextmanager
def opened(page, state):
    command = [*OPENSET, "app", *sys.argv[1:], "--no-browser", "--state", state]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as app:
        try:
            page.goto(app.stdout.readline().split()[1])
            yield
        finally:
            app.terminate()


def choose(page, button, folder):
    page.click(button)
    page.click(f".folders :text-is('{folder}')")
    page.click(f"#dialog .primary:has-text('{folder}')")


with TemporaryDirectory() as state, sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    with opened(page, state):
        with timed(page, "learning", ".tile"):
            choose(page, "#from-kinds", "known")
        with timed(page, "checking", "#threshold"):
            choose(page, "#check", "new")
        page.click(".tile")
        page.keyboard.press("n")
        page.keyboard.type("something new")
        with timed(page, "an answer", "[data-list=answered]"):
            page.keyboard.press("Enter")
        for words, step in STEPS.items():
            times = np.quantile(page.evaluate(FRAMES.replace("STEP", step)), [0.5, 0.95])
            print("{}: {:.0f} ms a frame, and {:.0f} for one in 20".format(words, *times))
    with opened(page, state), timed(page, "starting again", "#threshold"):
        pass
