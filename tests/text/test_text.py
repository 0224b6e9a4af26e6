"""Texts as data. A score is held to counting, to the network's own answers, and to chance."""

import unicodedata

import numpy as np
import pytest

import pcgraph
from pcgraph import DataError, Network, TopologyError, Trainer, UsageError, parse
from pcgraph.data import read_text
from pcgraph.data.text import as_text
from pcgraph.modes.items import Items
from pcgraph.modes.text import scored_text
from tests.cli.conftest import pcg  # noqa: F401

pytestmark = pytest.mark.usefixtures("without_compiling")

NET = """
    sensory text[6, 4], next{label}
    neurons e[6, 8], h[6, 8] (activation=identity)
    text -> e (connect=embedding, init=0.5)
    residual e -> h
    {edges}
    error forward of next (loss=cross_entropy)
    train (batch=16, epochs=3, lr=0.03, solver=epc, steps=1, step_size=0.002)
"""
READ = "\nh -> next (connect=pointwise)"
CAUSAL = "e -> h (connect=attention, causal=true, norm=layer)" + READ
RANDOM = "".join(np.random.default_rng(0).choice([*"abcd"], 3000))
PATTERN = "aabcd" * 400


@pytest.fixture
def without_compiling(monkeypatch):
    monkeypatch.setenv("PCGRAPH_KERNELS", "torch")


def trained(text, edges=CAUSAL, label="[6, 4]"):
    Trainer(net := Network(parse(NET.format(edges=edges, label=label)))).fit(text)
    return net


def scored(net, train, test, **settings):
    return scored_text(net.query("predict", **settings), Items(as_text(train), as_text(test)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "windows-1252", "decomposed"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_text_reads_the_same_however_it_was_saved(encoding, ending, tmp_path):
    text = "Déjà vu,\n\n\tsaid “she”.\n"
    saved = text.replace("\n", ending)
    if encoding == "decomposed":
        saved, encoding = unicodedata.normalize("NFD", saved), "utf-8"
    (path := tmp_path / "a.txt").write_bytes(saved.encode(encoding))
    assert str(read_text(path)) == text


@pytest.mark.parametrize(
    ("text", "cause"), [("", "empty"), ("abcd", "twice that many"), ("a" * 99, "2 to")]
)
def test_a_text_that_cannot_be_learned_is_refused(text, cause):
    with pytest.raises(DataError, match=cause):
        trained(text)


@pytest.mark.parametrize(
    ("edges", "label"), [(CAUSAL, "[6, 4]"), ("e -> h (connect=attention)\nh -> next", "[4]")]
)
def test_random_letters_are_predicted_no_better_than_by_chance(edges, label):
    net = trained(RANDOM[:600], edges, label)
    assert scored(net, RANDOM[:600], RANDOM[600:]).metrics["perplexity"] > 3.97


@pytest.mark.parametrize(
    ("edges", "cause"),
    [
        ("e -> h (connect=attention)" + READ, "e -> h attends to later positions"),
        ("e -> h" + READ, "e -> h may read later positions"),
        ("e -> h (connect=pointwise, norm=layer)\nh -> next", "h -> next may read later"),
    ],
)
def test_a_network_that_reads_ahead_is_refused(edges, cause):
    with pytest.raises(TopologyError, match=cause):
        trained(RANDOM, edges)


def test_a_relaxation_that_carries_the_future_back_is_refused():
    net = trained(RANDOM[:300], CAUSAL.replace(", norm=layer", ""))
    with pytest.raises(TopologyError, match="a relaxation carries errors back"):
        scored(
            net, RANDOM[:300], RANDOM[300:600], solver="gd", start="zeros", steps=5, step_size=0.3
        )


def test_the_perplexity_is_that_of_the_networks_own_answers():
    net, test = trained(PATTERN), "aabcdaabcdaab"
    rows = np.eye(4)[["abcd".index(letter) for letter in test]]
    answers = net.infer({"text": rows[:-1].reshape(2, 6, 4)}).prediction("next").reshape(12, 4)
    expected = np.exp(-np.log((answers.numpy() * rows[1:]).sum(1)).mean())
    metrics = scored(net, PATTERN, test).metrics
    assert metrics["perplexity"] == pytest.approx(expected, rel=1e-4)
    assert net.perplexity(test) == metrics["perplexity"]
    assert np.allclose(net(test[:11]), answers[:11], rtol=1e-3, atol=1e-5)
    assert net.predict(test[:12]).tolist() == ["abcd"[n] for n in answers.argmax(1)]
    # After an a, either of two letters comes, and 6 of these 12 follow an a.
    assert metrics["baseline"]["perplexity"] == pytest.approx(2**0.5, rel=0.01)
    assert metrics["perplexity"] < 1.3
    assert scored(net, PATTERN, "aabzd").metrics["unseen"] == 1


def test_a_saved_model_continues_a_prompt(tmp_path):
    trained(PATTERN).save(tmp_path / "model")
    net = Network.load(tmp_path / "model")
    assert net.generate("aab", length=12, temperature=0) == PATTERN[:15]
    first, second = net.generate("a", length=40, temperature=5, samples=2)
    assert second != first == net.generate("a", length=40, temperature=5)
    with pytest.raises(DataError, match="lacks: 'z'"):
        net.generate("az")


def test_an_interrupted_run_resumes_to_the_same_score(tmp_path):
    def interrupt(trainer, epoch):
        if epoch.number == 2:
            raise KeyboardInterrupt

    (path := tmp_path / "a.txt").write_text(PATTERN[:300])
    topology = parse(NET.format(edges=CAUSAL, label="[6, 4]"))
    options = {"data": path, "out": tmp_path / "out", "pictures": "svg"}
    with pytest.raises(KeyboardInterrupt):
        pcgraph.run(topology, callbacks=[interrupt], **options)
    resumed = pcgraph.run(topology, resume=True, **options)
    assert resumed.metrics == pcgraph.run(topology, data=path).metrics


def test_a_passage_is_recognised_wherever_it_lies():
    digests = as_text(RANDOM).passage_digests()
    assert len({*digests}) == len(digests)
    assert np.array_equal(as_text(RANDOM[77:]).passage_digests(), digests[77:])


def test_a_run_scores_the_last_tenth_and_writes_what_it_generates(tmp_path):
    (path := tmp_path / "a.txt").write_text(RANDOM)
    options = {"params": {"context": 8, "width": 8, "depth": 1}, "epochs": 1, "prompt": "ab"}
    out = tmp_path / "out"
    run = pcgraph.run("transformer", data=path, mode="all", length=9, out=out, **options)
    assert [*run.metrics] == ["predict", "generate"]
    assert run.metrics["predict"]["items"] == 299
    assert run.metrics["predict"]["perplexity"] > 3.9  # chance is 4
    assert (out / "generate.txt").read_text() == run.net.generate("ab", length=9) + "\n"
    model = out / "model.safetensors"
    assert pcgraph.run(model).metrics["predict"] == run.metrics["predict"]
    # Of the 2,700 trained characters, 21 whole passages are recognised.
    assert pcgraph.run(model, test_data=path).metrics["predict"]["items"] == 3000 - 21 * 128
    with pytest.raises(UsageError, match="its modes are predict and generate"):
        pcgraph.run(model, mode="encode")


def test_a_sweep_prefers_the_lower_perplexity_and_never_reads_the_last_tenth(tmp_path):
    (path := tmp_path / "a.txt").write_text(PATTERN[:1800] + RANDOM[:200])
    topology = parse(NET.format(edges=CAUSAL, label="[6, 4]"))
    found = pcgraph.sweep(topology, {"train.lr": [0, 0.03]}, data=path, workers=1)
    assert found.best.settings == {"train.lr": 0.03}
    assert found.best.trials[0].metrics["predict.perplexity"] < 1.3


def test_the_command_line_prints_the_continued_prompt(pcg, tmp_path):  # noqa: F811
    trained(PATTERN).save(tmp_path / "a.safetensors")
    asked = "--prompt aab --length 7 --set mode.generate.temperature=0.01"
    assert pcg(f"run {tmp_path / 'a.safetensors'} {asked}").out.strip() == PATTERN[:10]
