"""The HTML reports, as a browser shows them."""

import base64
import re
from dataclasses import replace
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from skimage import data

from pksvd_cli.cli.app import run
from pksvd_cli.reports.html import html_report
from pksvd_cli.reports.records import ImageFacts, Pictures, Record, Report, Scores, Status, Treatment

HOSTILE_NAME = "<img src=x onerror=document.title='run'>\"&.png"
# The point of the picture that is in the middle of the window, as fractions of its width and height.
CENTRE_OF_PANE = """const pane = arguments[0];
return [
    (pane.scrollLeft + pane.clientWidth / 2) / pane.scrollWidth,
    (pane.scrollTop + pane.clientHeight / 2) / pane.scrollHeight,
]"""


def one(within, selector):
    return within.find_element("css selector", selector)


def shown(within, selector):
    return [each for each in within.find_elements("css selector", selector) if each.is_displayed()]


def click(within, words):
    within.find_element("xpath", f'.//*[self::button or self::a][normalize-space()="{words}"]').click()


def denoise(*arguments, status=0):
    assert run(["denoise", *map(str, arguments), "--preset", "fast", "--report", "r.html"]) == status


def noisy(clean, sigma=25, dtype=np.uint8):
    values = np.random.default_rng(0).normal(clean, sigma)
    return values.round().clip(0, np.iinfo(dtype).max).astype(dtype)


def write_pair(name, shape=(80, 120)):
    iio.imwrite("clean.png", np.full(shape, 120, np.uint8))
    iio.imwrite(name, noisy(np.full(shape, 120)))


def on_screen(page):
    return iio.imread(shown(page, ".stage")[0].screenshot_as_png)[..., :3]


def noise_on_screen(page):
    """The spread of the grey levels in the left and the right part of the viewer, below its labels."""
    fifths = np.array_split(on_screen(page)[5:-5, :, 0], 5, axis=1)
    return [round(each[len(each) // 2 :].std() / 25) for each in (fifths[1], fifths[3])]


def after_picture(page):
    data_uri = shown(page, ".after")[0].get_attribute("src")
    _, _, encoded = data_uri.partition(",")
    return iio.imread(base64.b64decode(encoded))


def figures(page):
    return {one(each, ".label").text: each.text for each in shown(page, ".figure")}


def test_the_slider_the_zoom_and_the_removed_noise(visit):
    write_pair(HOSTILE_NAME)
    denoise(HOSTILE_NAME, "--sigma", "25", "--reference", "clean.png")
    page = visit()
    assert one(page, "h1").text == HOSTILE_NAME
    for heading in ("PSNR", "SSIM", "Dictionary", "Noise model", "Time per stage", "--sigma 25"):
        assert heading in one(page, "main").text

    click(page, "1:1")
    assert one(page, ".stage").size == {"width": 120, "height": 80}
    assert noise_on_screen(page) == [1, 0]
    before, after = shown(page, ".side")
    assert (before.text, after.text) == ("Before", "After")
    assert before.rect["x"] < one(page, ".divider").rect["x"] < after.rect["x"]
    assert re.fullmatch(r"All after\s+All before", one(page, ".split").text)
    one(page, ".split input").send_keys(Keys.END)
    assert noise_on_screen(page) == [1, 1]
    ActionChains(page).move_to_element_with_offset(one(page, ".stage"), -55, 0).click().perform()
    assert noise_on_screen(page) == [0, 0]
    click(page, "Removed")
    assert noise_on_screen(page) == [1, 1]


@pytest.mark.parametrize("pointer", ["mouse", "touch"])
def test_dragging_pans_and_zooming_keeps_the_place(visit, pointer):
    write_pair("a.png", shape=(600, 900))
    denoise("a.png", "--sigma", "0")
    page = visit(width=600)
    pane = one(page, ".window")

    def place():
        return np.array(page.execute_script(CENTRE_OF_PANE, pane))

    click(page, "2:1")
    assert place() == pytest.approx(0.5, abs=0.002)
    drag = ActionBuilder(page, mouse=PointerInput(pointer, pointer), duration=30)
    drag.pointer_action.move_to(pane, 200, 0).pointer_down().move_by(-90, -30).move_by(-90, -30).pointer_up()
    drag.perform()
    assert place() == pytest.approx([0.6, 0.55], abs=0.005)
    for zoom in ("4:1", "Fit", "2:1"):
        click(page, zoom)
    assert place() == pytest.approx([0.6, 0.55], abs=0.005)


def test_a_copy_of_the_input_is_not_its_reference(visit):
    for folder in ("in", "both"):
        Path(folder).mkdir()
        write_pair(f"{folder}/a_real.png")
    Path("clean.png").rename("both/a_mean.png")
    denoise("in", "--reference", "both", "--sigma", "25")
    page = visit()
    assert "both/a_mean.png" in one(page, "main").text
    assert "from 20." in figures(page)["PSNR"]


def test_a_stack_shows_each_channel_its_planes_and_a_side_view(visit):
    stack = np.zeros((6, 2, 64, 96), np.uint16)
    stack[:, 1] = noisy(np.full((6, 64, 96), 500), dtype=np.uint16)
    stack[0, 1, :, :48] += 1000
    metadata = {"axes": "ZCYX", "Channel": {"Name": ["DAPI", "<GFP>"]}}
    tifffile.imwrite("a.ome.tif", stack, metadata=metadata)
    denoise("a.ome.tif")
    page = visit()
    click(page, "<GFP>")
    front, side = shown(page, ".viewer")
    assert one(front, "output").text == "Z 4 of 6"
    assert after_picture(front).max() < 60
    one(front, ".planes input").send_keys(Keys.HOME)
    assert one(front, "output").text == "Z 1 of 6"
    assert after_picture(front)[:, :40].min() > 200
    assert "depth down, through 6 planes" in side.text
    assert after_picture(side).shape == (6, 96)
    click(page, "DAPI")
    assert after_picture(page).max() == 0


def dim_colour_with_a_hot_pixel():
    pixels = noisy(data.astronaut()[::4, ::4] * 3.0 + 100, 10, np.uint16)
    pixels[5, 5] = 65535
    return pixels


def dim_grey():
    return noisy(data.camera()[::4, ::4] / 10 + 4, 1)


@pytest.mark.parametrize("make", [dim_colour_with_a_hot_pixel, dim_grey])
def test_dim_pictures_are_stretched_and_the_range_is_stated(visit, make):
    pixels = make()
    tifffile.imwrite("a.tif", pixels)
    denoise("a.tif")
    page = visit()
    assert on_screen(page).std() > 50
    white = float(re.search(r"white is ([\d.]+\d)", one(page, ".viewer figcaption").text)[1])
    assert white == pytest.approx(np.quantile(pixels, 0.999), rel=0.15)


def test_sparse_spots_do_not_turn_into_static(visit):
    clean = np.full((200, 200), 100.0)
    clean[100:103, 150:153] = 900
    tifffile.imwrite("a.tif", noisy(clean, 10, np.uint16))
    denoise("a.tif")
    page = visit()
    assert on_screen(page)[60:, :100].std() < 15
    assert after_picture(page)[101, 151] == 255


def test_a_large_crop_is_called_a_crop_and_offers_a_crop_of_the_file(visit):
    write_pair("wide.png", shape=(40, 2500))
    denoise("wide.png", "--sigma", "0", "--crop", "300,10,2000,30")
    middle, whole = shown(visit(), ".viewer")
    assert "--crop 788,10,1024,30" in middle.text
    assert np.array_equal(after_picture(middle), iio.imread("wide.png")[10:, 788:1812])
    assert "The crop 300,10,2000,30, scaled down" in whole.text
    assert ["1:1" in each.text for each in (middle, whole)] == [True, False]


def test_the_after_picture_is_the_jpeg_that_was_written(visit):
    iio.imwrite("a.jpg", noisy(data.camera()[100:228, 200:328]), quality=60)
    denoise("a.jpg", "--sigma", "20", "-o", "b.jpg")
    assert np.array_equal(after_picture(visit()), iio.imread("b.jpg"))


def test_the_noise_is_drawn_and_a_given_gain_is_not_called_measured(visit):
    photons = np.random.default_rng(0).poisson(data.camera()[::4, ::4] + 5.0)
    tifffile.imwrite("a.tif", (4 * photons).astype(np.uint16))
    denoise("a.tif", "--gain", "4")
    page = visit()
    assert "measured" not in figures(page)["Noise"]
    assert [each.text for each in shown(page, ".charts h3")] == ["Variance against brightness", "Map", "Spectrum"]
    assert "the gain: 4 pixel values for a photon" in one(page, ".charts").text
    heights = [float(point.split(",")[1]) for point in one(page, "polyline").get_dom_attribute("points").split()]
    assert heights == sorted(heights, reverse=True)
    assert heights[0] - heights[-1] > 60


def test_a_default_run_gives_a_right_estimated_psnr_or_none(visit):
    clean = data.astronaut()[200:456, 100:356, 1] * 0.7 + 40
    iio.imwrite("white.png", noisy(clean, 6))
    denoise("white.png", "-o", "out.png")
    estimate = float(re.search(r"([\d.]+) ?dB", figures(visit())["Estimated PSNR"])[1])
    mse = np.mean((iio.imread("out.png") - clean) ** 2)
    assert estimate == pytest.approx(10 * np.log10(255**2 / mse), abs=0.5)
    iio.imwrite("smeared.png", noisy(clean[::2, ::2], 20).repeat(2, 0).repeat(2, 1))
    denoise("smeared.png", "--overwrite")
    assert "estimated psnr" not in one(visit(), "main").text.lower()


def test_a_folder_links_its_rows_to_their_details(visit):
    Path("in").mkdir()
    write_pair("in/a.png")
    Path("in/b.png").write_text("broken")
    denoise("in", "--sigma", "25", status=1)
    page = visit()
    assert "in/b.png" in one(page, "#failures").text
    assert not shown(page, ".stage")
    click(page, "in/a.png")
    assert shown(page, ".stage")


def test_fifteen_images_all_open_from_a_small_page(visit):
    Path("in").mkdir()
    for number in range(15):
        iio.imwrite(f"in/{number}.png", noisy(data.astronaut()))
    denoise("in", "--sigma", "0")
    assert len(shown(visit(), "#images a")) == 15
    assert Path("r.html").stat().st_size < 5e6


def test_rows_that_do_not_open_say_why(visit):
    Path("in").mkdir()
    for number in range(50):
        write_pair(f"in/a_long_name_for_a_picture_{number}.png", (16, 16))
    denoise("in", "--sigma", "0")
    page = visit(width=700)
    assert "run the command on that file alone" in one(page, "#why-not-all").text
    assert len(shown(page, "#images a")) + one(page, "#images").text.count("Thumbnail only") == 50
    assert one(page, "#images a").size["height"] < 50, "a name takes two lines at most"
    assert page.execute_script("return document.documentElement.scrollWidth") <= 700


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
        return page.execute_script(
            "return [...document.querySelectorAll('tbody tr:not([hidden])')].map(r => r.cells[1].dataset.key)"
        )

    by_psnr = [record.input for record in sorted(records[:998], key=lambda record: record.scores.psnr_after)]
    click(page, "PSNR after")
    assert names() == [*by_psnr, "same", HOSTILE_NAME]
    click(page, "PSNR after")
    assert names() == ["same", *reversed(by_psnr), HOSTILE_NAME]
    one(page, "#filter").send_keys("failed")
    assert names() == [HOSTILE_NAME]
    assert "<b>bad" in one(page, "tbody").text


def test_the_benchmark_opens_with_the_winner_and_fits_a_phone(visit):
    psnrs = {("5", "ksvd"): 38, ("5", "pksvd"): 37, ("25", "ksvd"): 30, ("25", "pksvd"): 32}
    records = []
    for image, offset in (("lena", 0), ("house", 2)):
        for (sigma, method), psnr in psnrs.items():
            treatment = Treatment("paper", method, sigma_setting=sigma)
            records.append(Record(image, treatment=treatment, scores=Scores(psnr_after=psnr + offset)))
    Path("r.html").write_text(html_report(Report("bench", [], {}, records), "1"), encoding="utf-8")
    page = visit(width=375)
    assert re.match(r"pksvd paper\s+35.50 ?dB\s+the winner", one(page, "main").text)
    psnr_cell = one(page, "#means tbody td:nth-of-type(2)").rect
    assert psnr_cell["x"] + psnr_cell["width"] < 375
    rows = shown(visit(), ".paper tbody tr")
    assert rows[1].text.split() == ["25", "30.00", "32.00", "32.00", "34.00", "31.00", "33.00"]
    assert [each.text for each in shown(rows[0], ".best")] == ["38.00", "40.00", "39.00"]
