"""Browsers for the pages' tests. Chromium at desktop width in light mode runs by default, and the rest with --full."""

import functools
import itertools
import shutil

import pytest

EXECUTABLES = {"chromium": ("chromium", "chromium-browser", "google-chrome"), "firefox": ("firefox-esr", "firefox")}
VIEWPORTS = {"desktop": {"width": 1280, "height": 900}, "phone": {"width": 380, "height": 700}}
DISPLAYS = [
    pytest.param(display, id="-".join(display), marks=[pytest.mark.full] if index else [])
    for index, display in enumerate(itertools.product(EXECUTABLES, VIEWPORTS, ("light", "dark")))
]


@pytest.fixture(scope="module")
def download_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture
def download_text(download_directory):
    """Click a button and return the file that it saves. Playwright gets no download events from Firefox."""

    def download_text(button):
        button.click()
        for _ in range(600):
            paths = list(download_directory.iterdir())
            if len(paths) == 1 and paths[0].suffix not in (".crdownload", ".part") and paths[0].stat().st_size:
                content = paths[0].read_bytes()
                paths[0].unlink()
                return content.decode("utf-8-sig")
            button.page.wait_for_timeout(50)
        pytest.fail(f"Expected one download, found {paths}")

    return download_text


@pytest.fixture(scope="module")
def launch_browser(download_directory):
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    with playwright.sync_playwright() as driver:

        @functools.cache
        def launch_browser(name, colour_scheme):
            executable = next(filter(None, map(shutil.which, EXECUTABLES[name])), None)
            if executable is None:
                return f"there is no {name} on the PATH"
            options = {"executable_path": executable, "downloads_path": download_directory}
            if name == "chromium":
                arguments = ["--disable-background-networking", "--disable-quic"]
                return driver.chromium.launch(args=arguments, **options)
            preferences = {"layout.css.prefers-color-scheme.content-override": int(colour_scheme == "light")}
            browser = driver.firefox.launch(channel="moz-firefox", firefox_user_prefs=preferences, **options)
            try:
                browser.new_page().close()
            except playwright.Error as error:
                if "unknown command" not in error.message:
                    raise
                return "this Playwright sends a WebDriver BiDi command that this Firefox lacks; use playwright 1.62"
            return browser

        yield launch_browser


@pytest.fixture(params=DISPLAYS)
def open_page(launch_browser, request):
    """Open a file. By the end of the test, the page must have logged nothing and requested nothing."""
    name, viewport, colour_scheme = request.param
    browser = launch_browser(name, colour_scheme if name == "firefox" else None)
    if isinstance(browser, str):
        pytest.skip(browser)
    page, errors = browser.new_page(viewport=VIEWPORTS[viewport], color_scheme=colour_scheme), []

    def record_request(request):
        if not request.is_navigation_request() and not request.url.startswith(("data:", "blob:")):
            errors.append(request.url)

    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", record_request)

    def open_page(path, fragment=""):
        page.goto(path.as_uri() + fragment)
        assert page.evaluate("matchMedia('(prefers-color-scheme: dark)').matches") == (colour_scheme == "dark")
        return page

    yield open_page
    page.close()
    assert not errors
