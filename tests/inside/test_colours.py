"""The colours as readers without one kind of cone see them (Machado, Oliveira, Fernandes, 2009)."""

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.colors import to_rgba_array
from scipy.spatial.distance import cdist, pdist

from pcgraph.system.canvas import COLOURS, INK, SCALES

VISION = {
    "normal": np.eye(3),
    "protanopia": [
        [0.152286, 1.052583, -0.204868],
        [0.114503, 0.786281, 0.099216],
        [-0.003882, -0.048116, 1.051998],
    ],
    "deuteranopia": [
        [0.367322, 0.860646, -0.227968],
        [0.280085, 0.672501, 0.047413],
        [-0.011820, 0.042940, 0.968881],
    ],
    "tritanopia": [
        [1.255528, -0.076749, -0.178779],
        [-0.078411, 0.930809, 0.147602],
        [0.004733, 0.691367, 0.303900],
    ],
}
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
APART = 20  # in CIELAB, where about 2 is just noticeable


def seen(colours, vision):
    rgb = to_rgba_array(colours)[:, :3]
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    xyz = (linear @ np.transpose(VISION[vision])).clip(0, 1) @ TO_XYZ.T / TO_XYZ.sum(axis=1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116).T
    return np.c_[116 * y - 16, 500 * (x - y), 200 * (y - z)]


def test_the_simulation_catches_matplotlibs_own_colours():
    own = colormaps["tab10"].colors
    assert pdist(seen(own, "normal")).min() > APART > 2 * pdist(seen(own, "deuteranopia")).min()


@pytest.mark.parametrize("vision", VISION)
def test_the_colours_stay_apart(vision):
    assert pdist(seen([*COLOURS, INK, "white"], vision)).min() > APART


@pytest.mark.parametrize("vision", VISION)
@pytest.mark.parametrize("name", SCALES)
def test_a_scale_can_be_read_by_lightness_and_its_gaps_stand_out(name, vision):
    shades = seen(SCALES[name](np.linspace(0, 1, 21)), vision)
    for side in (shades[:11], shades[10:]) if name == "signed" else (shades,):
        assert abs(np.sign(np.diff(side[:, 0])).sum()) == len(side) - 1
    assert cdist(shades[:8], shades[-8:]).min() > APART
    assert cdist(shades, seen([SCALES[name].get_bad()], vision)).min() > APART
