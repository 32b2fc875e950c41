"""The HTML reports, in headless Chromium."""

import shutil
from dataclasses import replace
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest

from pksvd_cli.cli.app import run
from pksvd_cli.reports.html import html_report
from pksvd_cli.reports.records import ImageFacts, Pictures, Record, Report, Scores, Status, Treatment

HOSTILE_NAME = "<img src=x onerror=document.title='run'>\"&.png"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("the HTML reports are not tested in a browser, as Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser, tmp_path, monkeypatch):
    """Open `r.html`. The page must ask for no other file, and raise no error."""
    monkeypatch.chdir(tmp_path)
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))

    def open_report():
        page.goto((tmp_path / "r.html").as_uri())
        return page

    yield open_report
    page.close()
    assert (len(requests), errors) == (1, [])


def write_pair(name, shape=(80, 120)):
    iio.imwrite("clean.png", np.full(shape, 120, np.uint8))
    assert run(["add-noise", "clean.png", "-o", name, "--sigma", "25"]) == 0


def noise_on_screen(page):
    """The spread of the grey levels in the left and the right part of the viewer."""
    shot = iio.imread(page.locator(".stage").first.screenshot())[5:-5, :, 0]
    fifths = np.array_split(shot, 5, axis=1)
    return [round(fifths[1].std() / 25), round(fifths[3].std() / 25)]


def test_the_slider_the_zoom_and_the_removed_noise(visit):
    write_pair(HOSTILE_NAME)
    options = ["--sigma", "25", "--preset", "fast", "--reference", "clean.png", "--report", "r.html"]
    assert run(["denoise", HOSTILE_NAME, *options]) == 0
    page = visit()
    assert page.inner_text("h1") == HOSTILE_NAME
    for heading in ("PSNR", "SSIM", "Dictionary", "Noise model", "Time per stage", "--sigma 25"):
        assert heading in page.inner_text("main")

    page.get_by_role("button", name="1:1").click()
    box = page.locator(".stage").bounding_box()
    assert (box["width"], box["height"]) == (120, 80)
    assert noise_on_screen(page) == [1, 0]
    page.get_by_role("slider").press("End")
    assert noise_on_screen(page) == [1, 1]
    page.locator(".stage").click(position={"x": 5, "y": 40})
    assert noise_on_screen(page) == [0, 0]
    page.get_by_role("button", name="Removed noise").click()
    assert noise_on_screen(page) == [1, 1]


def test_a_large_image_is_shown_whole_and_pixel_for_pixel(visit):
    write_pair("wide.png", shape=(40, 2000))
    assert run(["denoise", "wide.png", "--sigma", "0", "--report", "r.html"]) == 0
    viewers = visit().locator(".viewer").all()
    assert [viewer.get_by_role("button", name="1:1").count() for viewer in viewers] == [1, 0]


def test_a_folder_links_its_rows_to_their_details(visit):
    Path("in").mkdir()
    write_pair("in/a.png")
    Path("in/b.png").write_text("broken")
    assert run(["denoise", "in", "--sigma", "25", "--preset", "fast", "--report", "r.html"]) == 1
    page = visit()
    assert "in/b.png" in page.inner_text("#failures")
    assert not page.is_visible(".stage")
    page.get_by_role("link", name="in/a.png").click()
    assert page.is_visible(".stage")


def test_a_thousand_rows_sort_and_filter(visit):
    thumbnail = iio.imwrite("<bytes>", np.eye(8, dtype=np.uint8), extension=".jpg")
    done = Record("", image=ImageFacts(width=8, height=8, planes=1), pictures=Pictures(thumbnail))
    records = [
        replace(done, input=f"{n}.png", scores=Scores(psnr_before=1.0, psnr_after=n * 7 % 999 + 0.0))
        for n in range(998)
    ]
    records += [
        Record(HOSTILE_NAME, Status.FAILED, error="<b>bad"),
        replace(done, input="same", scores=Scores(psnr_before=1.0, psnr_after=np.inf)),
    ]
    Path("r.html").write_text(html_report(Report("denoise", [], {}, records), "1"), encoding="utf-8")
    page = visit()

    def names():
        return page.eval_on_selector_all("tbody tr:not([hidden])", "rows => rows.map(r => r.cells[1].dataset.key)")

    by_psnr = [record.input for record in sorted(records[:998], key=lambda record: record.scores.psnr_after)]
    page.click("text=PSNR after")
    assert names() == [*by_psnr, "same", HOSTILE_NAME]
    page.click("text=PSNR after")
    assert names() == ["same", *reversed(by_psnr), HOSTILE_NAME]
    page.fill("#filter", "failed")
    assert names() == [HOSTILE_NAME]
    assert "<b>bad" in page.inner_text("tbody")


def test_the_benchmark_table_marks_the_best_method(visit):
    records = [
        Record(
            image, treatment=Treatment("paper", method, sigma_setting=sigma), scores=Scores(psnr_after=score + shift)
        )
        for image, shift in (("lena", 0), ("house", 2))
        for sigma, method, score in (
            ("5", "ksvd", 38),
            ("5", "pksvd", 37),
            ("25", "ksvd", 30),
            ("25", "pksvd", 32),
        )
    ]
    Path("r.html").write_text(html_report(Report("bench", [], {}, records), "1"), encoding="utf-8")
    rows = visit().locator(".paper tbody tr")
    assert rows.nth(1).inner_text().split() == ["25", "30.00", "32.00", "32.00", "34.00", "31.00", "33.00"]
    assert rows.nth(0).locator(".best").all_inner_texts() == ["38.00", "40.00", "39.00"]
