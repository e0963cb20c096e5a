import numpy as np
import pandas as pd
from PIL import Image

from reliomics.reports.manuscript.figures import export_figure, format_figure_stem
from reliomics.reports.page import render_svg
from reliomics.reports.plots.style import create_figure


def test_exported_data_are_the_plotted_values(tmp_path):
    figure = create_figure(2, 1.5)
    axes, image_axes = figure.subplots(2)
    axes.plot([1, 2], [0.25, 0.75], label="=model")
    axes.scatter([3], [0.5], label="points")
    axes.axhline(0.1, label="reference")
    axes.bar([4], [0.6], width=1)
    axes.set_xticks([1, 2], ["first", "second"])
    image_axes.imshow([[1, np.nan], [3, 4]])
    export_figure(figure, render_svg(figure), tmp_path, "figure")

    data = pd.read_csv(tmp_path / "figure.csv").set_index("label")
    assert data.loc["'=model", ["x_tick", "y"]].to_numpy().tolist() == [["first", 0.25], ["second", 0.75]]
    assert data.loc["points", ["x", "y"]].tolist() == [3, 0.5]
    assert data.loc["reference", "x"].isna().all() and (data.loc["reference", "y"] == 0.1).all()
    assert data.query("kind == 'Rectangle'")[["x", "y"]].max().tolist() == [4.5, 0.6]
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "figure-matrix-1.csv", index_col="row"), [[1, np.nan], [3, 4]])
    with Image.open(tmp_path / "figure.png") as image:
        assert round(image.info["dpi"][0]) == 300
    assert b"/Type3" not in (tmp_path / "figure.pdf").read_bytes()


def test_stem_is_safe_for_any_description():
    assert format_figure_stem(3, "Calibration plot for ../<b>$x") == "03-calibration-plot-for-b-x"
