"""Open a page in headless Chromium with no network, and record what it did."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

HOSTILE_NAME = "</script><b>x"

_UNFOLD = "() => document.querySelectorAll('.section').forEach((part) => { part.open = true; })"
_UNDRAWN = """() => {
    const inked = (canvas) => canvas.width > 0 && canvas.height > 0 && canvas.getContext("2d")
        .getImageData(0, 0, canvas.width, canvas.height).data.some((byte) => byte > 0);
    const blank = (view) => {
        const canvases = [...view.querySelectorAll("canvas")];
        return !canvases.length || !canvases.every(inked);
    };
    return [
        ...[...document.querySelectorAll(".circuitsvis")].filter(blank).map((view) => view.id),
        ...[...document.images].filter((image) => !image.naturalWidth).map((image) => image.alt),
    ];
}"""


@dataclass
class Visit:
    page: Any
    """Playwright's page."""
    errors: list = field(default_factory=list)
    requests: list = field(default_factory=list)

    @property
    def frame(self):
        """The page, or what its last frame holds."""
        return self.page.frames[-1]

    @property
    def text(self):
        return self.frame.inner_text("body")

    def count(self, selector):
        return self.frame.locator(selector).count()

    def assert_sound(self):
        """Every view and figure is drawn, the console has no error, and nothing was requested."""
        from playwright.sync_api import TimeoutError as Timeout

        try:
            self.frame.wait_for_function(f"({_UNDRAWN})().length === 0", polling=250)
        except Timeout:
            pytest.fail(f"Not drawn: {self.frame.evaluate(_UNDRAWN)}; errors: {self.errors}")
        assert self.errors == []
        assert self.requests == []


@contextmanager
def visit(path, *, timeout=90, width=1200, unfolded=True):
    """Yields a :class:`Visit` of a local file. Skips the test where Chromium is missing."""
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("Chromium is not installed")
    address = Path(path).resolve().as_uri()
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        try:
            context = browser.new_context(offline=True, viewport={"width": width, "height": 900})
            context.set_default_timeout(1000 * timeout)
            seen = Visit(context.new_page())

            def note_request(request):
                if request.url != address and not request.url.startswith("data:"):
                    seen.requests.append(request.url)

            seen.page.on("request", note_request)
            seen.page.on("pageerror", lambda error: seen.errors.append(str(error)))
            seen.page.on("console", lambda m: m.type == "error" and seen.errors.append(m.text))
            seen.page.goto(address)
            if unfolded:
                seen.page.evaluate(_UNFOLD)
            yield seen
        finally:
            browser.close()
