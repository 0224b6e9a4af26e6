"""Whatever a PyTorch user does to a network gives the right numbers, or an error that says why."""

import copy
import pickle
from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch import nn
from torch.nn.utils import prune

import pcgraph
from pcgraph import UsageError
from tests.engine.by_autograd import random_values

# A masked matrix, a sparse one, one without its diagonal, a tied one and a sliced residual one.
TEXT = """
    sensory x[6], y[3]
    neurons h[12], k[12] (activation=tanh)
    x -> h (density=0.6)
    h -> k (density=0.2)
    h -> h
    k -> y
    y -> k (tied=true)
    error forward of y (precision=learned)
    residual x -> k[:6]
"""
BATCH = {name: x.float() for name, x in random_values(pcgraph.parse(TEXT), 4, names="xy").items()}


def network(text=TEXT, **options):
    return pcgraph.Network(pcgraph.parse(text), **options)


def edge(net, source, target):
    return net.edges[net.topology.edges.index(net.topology.edge(source, target))]


def answer(net):
    """With the step size that the engine derives from the weights."""
    return net.infer(BATCH, solver="gd", steps=4).values


def trained(net, trainer=None):
    (trainer or pcgraph.Trainer(net, optimizer="sgd", momentum=0.5)).step(BATCH)
    return net.tensors()


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def assert_as_its_saved_copy(net):
    found = answer(net)
    twin = pcgraph.Network(net.topology, dtype=net.dtype, backend=net.backend, stored=net.tensors())
    assert_same(found, answer(twin))
    assert_same(trained(net), trained(twin))


def strided(values):
    return torch.stack([values, values], -1)[..., 0]


def in_inference_mode(values):
    with torch.inference_mode():
        return values.clone()


def assign(form):
    return lambda owner, name, values: setattr(getattr(owner, name), "data", form(values))


def replace(form):
    return lambda owner, name, values: setattr(owner, name, nn.Parameter(form(values)))


EDITS = {
    "in place": torch.no_grad()(lambda owner, name, values: getattr(owner, name).copy_(values)),
    "through data": lambda owner, name, values: getattr(owner, name).data.copy_(values),
    "new data": assign(torch.clone),
    "strided data": assign(strided),
    "column-major data": assign(lambda values: values.t().contiguous().t()),
    "inference data": assign(in_inference_mode),
    "new parameter": replace(torch.clone),
    "strided parameter": replace(strided),
    "inference parameter": torch.inference_mode()(replace(torch.clone)),
}


@pytest.mark.parametrize("edit", EDITS)
def test_edited_parameters_count_but_pruned_and_residual_weights_do_not(edit):
    net, generator = network(), torch.Generator().manual_seed(0)
    for _ in range(2):  # the second time, plans and step sizes are cached
        values = {
            n: torch.randn(p.shape, generator=generator) / 2 for n, p in net.named_parameters()
        }
        for path, new in values.items():
            owner, _, name = path.rpartition(".")
            EDITS[edit](net.get_submodule(owner), name, new.clone())
        number = net.topology.edges.index(net.topology.edge("x", "h"))
        mask = torch.from_numpy(net.topology.pattern(net.topology.edges[number]).dense())
        assert_same(net.get_weight("x", "h"), values[f"edges.{number}.weight"] * mask)
        assert_as_its_saved_copy(net)


def test_a_square_weight_transposed_in_place_is_noticed():
    net = network(TEXT + "tune h -> h (init=0.3)")
    answer(net)
    before, weight = net.get_weight("h", "h"), edge(net, "h", "h").weight
    weight.data = weight.data.T
    assert_as_its_saved_copy(net)
    assert net.get_weight("h", "h").dist(before.T) < 0.1 * before.dist(before.T)


def test_parameters_may_be_views_of_one_vector():
    net = network()
    nn.utils.vector_to_parameters(nn.utils.parameters_to_vector(net.parameters()), net.parameters())
    net.set_bias("h", torch.zeros(12))
    assert_same(trained(net), trained(network()))


def test_training_does_not_clear_the_pruned_weights_again(monkeypatch):
    monkeypatch.setenv("PCGRAPH_KERNELS", "torch")  # these kernels' writes count as edits
    net = network()
    trainer = pcgraph.Trainer(net)
    trainer.step(BATCH)
    monkeypatch.setattr(type(edge(net, "x", "h")), "zero_pruned", lambda *_: pytest.fail("it did"))
    trainer.step(BATCH)
    answer(net)


def set_data(tensor, values):
    tensor.data = values


MISUSES = {
    r"'biases\.0' is torch\.float64": lambda n: set_data(n.biases[0], n.biases[0].double()),
    r"'log_precisions\.0' must be .* \[3\]": lambda n: set_data(n.log_precisions[0], torch.ones(1)),
    r"shape \[12, 6\], not \[6, 12\]": lambda n: set_data(w := edge(n, "x", "h").weight, w.T),
    r"must be .* not \[2\]": lambda n: set_data(edge(n, "h", "k").weight, torch.ones(2)),
    r"is torch\.float16": lambda n: n.edges.half(),
    "on meta, but its network": lambda n: n.edges.to("meta"),
    "on the device 'meta'": lambda n: n.to("meta"),
    "share their memory": lambda n: set_data(
        n.biases[1], edge(n, "h", "h").weight[1, : len(n.biases[1])]
    ),
    "cannot be replaced": lambda n: n.edges.add_module("0", nn.Linear(6, 12)),
    "was removed from": lambda n: prune.l1_unstructured(edge(n, "h", "h"), "weight", 0.5),
    "must be a dense tensor": lambda n: n.biases.register_parameter(
        "0", nn.Parameter(n.biases[0].to_sparse())
    ),
}


@pytest.mark.parametrize("message", MISUSES)
def test_parameters_that_no_plan_can_use_are_refused(message):
    net = network()
    trainer = pcgraph.Trainer(net)
    trainer.step(BATCH)
    answer(net)
    MISUSES[message](net)
    for use in (lambda: answer(net), lambda: trainer.step(BATCH), net.tensors):
        with pytest.raises(UsageError, match=message):
            use()


def test_a_tied_edge_follows_its_lender():
    net = network()
    edge(net, "k", "y").weight = weight = nn.Parameter(torch.ones(3, 12))
    assert edge(net, "y", "k").weight is weight
    with pytest.raises(UsageError, match="is tied; set the weight of k -> y"):
        edge(net, "y", "k").weight = nn.Parameter(torch.ones(3, 12))


@pytest.mark.parametrize("convert", [nn.Module.half, nn.Module.bfloat16])
def test_half_precision_is_refused_and_changes_nothing(convert):
    net = network()
    with pytest.raises(UsageError, match=r"cannot be torch\.b?float16.*products='bfloat16'"):
        convert(nn.Sequential(net))
    assert_same(answer(net), answer(network()))


@pytest.mark.parametrize("products", ["float32", "bfloat16"])
def test_double_and_float_keep_training_and_save(products, tmp_path):
    net = network(products=products)
    trainer = pcgraph.Trainer(net)
    trainer.step(BATCH)
    for dtype in (torch.float64, torch.float32):
        trained(net.to(dtype), trainer)
        net.save(tmp_path / "model")
        saved = pcgraph.Network.load(tmp_path / "model")
        assert saved.dtype == dtype
        assert_same(saved.tensors(), net.tensors())
    assert_as_its_saved_copy(net.double())


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("backend", ["dense", "sparse"])
def test_a_state_dict_brings_its_connections(backend, assign):
    text = TEXT + "k -> h (tied=true, density=0.2)"
    net, other = (network(text, backend=backend, seed=seed) for seed in (0, 1))
    assert len(net.tensors()["mask/h -> k:forward"]) != len(other.tensors()["mask/h -> k:forward"])
    answer(net)
    net.load_state_dict(copy.deepcopy(other.state_dict()), assign=assign)
    assert_same(net.tensors(), other.tensors())
    assert_same(trained(net), trained(other))


def test_an_optimizer_from_before_a_change_of_connections():
    def load_under_a_trainer(backend):
        net = network(backend=backend)
        trainer = pcgraph.Trainer(net)
        trainer.step(BATCH)
        net.edges.load_state_dict(network(backend=backend, seed=1).edges.state_dict())
        trainer.step(BATCH)
        return net

    net = load_under_a_trainer("dense")
    assert_same(edge(net, "x", "h").weight.data, net.get_weight("x", "h"))
    with pytest.raises(UsageError, match="make a new Trainer"):
        load_under_a_trainer("sparse")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda ends: ends + 6, "do not fit"),
        (lambda ends: -ends, "do not fit"),
        (lambda ends: ends.flip(1), "do not fit"),
        (lambda ends: ends.float(), "do not fit"),
        (lambda ends: ends[0], "do not fit"),
        (lambda ends: ends[:, 1:], "shape of another edge"),
        (lambda ends: None, "without their connections"),
    ],
)
def test_bad_connections_in_a_state_dict_are_refused(change, message):
    net = network()
    sparse, before = edge(net, "h", "k"), net.tensors()
    state = sparse.state_dict()
    with pytest.raises(UsageError, match=message):
        sparse.load_state_dict(state | {"connections": change(state["connections"])})
    assert_same(net.tensors(), before)


def test_a_state_dict_cannot_overrule_the_connections_that_the_text_fixes():
    first, second = (network(f"sensory x[6], y[3]\nx[{part}] -> y") for part in (":3", "3:"))
    with pytest.raises(UsageError, match="other connections than this topology"):
        first.load_state_dict(second.state_dict())


@pytest.mark.parametrize("backend", ["dense", "sparse"])
def test_set_weight_counts_the_weights_that_have_no_connection(backend, caplog):
    net = network(backend=backend)
    net.set_weight("h", "h", 1 - torch.eye(12))
    assert not caplog.text
    net.set_weight("h", "h", torch.full((12, 12), 2.0))
    assert "ignored 12 nonzero weights of h -> h" in caplog.text
    assert_same(net.get_weight("h", "h"), 2 - 2 * torch.eye(12))


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


MODES = {
    "inference": torch.inference_mode,
    "no_grad": torch.no_grad,
    "autocast": lambda: torch.autocast("cpu"),
    "meta": lambda: torch.device("meta"),
    "float64": lambda: default_dtype(torch.float64),
    "float16": lambda: default_dtype(torch.float16),
}


@pytest.mark.parametrize("kernels", ["auto", "torch"])
@pytest.mark.parametrize("mode", MODES)
def test_the_callers_torch_modes_change_nothing(mode, kernels, monkeypatch, tmp_path):
    monkeypatch.setenv("PCGRAPH_KERNELS", kernels)
    x, labels, known = BATCH["x"].numpy(), [0, 1, 2, 0], {"x": BATCH["x"].numpy() > 0}

    def session(mode):
        with mode():
            answer(original := network())
            net = copy.deepcopy(original).double().float()
            trainer, first = pcgraph.Trainer(net), net.infer(BATCH, known=known, steps=3).values
            [epoch] = trainer.fit(x, labels, epochs=1, trace=True)
            trainer.load_state(trainer.state())
            net.save(tmp_path / "model")
            loaded = pcgraph.Network.load(tmp_path / "model")
            loaded.load_state_dict(net.state_dict())
            inside = [first, epoch.energy, answer(net), answer(loaded), net.classify(x)]
        net.set_weight("k", "y", net.get_weight("k", "y") * 2)
        return [*inside, answer(net), trained(net, trainer), trained(loaded)]

    assert_same(session(MODES[mode]), session(nullcontext))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_shares_nothing(duplicate):
    net = network()
    trained(net)
    before, twin = answer(net), duplicate(net)
    assert_same(answer(twin), before)
    for parameter in twin.parameters():
        parameter.data.add_(0.1)
    assert_as_its_saved_copy(twin)
    twin.load_state_dict(network(seed=1).state_dict())
    assert_same(answer(net), before)


@pytest.mark.parametrize("backend", ["dense", "sparse"])
def test_an_edge_that_drew_no_connection(backend, tmp_path):
    text = "sensory x[6], y[3]\nneurons h[4]\nx -> h -> y\n"
    net = network(text + "x <-> y (density=1e-6, tied=true)", backend=backend)
    trained(net)
    net.save(tmp_path / "model")
    loaded = pcgraph.Network.load(tmp_path / "model", backend=backend)
    loaded.restore(net.tensors())
    loaded.load_state_dict(net.state_dict())
    assert not loaded.get_weight("x", "y").any()
    assert_same(trained(loaded), trained(net))
    assert_as_its_saved_copy(loaded)
