import numpy as np
import pandas as pd
import pytest

import pcgraph
from tests.app.samples import BIDIRECTIONAL, stripes, trained

JUNK = (np.inf, 200.0, np.nan)
TOP = np.arange(6)[:, None].repeat(6, axis=1) < 3


@pytest.fixture(scope="module")
def net():
    return trained()


@pytest.mark.parametrize(
    "complete",
    [
        lambda net, x: net.complete(x, known=TOP),
        lambda net, x: net.complete({"image": x}, known=TOP, batch=3),
        lambda net, x: net.complete(x, keep=0.5, part="top"),
    ],
)
def test_what_a_hidden_pixel_holds_changes_nothing(net, complete):
    images = stripes(4)[0] / 255
    for junk in JUNK:
        assert complete(net, np.where(TOP, images, junk)).equal(complete(net, images))


def test_what_a_hidden_column_holds_changes_nothing():
    table = pd.DataFrame({"kind": list("abcabc"), "size": range(6), "cost": range(0, 60, 10)})
    net = pcgraph.Network(pcgraph.parse(BIDIRECTIONAL, shapes={"image": (5,), "label": (2,)}))
    pcgraph.Trainer(net, epochs=1).fit(table, np.arange(6) % 2)
    known = np.array([True, False, True])
    for junk in JUNK:
        filled = net.complete(table.assign(size=junk), known=known)
        assert filled.tolist() == net.complete(table, known=known).tolist()
        np.testing.assert_allclose(filled[:, 2].astype(float), table["cost"], atol=1e-4)
