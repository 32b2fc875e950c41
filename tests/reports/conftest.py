"""The HTML reports are opened in headless Chromium and Firefox, whichever are there with their drivers."""

import shutil

import pytest
from selenium import webdriver

LINKS = """return ["src", "href"].flatMap(
    name => [...document.querySelectorAll(`[${name}]`)].map(each => each.getAttribute(name)))"""


def start_chromium(driver):
    options = webdriver.ChromeOptions()
    options.enable_bidi = True
    for argument in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--disable-background-networking"):
        options.add_argument(argument)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def start_firefox(driver):
    options = webdriver.FirefoxOptions()
    options.enable_bidi = True
    options.add_argument("-headless")
    return webdriver.Firefox(options, webdriver.FirefoxService(driver))


BROWSERS = {"chromium": ("chromedriver", start_chromium), "firefox": ("geckodriver", start_firefox)}


@pytest.fixture(scope="session", params=BROWSERS)
def browser(request):
    driver_name, start = BROWSERS[request.param]
    driver = shutil.which(driver_name)
    if driver is None:  # Selenium would download one.
        pytest.skip(f"{driver_name} is not on PATH")
    with start(driver) as started:
        yield started


@pytest.fixture
def visit(browser, tmp_path, monkeypatch):
    """Open `r.html`. The page must ask for no other file, and raise no error."""
    monkeypatch.chdir(tmp_path)
    errors = []
    handler = browser.script.add_javascript_error_handler(errors.append)

    def open_report(width=1200):
        viewport = {"width": width, "height": 900}
        browser.browsing_context.set_viewport(context=browser.current_window_handle, viewport=viewport)
        browser.get((tmp_path / "r.html").as_uri())
        links = browser.execute_script(LINKS)
        assert all(link.startswith(("data:", "#")) for link in links)
        assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
        return browser

    yield open_report
    browser.script.remove_javascript_error_handler(handler)
    assert errors == []
