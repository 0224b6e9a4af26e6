import numpy as np
import pytest
import torch

import pcgraph
from tests.app.samples import FEED_FORWARD, WORDS, stripes, trained
from tests.habits.ways import CHAIN, assert_same
from tests.methods.oracle import EXACT, Oracle, data, network


def test_a_call_is_the_forward_pass_of_a_chain():
    net = network(CHAIN)
    x = data(net, names="x")
    found = torch.nn.Sequential(net)(x["x"].view(-1, 2, 3).requires_grad_())
    oracle = Oracle(net)
    for name in "aby":
        x[name] = oracle.mu(x, name).detach()
    torch.testing.assert_close(found, x["y"], **EXACT)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_classes_get_scores_on_the_inputs_device(device):
    net, images = trained(lambda labels: WORDS[labels], text=FEED_FORWARD), stripes(9)[0]
    scores = net(images)
    assert scores.shape == (9, 3)
    assert list(WORDS[scores.argmax(1)]) == list(net.classify(images))
    there = net.to(device)(torch.from_numpy(images).to(device))
    torch.testing.assert_close(there, scores.to(device))


def test_numbers_come_in_their_units_and_the_networks_type():
    x = np.random.default_rng(0).random((40, 2))
    net = network("sensory x[2], y[1]\nx -> y", torch.float32)
    pcgraph.Trainer(net, epochs=1).fit(x, 1000 + 50 * x[:, 0])
    assert_same(net(x), net.predict(x).float())
    assert net(x).min() > 500


def test_a_network_without_a_label_says_so():
    with pytest.raises(pcgraph.UsageError, match="label"):
        network("sensory x[4]\nx -> x")(torch.ones(2, 4))
