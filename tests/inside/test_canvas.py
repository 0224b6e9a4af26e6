"""What every picture owes to a paper."""

import csv
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from pcgraph import UsageError
from pcgraph.search import charts
from tests.inside.samples import IMAGES, ODD, SAMPLES, WITHOUT_FREE_TEXT, sweep


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("name", SAMPLES)
def test_each_picture_has_labels_numbers_and_its_text_as_typed(name, tmp_path):
    picture = SAMPLES[name]()
    picture.set_layout_engine("none")  # which takes most of the time
    texts = [*ElementTree.parse(picture.save(tmp_path / "a.svg")).getroot().itertext()]
    assert name in WITHOUT_FREE_TEXT or any(ODD in text for text in texts)
    assert len([*tmp_path.glob("a.numbers.*")]) == 1
    bars = [axes for axes in picture.axes if axes.get_label() == "<colorbar>"]
    plots = [axes for axes in picture.axes if axes.axison and axes not in bars]
    assert bool(bars) == any(axes.images for axes in plots)
    assert all(bar.get_ylabel() for bar in bars)
    assert plots[-1].get_xlabel()
    assert plots[0].get_ylabel() or plots[0].images


def test_the_suffix_is_the_format_and_no_other_file_is_replaced(tmp_path):
    picture = SAMPLES["confusion"]()
    (tmp_path / "a.csv").write_text("my data")
    assert Image.open(picture.save(tmp_path / "a.PNG")).format == "PNG"
    pdf = picture.save(tmp_path / "a.pdf").read_bytes()
    assert pdf.startswith(b"%PDF")
    assert b"/Type3" not in pdf
    assert (tmp_path / "a.csv").read_text() == "my data"
    assert rows_of(tmp_path / "a.numbers.csv") == [
        ["true class", f"predicted {ODD}", "predicted b"],
        [f"'{ODD}", "0", "2"],
        ["b", "2", "1"],
    ]
    with pytest.raises(UsageError, match=r"\.svg or a \.pdf file, not '\.csv'"):
        picture.save(tmp_path / "a.csv")


def test_numbers_that_are_no_table_go_into_an_npz(tmp_path):
    SAMPLES["gallery"]().save(tmp_path / "a.png")
    with np.load(tmp_path / "a.numbers.npz") as numbers:
        np.testing.assert_array_equal(numbers["items"], IMAGES)
        assert numbers["names"].tolist() == [ODD, "1", "2"]


def test_a_sweeps_figures_show_the_spread_over_seeds():
    curve = SAMPLES["sweep curve"]()
    (seeds,) = (line for line in curve.axes[0].lines if line.get_label() == "one seed")
    np.testing.assert_allclose(seeds.get_ydata(), [0, 0.01, 0.02, 0.1, 0.11, 0.12])
    np.testing.assert_allclose(curve.numbers["m.mse"][:6].astype(float), seeds.get_ydata())
    assert curve.numbers["seed"].tolist() == [0, 1, 2] * 3
    for picture in (curve, SAMPLES["front"]()):
        bars = picture.axes[0].collections[0].get_segments()
        np.testing.assert_allclose(
            [bar[:, 1] for bar in bars[:2]], [[0, 0.02], [0.1, 0.12]], atol=1e-12
        )
    assert SAMPLES["sweep map"]().axes[0].texts[1].get_text() == "0.11\n±0.01"
    crowded = charts.sweep_scores(sweep({"k": [1, 2], "j": list(range(15))}))
    np.testing.assert_allclose(crowded.axes[1].images[0].get_array().compressed(), [0.01] * 29)
