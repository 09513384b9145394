"""Opens reports in headless Chromium.

SCREENSHOTS names a folder in which to keep a picture of each.
"""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

PICTURES = {
    "write-after-read": [".lanes .read", ".lanes .band", ".lanes .missing"],
    "split-generation": [".lanes .band", ".lanes .missing"],
    "post-get-drift": [".values .plot", ".lanes .arrow"],
    "wait-never-fires": [".wait-for .arrow", ".lanes .marked"],
}

LABELS_OUTSIDE_THEIR_PICTURE = """() => [
    ...document.querySelectorAll('figure text')
].filter(text => {
    const [own, all] = [text, text.closest('svg')].map(it => it.getBoundingClientRect());
    return own.left < all.left || own.right > all.right
        || own.top < all.top || own.bottom > all.bottom;
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def browser():
    path = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    )
    assert path, "install Chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def show(browser):
    """Opens a file, and fails on any message or any request for something else."""
    page = browser.new_page(viewport={"width": 1200, "height": 600}, offline=True)
    messages, requests = [], []
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", lambda error: messages.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))

    def open_file(path):
        page.goto(path.as_uri())
        backgrounds = set()
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            if folder := os.environ.get("SCREENSHOTS"):
                page.screenshot(path=Path(folder) / f"{path.stem}-{scheme}.png", full_page=True)
        assert len(backgrounds) == 2
        assert page.evaluate(LABELS_OUTSIDE_THEIR_PICTURE) == []
        assert (messages, requests) == ([], [path.as_uri()])
        return page

    yield open_file
    page.close()


@pytest.mark.parametrize("kind", PICTURES)
def test_each_main_kind_has_its_pictures(write, show, kind):
    page = show(
        write(f"traces/{kind}/example.trace.txt", "--format", "html", name=f"{kind}.html", status=1)
    )
    assert kind in page.locator(".finding").first.inner_text()
    for selector in PICTURES[kind]:
        assert page.locator(selector).count() > 0, selector


def test_a_kernel_has_histograms_and_fits_a_phone(write, show):
    page = show(write("amd/pingpong.amdgcn", "--format", "html", name="kernel.html", status=1))
    assert page.locator(".histogram").first.is_visible()
    page.set_viewport_size({"width": 390, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_markup_in_a_name_stays_text(write, show, tmp_path):
    name = "</text></svg><img src=x.png><script>console.log(1)</script>"
    trace = tmp_path / "names.trace.txt"
    trace.write_text(
        f'agent a name="{name}"\nsemaphore s name="{name}"\nsite w "{name}"\na wait s stuck at=w\n'
    )
    page = show(write(trace, "--format", "html", name="names.html", status=1))
    assert name in page.locator("h3").inner_text()
    assert page.locator("img, script").count() == 0
