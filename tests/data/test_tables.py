import csv
import gzip

import numpy as np
import pandas as pd
import pytest

from pcgraph import data
from pcgraph.errors import DataError
from pcgraph.system import tables
from tests.data.helpers import fit

CLEAN = "width,mass,kind\n1.5,1200.25,ash\n2.5,30,elm\n3.5,,ash\n5.5,2400.5,elm\n"
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
NUMBERS = [[1.5, 1200.25], [2.5, 30], [3.5, np.nan], [5.5, 2400.5]]


def each_line(change):
    return "".join(f"{change(line, n)}\n" for n, line in enumerate(CLEAN.splitlines()))


FORMS = {
    "clean": CLEAN,
    "no header": BODY,
    "BOM": "\ufeff" + CLEAN,
    "BOM, no header": "\ufeff" + BODY,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "aligned with spaces": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "decimal commas": GERMAN,
    "decimal commas, no header": GERMAN.split("\n", 1)[1],
    "decimal commas, thousands": GERMAN.replace("1200", "1.200").replace("2400", "2.400"),
    "decimal commas, title": "Bäume, Mai 2024;;\n;;\n" + GERMAN,
    "thousands and currency": CLEAN.replace("1200.25", '"$1,200.25"'),
    "all quoted": each_line(lambda line, _: '"' + line.replace(",", '","') + '"'),
    "title": "Trees\n" + CLEAN,
    "title, no header": "Trees\n" + BODY,
    "title with commas": "Trees, measured; in May\n\n" + CLEAN,
    "padded titles": "Trees,,\nExported,2024-05-01,\n,,\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "empty rows": "\n" + CLEAN.replace("elm\n", "elm\n\n,,\n  \n-,-,-\n"),
    "index column": each_line(lambda line, n: f"{n % 2 if n else ''},{line}"),
    "index column, saved twice": each_line(lambda line, n: f"{n or 'Unnamed: 0'},{line}"),
    "id column": each_line(lambda line, n: f"{n or 'Id'},{line}"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas, no header": BODY.replace("\n", ",,\n"),
    "numbered header": "0,1,2\n" + BODY,
    "Windows-1252": ("Bäume\n" + CLEAN).encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "R's write.table": each_line(lambda line, n: f'"{n}",{line}' if n else line)
    .replace(",,", ",NA,")
    .replace(",", " "),
    "savetxt": "# " + CLEAN,
    "savetxt, spaces": "# Trees, in May\n# " + CLEAN.replace(",,", ",nan,").replace(",", " "),
    "comments": "# made in May\n" + CLEAN + "# the end\n",
    "NA": CLEAN.replace(",,", ",NA,"),
    "SAS's missing value": CLEAN.replace(",,", ",.,"),
    "MATLAB's comment": "% " + CLEAN.replace(",,", ",NaN,").replace(",", " "),
    "Octave's comments": "# rows: 4\n# columns: 3\n" + BODY.replace(",,", ",NA,").replace(",", " "),
    "a quote in a comment": '# "as of May\n' + CLEAN,
    "tabs on some lines, spaces on others": each_line(
        lambda line, n: line.replace(",,", ",?,").replace(",", " \t"[n % 2])
    ),
    "a tab too many": CLEAN.replace(",,", ",?,").replace(",30", ",,30").replace(",", "\t"),
    "spaces, then a tab": BODY.replace(",,", ",0,")
    .replace(",", "  ")
    .replace("  a", "\ta")
    .replace("  e", "\te")
    .replace(" 0\t", " NA\t"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(read, form):
    items = read(FORMS[form])
    np.testing.assert_equal(np.stack([items.fields[name] for name in items.inputs], 1), NUMBERS)
    assert items.labels.tolist() == ["ash", "elm", "ash", "elm"]


@pytest.mark.parametrize("form", [form for form in FORMS if form != "numbered header"])
def test_a_model_answers_alike_for_every_form(read, form):
    for trained, asked in ((CLEAN, FORMS[form]), (FORMS[form], CLEAN)):
        values, known = fit(read(trained)).encode(read(asked))
        assert np.allclose(values["x"], [[0, 0.4937], [0.25, 0], [0.5, 0], [1, 1]], atol=1e-4)
        assert np.argwhere(~known["x"]).tolist() == [[2, 1]]
        assert values["y"].argmax(axis=1).tolist() == [0, 1, 0, 1]


ARFF = """% trees
@RELATION trees
@attribute 'width' numeric
@attribute mass real
@attribute kind {ash,'elm'}
@data
"""
WRITERS = {
    "t.xlsx": lambda frame, path: frame.to_excel(path, startrow=2, startcol=1),
    "t.parquet": lambda frame, path: frame.set_axis([7, 2, 5, 1]).to_parquet(path),
    "t.csv.gz": lambda frame, path: frame.to_csv(path),
    "t.test": lambda _, path: path.write_text(CLEAN),
    "t.arff": lambda _, path: path.write_text(
        ARFF + BODY.replace(",,", ",?,").replace("elm", "'elm'")
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_clean_table(tmp_path, name):
    frame = pd.DataFrame(NUMBERS, columns=["width", "mass"]).assign(kind=["ash", "elm"] * 2)
    WRITERS[name](frame, tmp_path / name)
    items = data.read(tmp_path / name)
    assert (items.inputs, items.labels.tolist()) == (("width", "mass"), ["ash", "elm"] * 2)
    np.testing.assert_equal(np.c_[items.fields["width"], items.fields["mass"]], NUMBERS)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.csv.gz", "t.arff"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(DataError, match=f"cannot read .*{name}: ."):
        data.read(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("word", ["é", "Målby", "½ µ€"])
def test_a_short_file_keeps_its_letters(read, encoding, word):
    assert read(f"a,label\n1,{word}\n".encode(encoding)).labels.tolist() == [word]


def test_a_cell_may_begin_like_a_comment(read):
    assert read("#,colour,label\n1,#0f0,p\n2,#00f,q").inputs == ("colour",)
    assert len(read("colour,label\n#0f0,p\n# 2,q\nred,q")) == 3


@pytest.mark.parametrize("row_name", ["{}", "tree{}"])
def test_row_names_above_words_alone(read, row_name):
    rows = (f'"{row_name.format(n)}" "{n} \\"a\\"" "kind{n}"\n' for n in (7, 2, 5))
    items = read('"note" "Na"\n' + "".join(rows))
    assert items.fields["note"].tolist() == ['7 "a"', '2 "a"', '5 "a"']


def test_spaces_in_every_cell_of_a_tabbed_file_stay(read):
    assert read("New York\t1 200\nSan Jose\t3 400\n").fields["column2"].tolist() == [1200, 3400]


def test_a_wide_table_keeps_every_cell(read):
    frame = pd.DataFrame(np.random.default_rng(0).random((3, 60)).round(4)).add_prefix("gene")
    items = read("Genes\n\n" + frame.to_csv(index=False))
    assert np.array_equal(np.stack([items.fields[name] for name in frame], 1), frame)
    with pytest.raises(DataError, match="row 5: expected 60 cells, found 2"):
        read(frame.to_csv(index=False) + "1,2")


def test_classes_that_savetxt_wrote_are_plain_numbers(tmp_path):
    np.savetxt(tmp_path / "t.txt", [[0.5, 0], [0.7, 1]], header="a y")
    assert fit(data.read(tmp_path / "t.txt")).classes == [0, 1]


def test_a_long_table_keeps_every_row(read):
    items = read("a,b,label\n" + "1.5,,p\n2.5,3,q\n" * 150_000)
    assert (items.fields["a"].sum(), np.nansum(items.fields["b"])) == (600_000, 450_000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("2.5", "2.S"), r"t.csv, row 3, column 'width': .* found '2.S'"),
        ("Trees\n\n" + CLEAN.replace("30", "inf"), r"row 5, column 'mass': .* found 'inf'"),
        (BODY.replace("1.5", "x"), r"row 1, column 'column1': .* found 'x'"),
        (CLEAN.replace("30", "3_0"), r"row 3, column 'mass': .* found '3_0'"),
        ("x,p\n1,p\n2,q", r"row 1, column 'column1': .* found 'x'"),
        ("a,label\n" + "0.5,p\n1.5,q\n<0.1,p\n" * 3, r"row 4, column 'a': .* found '<0.1'"),
        (CLEAN[:-9], "row 5: expected 3 cells, found 2"),
        (CLEAN.replace("30", "30,5"), "row 3: expected 3 cells, found 4"),
        (CLEAN.replace("elm", '"elm', 1), "row 3: .* quote not closed"),
        (
            'a,label\n"1,200",p\n"3,400",q\n',
            "row 2, column 'a': it holds '1,200', in which the mark may be",
        ),
        (CLEAN.replace("mass", "width"), "2 columns called 'width'"),
        (b"PK\3\4\0\0", "it is not text"),
        (HEADER, "a header but no items"),
        ("\n", "no items"),
    ],
)
def test_mistakes_are_placed(read, text, message):
    with pytest.raises(DataError, match=message):
        fit(read(text))


def test_a_bad_cell_far_down_is_placed(read):
    with pytest.raises(DataError, match="row 70002, column 'a'"):
        fit(read("a,label\n" + "1.5,p\n" * 70_000 + "oops,p\n"))


def test_limits(read, monkeypatch, tmp_path):
    monkeypatch.setattr(tables, "MAX_COLUMNS", 2)
    with pytest.raises(DataError, match="3 columns; the limit is 2"):
        read(CLEAN)
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(DataError, match="a table's limit is 10"):
        read(CLEAN)
    monkeypatch.setattr(tables, "MAX_BYTES", 1000)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 1000))
    with pytest.raises(DataError, match="a table's limit is 1,000"):
        data.read(tmp_path / "t.csv.gz")


@pytest.mark.parametrize(
    ("text", "label", "chosen"),
    [
        ("Label,a\n1,0.5\n2,0.7", None, "Label"),
        ("a,b,c\n1,2,3\n4,5,6", "B", "b"),
        ("1,2,3\n4,5,6", "first", "column1"),
        ("1,2,3\n4,5,6", "2", "column2"),
        ("0.5,0.1,0\n0.6,0.2,1\n0.7,0.3,1", None, "column3"),
    ],
)
def test_the_label_column(read, text, label, chosen):
    assert read(text, label=label).label == chosen


@pytest.mark.parametrize(
    "text",
    ["a,b,c\n1,2,3\n4,5,6", "sex,rings\nM,7\nF,9", "x,y,z\n1,2,3\n4,5,6", "1,2,3\n4,5,6"],
)
def test_a_label_that_is_not_evident_is_asked_for(read, text):
    with pytest.raises(DataError, match="which column is the label; name it with --label"):
        fit(read(text))
    assert fit(read(text), x={}).label is None


def test_a_header_of_wavelengths(read):
    items = read("400,402.5,405,407.5,variety\n0.3,0.1,0.2,0.5,p\n0.2,0.4,0.1,0.3,q")
    assert (len(items), items.inputs[1], items.label) == (2, "402.5", "variety")


def test_a_misspelt_label(read):
    with pytest.raises(DataError, match="did you mean 'kind'"):
        read(CLEAN, label="kidn")


@pytest.mark.parametrize(
    "classes",
    [
        ["-1", "10", "200"],
        ["0.5", "1.5", "2.25"],
        ["1.0", "2.0", "3.0"],
        ["007", "08", "1.50"],
        ["NA", "None", "EU"],
        ["TRUE", "false", 'O\'Neil, "Jr"'],
        ["2", "10", "K"],
        ["12345678901234567890", "12345678901234567891", "3"],
    ],
)
def test_classes_come_back_as_written(tmp_path, classes):
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("a", "label"), *enumerate(classes * 4)])
    items = data.read(tmp_path / "t.csv")
    encoding = data.Encoding.from_json(fit(items).to_json())
    answers = encoding.decode("y", encoding.encode(items)[0]["y"])
    data.write_predictions(tmp_path / "out.csv", items, answers)
    with (tmp_path / "out.csv").open(newline="") as file:
        assert [row["predicted"] for row in csv.DictReader(file)] == classes * 4


def test_words_among_the_inputs_take_a_neuron_each(read):
    encoding = fit(read("size,colour,label\n0,red,p\n4,blue,q\n2,red,q"))
    values, known = encoding.encode(read("colour,size\nblue,1\n,2\ngreen,4"))
    assert values["x"].tolist() == [[0.25, 1, 0], [0.5, 0, 0], [1, 0, 0]]
    assert known["x"].tolist() == [[True] * 3, [True, False, False], [True, False, False]]


@pytest.mark.parametrize(
    "text",
    ["note,Mass,width\nnew,30,5.5", "5.5,30", "width,mass,kind\n5.5,30,", "width;mass\n5,5;30"],
)
def test_new_items_are_matched_by_name(read, text):
    encoding = fit(read(CLEAN))
    values, _ = encoding.encode(items := read(text))
    assert {name: each.tolist() for name, each in values.items()} == {"x": [[1, 0]]}
    assert not encoding.has_labels(items)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("width,weight\n1,2", "lacks 'mass', which group 'x' was trained on"),
        ("1,2,3,4", "4 columns and the training data had 3"),
        ("width,mass\n1,heavy", "takes numbers, but 'mass' holds 'heavy'"),
    ],
)
def test_new_items_that_do_not_match(read, text, message):
    with pytest.raises(DataError, match=message):
        fit(read(CLEAN)).encode(read(text))


def test_predictions_keep_ids_places_and_text(read, tmp_path):
    items = read("id,a\n007,1\n008,2\n009,3").take([2, 0])
    answers = {"predicted": np.array(["=1+1", "-3"]), "@score": np.array([[1, 2], [-3, 4]])}
    data.write_predictions(tmp_path / "out.csv", items, answers)
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "item,id,predicted,'@score.1,'@score.2",
        "3,009,'=1+1,1,2",
        "1,007,-3,-3,4",
    ]


def test_test_items_need_no_label(tmp_path):
    (tmp_path / "train.csv").write_text(CLEAN)
    (tmp_path / "test.csv").write_text("mass,width\n30,5.5")
    train, test = data.load(tmp_path / "train.csv", test=tmp_path / "test.csv", label="kind")
    assert (len(train), len(test), test.label) == (4, 1, None)
