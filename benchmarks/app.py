"""The app in Chromium on a large folder: the time to learn an answer, and to draw a frame.

app.py FOLDER [FLAG]...    FOLDER holds known/CLASS/ and new/. The flags go to 'openset app'.
"""

import shutil
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import sync_playwright
from processes import OPENSET

FRAMES = """async () => {
    const times = [];
    for (let n = 0, last = performance.now(); n < 200; n++) {
        STEP;
        await new Promise(requestAnimationFrame);
        times.push(-last + (last = performance.now()));
    }
    return times;
}"""
STEPS = {
    "scrolling": "$('grid').scrollTop += 150",
    "dragging the threshold": "$('rate').value = n % 30; $('rate').oninput()",
}


def timed(page, words, script):
    began = time.perf_counter()
    page.evaluate(script)
    page.wait_for_selector("[data-busy=false]", timeout=0)
    print(f"{words}: {time.perf_counter() - began:.1f} s", flush=True)


with TemporaryDirectory() as state, sync_playwright() as playwright:
    command = [*OPENSET, "app", *sys.argv[1:], "--no-browser", "--state", state]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as app:
        try:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(app.stdout.readline().split()[1])
            timed(page, "learning", "act({kind: 'learn', name: 'known'})")
            timed(page, "checking", "act({kind: 'check', name: 'new'}).then(() => goTo('new'))")
            timed(page, "an answer", "answer('something new')")
            for words, step in STEPS.items():
                times = np.quantile(page.evaluate(FRAMES.replace("STEP", step)), [0.5, 0.95])
                print("{}: {:.0f} ms a frame, and {:.0f} for one in 20".format(words, *times))
        finally:
            app.terminate()
