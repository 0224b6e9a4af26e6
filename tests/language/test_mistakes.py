"""Each mistake gets its place and its cause."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcgraph.errors import TopologyError
from pcgraph.language import format_source, parse
from pcgraph.topology import Builder, limits

HEAD = "param width = 4\nsensory image[4], label[2]\nlayers h[width] * 2\nimage -> h -> label\n"
MISTAKES = [
    ("imag -> label", 1, "did you mean 'image'?"),
    ("h.3 -> label", 1, "runs from h.1 to h.2"),
    ("nuerons k[3]", 1, "did you mean 'neurons'?"),
    ("neurons k[widht]", 11, "did you mean 'width'?"),
    ("neurons k", 9, "needs a size"),
    ("neurons k[2.5]", 9, "a whole number"),
    ("neurons image[2]", 9, "declared twice"),
    ("neurons train[2]", 9, "reserved word"),
    ("neurons k[2] (activation=rleu)", 26, "did you mean 'relu'?"),
    ("neurons k[2] (range=[0, 2])", 15, "only a `sensory` group"),
    ("neurons k[2\nk -> label", 10, "'[' is never closed"),
    ("neurons k[9**9**9]", 12, "too large"),
    ("neurons k[1 / 0]", 13, "divides by zero"),
    ("neurons k[log(2)]", 11, "unknown function 'log'"),
    ("neurons k[" + "(" * 60, 60, "nest at most 50"),
    ("layers k[2] * 99999", 8, "at most 10,000 groups"),
    ("layers k[2] * 600\nassembly k", 10, "at most 250,000 edges"),
    ("image -> h.1", 1, "declared twice"),
    ("image[0:2] -> h.1", 1, "overlaps"),
    ("image[0:9] -> label", 1, "out of range"),
    ("image[2:2] -> label", 1, "holds no neuron"),
    ("image -> label (desnity=0.5)", 17, "did you mean 'density'?"),
    ("image -> label (density=2)", 25, "above 0 and at most 1"),
    ("image -> label (lr=1)", 17, "an option of `train`"),
    ("image -> label (radius=1)", 17, "needs connect=local"),
    ("image -> label (keep_sensory=false)", 17, "belongs on an `assembly`"),
    ("image ->", 9, "expected a name, but found the end of the line"),
    ("image → label", 7, "type -> instead"),
    ("image -> label (mask=\u201cm.npy\u201d)", 22, 'type " instead'),
    ("residual image -> label", 10, "not 4 and 2"),
    ("residual h (density=0.5)", 13, "has no weights"),
    ("prune label -> image", 7, "there is no edge label -> image"),
    ("tune image[0:2] -> h.1 (lr_scale=0)", 6, "only density can differ"),
    ("error backward (precision=1)", 7, "unknown error 'backward'"),
    ("error forward of image (precision=1)", 7, "no edge enters 'image'"),
    ("train (lr=1, lr=2)", 14, "given twice"),
    ("train (lr=0,1)", 13, "a decimal is written with a point"),
    ("mode clasify (steps=1)", 6, "did you mean 'classify'?"),
    ("mode classify (precision.foward=1)", 16, "did you mean 'forward'?"),
]


def message(text, **keywords):
    with pytest.raises(TopologyError) as caught:
        parse(text, **keywords)
    return str(caught.value)


@pytest.mark.parametrize(("line", "column", "cause"), MISTAKES)
def test_place_and_cause(line, column, cause):
    first, _, carets = message(HEAD + line).splitlines()
    assert re.match(rf"<text>:[56]:{column}: .*{re.escape(cause)}", first)
    assert carets.index("^") == 3 + column


def test_one_pass_reports_each_mistake_once():
    text = HEAD + "neurons k[nope]\nbidirectional k -> lable\nerror backward (precision=0)"
    assert re.findall(r"<text>:(\d)", message(text)) == ["5", "6", "7"]


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"params": {"widht": 1}}, "--set widht: unknown param 'widht'; did you mean 'width'?"),
        ({"params": {"lr": 1}}, "did you mean 'train.lr'?"),
        ({"params": {"train.lr": "fast"}}, "--set train.lr: lr must be a number"),
        ({"shapes": {"imag": 3}}, "did you mean 'image'?"),
    ],
)
def test_bad_overrides(keywords, cause):
    assert cause in message(HEAD, **keywords)


def test_the_builder_has_the_same_checks():
    with pytest.raises(TopologyError, match=r"(?s)'relu'\?.*did you mean 'image'"):
        Builder().sensory("image", 2, activation="rleu").connect("imag", "image").build()


def test_a_file_past_the_limit_is_refused():
    assert "at most 64 MB" in message("#" * (limits.FILE_BYTES + 1))


PIECES = re.findall(
    r"\s+|[\w.]+|<?->|.", "\n".join(line for line, *_ in MISTAKES if len(line) < 50)
)
EDITS = st.tuples(
    st.integers(0, 40), st.integers(0, 2), st.sampled_from(PIECES) | st.text(max_size=2)
)


@settings(max_examples=600)
@given(
    st.sampled_from([line for line, *_ in MISTAKES if "600" not in line]),
    st.lists(EDITS, max_size=3),
)
def test_any_text_gives_a_topology_or_a_plain_message(line, edits):
    pieces = re.findall(r"\s+|[\w.]+|<?->|.", line)
    for place, removed, piece in edits:
        start = place % (len(pieces) + 1)
        pieces[start : start + removed] = [piece]
    text = HEAD + "".join(pieces)
    try:
        topology, said = parse(text), ""
    except TopologyError as error:
        topology, said = None, str(error)
    assert not re.search(r"NAME|NUMBER|[LR](PAR|SQB)|_NEWLINE|\$END|Token", said)
    if topology:
        assert parse(str(topology)) == topology == parse(format_source(text))
