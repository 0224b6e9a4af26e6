"""What valid text means, and that printing and formatting keep it."""

import json
import pickle
import re

import numpy as np
import pytest
from hypothesis import given, settings

from pcgraph.errors import TopologyError
from pcgraph.language import format_source, load, parse
from pcgraph.strategies import topologies
from pcgraph.system.resources import GRAMMARS
from pcgraph.topology import Builder
from pcgraph.topology.options import KEYWORDS

TEXT = """# Nearly all of the language.
param width = 2 ** 3

sensory image (range=[-1, 1]), label (field=["a b", 'say "so"'])
layers h[width] * 2 (activation=ReLU, prior=learned)
neurons half[size(image) // 2]  # waits for the data

bidirectional image -> h -> label (scale=1 / sqrt(size(image)))
residual h
image[0:1] -> half (init=0.5)
prune h.1[::2] -> h.last
error backward (precision=1e-4)
error backward of h.1 (precision=auto)

train (
    rule=iPC, cue=[image, h],  # two groups
)
mode mine (clamp=image, read=[h.last], precision.backward=1)
"""
SHAPES = {"image": (2, 4), "label": 2}


def test_text_and_builder_agree():
    built = (
        Builder()
        .sensory("image", (2, 4), range=(-1, 1))
        .sensory("label", 2, field=["a b", 'say "so"'])
        .layers("h", 8, 2, prior="learned")
        .neurons("half", 4)
        .bidirectional("image", "h", "label", scale=1 / np.sqrt(8))
        .residual("h")
        .connect(("image", 0), "half", init=0.5)
        .prune(("h.1", np.s_[0:8:2]), "h.2")
        .error("backward", of="image", precision=1e-4)
        .error("backward", of="h.2", precision=1e-4)
        .train(rule="cpc", cue=["image", "h.1", "h.2"])
        .mode("mine", clamp=["image"], read="h.2", precision={"backward": 1})
        .build()
    )
    assert parse(TEXT, shapes=SHAPES) == built == pickle.loads(pickle.dumps(built))


def test_a_topology_without_shapes_prints_what_it_waits_for():
    waiting = parse(TEXT)
    assert waiting.groups["half"].shape is None
    assert parse(str(waiting)) == waiting
    assert parse(str(waiting), shapes=SHAPES) == parse(TEXT, shapes=SHAPES)


@pytest.mark.parametrize(
    ("text", "value"),
    [("1 + 2 * 3", 7), ("-2 ** 2", -4), ("2 ** -1", 0.5), ("7 // 2 - (1 - 3)", 5), ("1_000", 1e3)],
)
def test_arithmetic(text, value):
    assert parse(f"neurons a[1], b[1]\na -> b (scale={text})").edges[0].scale == value


def test_overrides():
    params = {"width": "2 * 3", "train.rule": "IL", "mode.classify.steps": 2500}
    topology = parse(TEXT, params=params | {"error.backward.precision": 0.5})
    assert topology.group("h.last").shape == (6,)
    assert (topology.train["rule"], topology.modes["classify"]) == ("il", {"steps": 2500})
    assert topology.errors["image", "backward"].precision == 0.5


def test_an_option_that_its_setting_leaves_unused_is_noted():
    notes = parse("sensory a\ntrain (steps=3)", params={"train.rule": "zil"}).notes
    assert notes == ("'steps' has no effect with rule=zil",)


@settings(max_examples=200)
@given(topologies())
def test_print_then_parse_is_the_identity(topology):
    text = str(topology)
    assert parse(text) == topology
    assert format_source(text) == text


def test_a_file_as_windows_saves_it(tmp_path):
    path = tmp_path / "net.pct"
    path.write_text(TEXT.replace(" -> ", "\t->\u00a0"), encoding="utf-8-sig", newline="\r\n")
    assert load(path) == parse(TEXT)


@pytest.mark.parametrize("name", ["图像", "चित्र", "größe", "trainer", "size", "of"])
def test_names(name):
    topology = parse(f"sensory {name}[2], y[2]\n{name} -> y\ntrain (cue={name})")
    assert topology.input == name
    assert parse(str(topology)) == topology


def test_formatting_changes_spacing_alone():
    messy = "\n\n  param n=-1+3 #one\nneurons a[ n ],b[2*n]( bias = false )   # two\n\n\na[ : 1]->b"
    tidy = (
        "param n = -1 + 3                     #one\n"
        "neurons a[n], b[2 * n] (bias=false)  # two\n\na[:1] -> b\n"
    )
    assert format_source(messy) == tidy == format_source(tidy)
    assert format_source(TEXT) == TEXT


def test_the_editor_grammar_knows_every_keyword():
    rules = json.loads((GRAMMARS / "pct.tmLanguage.json").read_text())["patterns"]
    pattern = next(rule["match"] for rule in rules if rule["name"] == "keyword.control.pct")
    assert all(re.fullmatch(pattern, keyword) for keyword in KEYWORDS)


@pytest.mark.parametrize("change", ["prune y -> y", "tune y -> y (lr_scale=0.1)"])
def test_a_group_of_one_neuron_has_no_own_edge_to_change(change):
    topology = parse(f"sensory x[2], y\nassembly x, y\n{change}", shapes={"y": (1,)})
    assert topology.mask().toarray().tolist() == [[0, 1, 1], [1, 0, 1], [1, 1, 0]]


def test_a_misspelt_error_is_found_on_a_group_of_one_neuron():
    with pytest.raises(TopologyError, match="no edge y -> y into 'foward'"):
        parse("sensory x[2], y[1]\nassembly x, y\nprune y -> y (error=foward)")
