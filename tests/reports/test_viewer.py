"""The case page's viewer, driven in Chromium."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk

import reliomics
from reliomics.reports.case import viewer
from reliomics.reports.case.content import build_series_report
from reliomics.reports.page import render_page
from tests.support.dicom_builders import make_seg, make_series, make_tumour, write_datasets

IMAGE, MASK = make_tumour(radius_mm=9)
COUNT_PIXELS = """(canvas, [red, green, blue]) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((value, i) => i % 4 == 0 && value == red && data[i + 1] == green && data[i + 2] == blue).length;
}"""
YELLOW = [0xFF, 0xD2, 0x3F]


@pytest.fixture(scope="module")
def assessment(tmp_path_factory):
    slices = make_series(IMAGE)
    for index, dataset in enumerate(slices):
        dataset.InstanceNumber = 200 - index
    directory = write_datasets(tmp_path_factory.mktemp("case"), *slices, make_seg(slices, {"GTV": MASK}))
    return reliomics.assess(directory, outlines=12)[0]


@pytest.fixture(scope="module")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api")
    if not (executable := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def page(browser, assessment, tmp_path):
    (tmp_path / "report.html").write_text(render_page("case.html", blocks=build_series_report([assessment])), "utf-8")
    page, errors = browser.new_page(viewport={"width": 1280, "height": 720}, offline=True), []
    page.on("pageerror", errors.append)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.goto((tmp_path / "report.html").as_uri())
    page.locator(".viewer").wait_for()
    yield page
    page.close()
    assert errors == []


def read_image_number(page):
    return int(page.locator(".plane output").first.text_content().split(",")[0].removeprefix("Image "))


def test_wheel_keys_and_slider_scroll_through_the_numbered_slices(page):
    areas = sitk.GetArrayFromImage(MASK).sum(axis=(1, 2))
    start_number, canvas = 200 - areas.argmax(), page.locator("canvas").first
    assert read_image_number(page) == start_number
    canvas.dispatch_event("wheel", {"deltaY": 100})
    assert read_image_number(page) == start_number + 1
    for _ in range(3):
        canvas.press("ArrowUp")
    assert read_image_number(page) == start_number - 2
    canvas.press("Home")
    assert read_image_number(page) == start_number
    for index, area in enumerate(areas):
        page.locator(".plane input").first.fill(str(index))
        assert read_image_number(page) == 200 - index
        assert (canvas.evaluate(COUNT_PIXELS, YELLOW) > 0) == (area > 0)


def test_clicking_the_top_of_the_coronal_plane_moves_superiorly_and_reads_the_voxel(page):
    page.locator("canvas").nth(1).click(position={"x": 60, "y": 20})
    z, y, x = (int(slider.input_value()) for slider in page.locator(".plane input").all())
    assert z > IMAGE.GetDepth() * 0.75
    assert x < IMAGE.GetWidth() * 0.25
    assert f"{IMAGE[x, y, z]:g} HU, in 0% of outlines" in page.locator("[name=readout]").text_content()


def test_each_control_changes_every_plane(page):
    def read_planes():
        return [canvas.evaluate("canvas => canvas.toDataURL()") for canvas in page.locator("canvas").all()]

    assert page.locator("select").input_value() == "Lung"
    for change_control in (
        page.locator("[name=given]").uncheck,
        page.locator("[name=sampled]").uncheck,
        page.locator("[name=probability]").check,
        lambda: page.locator("select").select_option("Soft tissue"),
    ):
        previous_planes = read_planes()
        change_control()
        assert all(map(str.__ne__, read_planes(), previous_planes))
    assert page.locator("canvas").first.evaluate(COUNT_PIXELS, YELLOW) == 0


def test_the_result_is_on_the_first_screen(page):
    tiles = page.locator(".tiles").first.bounding_box()
    assert tiles["y"] + tiles["height"] < 720
    assert "Risk score" in page.locator(".tiles").first.text_content()


def test_the_volume_is_the_image_and_is_subsampled_to_its_budget(assessment, monkeypatch):
    volume = viewer.ViewerVolume.from_assessment(assessment)
    assert np.array_equal(volume.voxels, sitk.GetArrayFromImage(IMAGE))
    assert np.array_equal(volume.given_mask, sitk.GetArrayFromImage(MASK))
    monkeypatch.setattr(viewer, "MIN_LESION_VOXELS", 4000)
    subsampled = viewer.ViewerVolume.from_assessment(assessment, lesion_count=1000)
    assert subsampled.is_subsampled
    assert 1000 < subsampled.voxels.size <= 4000
    volume_mm3 = subsampled.given_mask.sum() * np.prod(subsampled.spacing_mm)
    assert volume_mm3 == pytest.approx(assessment.volume_mm3, rel=0.15)
