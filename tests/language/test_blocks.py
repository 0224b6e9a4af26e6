"""Named blocks. Each is held to the same network, written out by hand."""

import json
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings

from pcgraph import Builder, Topology, TopologyError, parse
from pcgraph.language.formatting import format_source
from pcgraph.language.lesions import cuts_of
from pcgraph.strategies import topologies
from pcgraph.system.resources import GRAMMARS

UNIT = """\
param depth = 2

block unit(x, width=size(x), act=tanh) {
    neurons mid[2 * width], out[width] (activation=act)
    x -> mid -> out
}

sensory image[6], label[2]
"""
NET = UNIT + "body = unit(image, width=each(5, 3)) * depth\nbody -> label\n"
BY_HAND = """
sensory image[6], label[2]
neurons body.1.mid[10], body.1.out[5], body.2.mid[6], body.2.out[3] (activation=tanh)
image -> body.1.mid -> body.1.out -> body.2.mid -> body.2.out -> label
"""
NESTED = """
block deep(x) {
    layers out[4] * 2
    x -> out
}
block pair(x, y) {
    first = unit(x)
    out = deep(first) * 2
    y -> first.mid
}
body = pair(image, label) * 2
body -> label
"""


def test_copies_form_a_chain_and_survive_every_export():
    topology = parse(NET)
    assert topology == parse(BY_HAND) == parse(topology.to_pct())
    assert Topology.from_networkx(topology.graph) == topology
    assert topology.edge("body.1", "body.last.mid").where == "line 5, in body.2 of line 9"


def test_a_use_is_numbered_only_if_it_is_repeated():
    assert [*parse(UNIT + "a = unit(image)").groups][2:] == ["a.mid", "a.out"]
    assert [*parse(UNIT + "a = unit(image) * 1").groups][2:] == ["a.1.mid", "a.1.out"]


def test_arguments_come_from_the_caller_and_defaults_from_the_block():
    text = (
        UNIT + "param width = [4, 3, 2]\na = unit(image, width=each(width))\nb = unit(a, act=relu)"
    )
    groups = parse(text, params={"width": "[7, 5]"}).groups
    assert [group.size for group in groups.values()][2:] == [14, 7, 10, 5, 10, 5]
    assert (groups["a.2.out"].activation, groups["b.out"].activation) == ("tanh", "relu")


def test_blocks_nest_and_keep_their_other_inputs():
    topology = parse(UNIT + NESTED)
    assert topology.group("body").name == "body.2.out.2.out.2"
    assert topology.edge("body.1", "body.2.first.mid").source == "body.1.out.2.out.2"
    assert sum(edge.source == "label" for edge in topology.edges) == 2
    assert parse(topology.to_pct()) == topology


def test_names_work_in_tune_prune_and_lesions():
    changes = "tune body.1 -> body.2.mid (lr_scale=0)\nprune body[0] -> label"
    topology = parse(parse(NET).to_pct() + changes)
    assert topology == parse(NET + changes)
    assert topology.edge("body.1.out", "body.2.mid").lr_scale == 0
    assert topology.connection_count(topology.edge("body.2.out", "label")) == 2 * 2
    cut = {cut[0].ends for cut in cuts_of(topology, "body.1")}
    assert cut == {"body.1.mid -> body.1.out", "body.1.out -> body.2.mid"}


def test_an_error_line_in_a_block_is_about_its_groups_and_the_narrower_line_wins():
    lines = "error forward (precision=2)\nerror forward of out (precision=3)\n}"
    text = (
        NET.replace("}", lines) + "error forward (precision=9)\nerror forward of body (precision=4)"
    )
    errors = parse(text, params={"error.forward.precision": 8}).errors
    assert [error.precision for error in errors.values()] == [8, 2, 3, 2, 4]


def test_shapes_may_wait_for_the_data():
    text = """
    block mix(x) {
        neurons wide[size(x, 0), 4 * size(x, -1)], out[shape(x)]
        x -> wide -> out (connect=pointwise)
    }
    sensory tokens
    body = mix(tokens) * 2
    """
    topology = parse(text, shapes={"tokens": (8, 3)})
    assert [group.shape for group in topology.groups.values()][-2:] == [(8, 12), (8, 3)]
    assert parse(parse(text).to_pct(), shapes={"tokens": (8, 3)}) == topology


@settings(max_examples=15)
@given(topologies(max_hidden=3))
def test_any_network_can_be_a_block(topology):
    free = {name: replace(group, sensory=False) for name, group in topology.groups.items()}
    body = replace(topology, groups=free).to_pct()
    made = parse(f"block whole() {{\n{body}neurons out[1]\n}}\nnet = whole()")
    renamed = [
        replace(e, source=f"net.{e.source}", target=f"net.{e.target}") for e in topology.edges
    ]
    assert made.edges == tuple(renamed)
    assert parse(made.to_pct()) == made


def test_block_is_still_a_name_for_a_group():
    text = "sensory block[4], shape[2]\nneurons each[2]\nblock[:2] -> shape\nblock -> each"
    built = Builder().sensory("block", 4).sensory("shape", 2).neurons("each", 2)
    assert (
        parse(text) == built.connect(("block", slice(2)), "shape").connect("block", "each").build()
    )


def test_a_mistake_in_a_block_is_shown_once_with_its_use():
    with pytest.raises(TopologyError) as raised:
        parse(NET.replace("x -> mid -> out", "x -> mid -> out\n    residual x -> out"))
    first, *rest = str(raised.value).splitlines()
    assert first.startswith("<text>:6:14: the residual edge image -> body.1.out joins neurons")
    assert rest == [
        "        residual x -> out",
        "                 ^",
        "    in 'body.1', which line 10 makes from the block 'unit'",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a = unti(image)\na -> label", "did you mean 'unit'?"),
        ("a = unit(image, widht=3)", "did you mean 'width'?"),
        ("a = unit(image, width=3, width=4)", "given twice"),
        ("a = unit(image, label)", "takes 1 input group, not 2"),
        ("a = unit(b)\nneurons b[2]", "declared above its use"),
        ("image = unit(label)", "declared twice"),
        ("a = unit(image)\nneurons a[2]", "declared twice"),
        ("a = unit(image) * 0", "the number of copies must be a whole number"),
        ("a = unit(image, width=each(2, 3)) * 3", "2 values for 3 copies"),
        ("a = unit(image, width=2 * each(2, 3))", "each() is a whole argument"),
        ("a = unit(image) * 2\na.mid -> label", "the copies run from a.1 to a.2"),
        ("a = unit(image)\na.mdi -> label", "did you mean 'a.mid'?"),
        ("neurons a[size(image, 1)]", "'image' is [6], so it has no axis 1"),
        ("neurons a.1[2]", "only `layers` makes"),
        ("block unit() {\nneurons out[1]\n}", "defined twice"),
        ("block b(x) {\nneurons h[1]\n}\na = b(image)\na -> label", "needs a group named out"),
        ("block b(out) {\nneurons out[1]\n}", "'out' is declared again"),
        ("block b() {\nsensory out[1]\n}", "`sensory` belongs to the whole file"),
        ("block b() {\nneurons out[1]\ntrain (lr=1)\n}", "`train` belongs to the whole file"),
        (
            "block b(x) {\nout = c(x)\n}\nblock c(x) {\nout = b(x)\n}\na = b(image)",
            "b uses c uses b",
        ),
        ("block b(x) {\nlayers out[1] * 4999\n}\na = b(image) * 9999", "at most 10,000 groups"),
        ("block b(x) {\nneurons out[1]\n", "this '{' is never closed"),
        ("block b(x)\nneurons out[1]\n}", "a block starts with a line such as"),
        ("image -> label {scale=2}", "braces are only for a block"),
        ("width = 3", "`param width = ...`"),
    ],
)
def test_a_mistake_makes_no_second_one(text, cause):
    with pytest.raises(TopologyError, match=re.escape(cause)) as raised:
        parse(UNIT + text)
    assert str(raised.value).count("<text>:") == 1


def test_formatting_indents_a_block():
    messy = (
        NET.replace("    ", "").replace("unit(", "unit ( ").replace(" = ", "=").replace(") {", "){")
    )
    assert format_source(messy) == NET == format_source(NET)


def test_the_editor_marks_block_only_where_it_is_a_keyword():
    rules = json.loads((GRAMMARS / "pct.tmLanguage.json").read_text())["patterns"]
    pattern = next(rule["match"] for rule in rules if rule["name"] == "meta.block.pct")
    assert re.match(pattern, "block unit(x) {").groups() == ("block", "unit")
    assert not re.match(pattern, "block -> unit")
