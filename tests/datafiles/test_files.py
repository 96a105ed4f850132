import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats

import mixwell as pm
from mixwell.datafiles import entries_of, formats
from mixwell.datafiles.entries import NamedData

LINE = "model { for (i in 1:length(y)) { y[i] ~ dnorm(b * x[i], 1) }\n b ~ dnorm(0, 1) }"
X, Y = [1, 2, 3000], [1.5, -2.125, 4]
CLEAN = "x,y\n1,1.5\n2,-2.125\n3000,4\n"


@pytest.fixture
def saved(tmp_path):
    def save(contents, name="data.csv"):
        path = tmp_path / name
        if isinstance(contents, dict):
            book = openpyxl.Workbook()
            for title, rows in contents.items():
                sheet = book.create_sheet(title)
                for row in rows:
                    sheet.append(row)
            book.save(path := path.with_suffix(".xlsx"))
        else:
            path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    return save


def assert_is_the_line(data, model=LINE):
    logp, _ = pm.from_bugs(model, data).logp_and_grad({"b": 0.001})
    exact = stats.norm.logpdf(0.001) + stats.norm.logpdf(Y, 0.001 * np.array(X)).sum()
    assert logp == pytest.approx(exact)


@pytest.mark.parametrize(
    "contents",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\r\n"),
        CLEAN.upper(),
        "x,tags,y\n1,a;b,1.5\n2,a;c,-2.125\n3000,b;c,4\n",
        "\ufeffTrial 7, 2024;\n;\n X ; Y \n1;1,5\n;\n2;-2,125\n\n3000;4\n;\n",
        "sep=;\nx;y\n1;1.5\n2;-2.125\n3000;4\n",
        "x;y\n1,0;1,5\n2,0;−2,125\n3.000,0;4\n",
        'x,y\n1,"1,5"\n2,"-2,125"\n3 000,4\n',
        "Title,Trial\nYear,2024\n\n" + CLEAN + "\nSource: the lab\n",
        "# made by hand\n" + CLEAN.replace("\n2", "\n# a remark\n  \n2"),
        '"","x","y","note"\n"1",1,1.5,"a, b\nc"\n"2",2,-2.125,7\n"3",3000,4,?\n',
        "x,y,größe\n1,1.5,ä\n2,-2.125,ö\n3000,4,ü\n".encode("cp1252"),
        {"notes": [["About"], ["Made in", 2024]], "data": [["Trial"], [], [None, "X", "Y"],
         [None, 1, "1,5"], [], [None, 2, -2.125], [None, "3000", 4]]},
        {"a": [["id", "x"], *enumerate(X)], "b": [["id", "y"], *enumerate(Y)]},
    ],
)  # fmt: skip
def test_tables_as_people_save_them(saved, contents):
    assert_is_the_line(saved(contents))


def test_json_frames_and_several_files(saved):
    assert_is_the_line(saved(json.dumps({"X": X, "y": Y, "about": {"a": "b"}}), "a.JSON"))
    assert_is_the_line(saved(pd.DataFrame({"x": X, "y": Y}).to_json(orient="records"), "a.json"))
    assert_is_the_line(pd.DataFrame({"X": X, "Y": Y, "site": list("abc")}))
    assert_is_the_line([saved("x <- c(1, 2, 3000)", "x.R"), saved("y\n1,5\n-2,125\n4\n")])


@pytest.mark.parametrize("missing", ["", "NA", "#N/A", " n/a ", "."])
def test_a_missing_value_keeps_its_row(saved, missing):
    for contents in (f"y;x\n{missing};1\n2,5;2\n", {"a": [["y", "x"], [missing, 1], [2.5, 2]]}):
        data = NamedData(entries_of(saved(contents)))
        np.testing.assert_array_equal(data["y"], [np.nan, 2.5])
        assert data["x"].tolist() == [1, 2] and data["x"].dtype == np.int64


@pytest.mark.parametrize(
    "contents, words",
    [
        ("x;y\n1;1.234\n2;3\n", "line 2, column 'y': '1.234' could be 1.234 or 1234"),
        ('x,y\n1,3\n2,"1,234"\n', "line 3, column 'y': '1,234' could be"),
        ("x;y\n1,5;1.234\n2;3\n", "could be"),
        ("x;y\n1;1,5\n2;2.5\n", "different decimal marks"),
        ("x,y\n1,1,5\n2,2,5\n", "line 2: the row has 3"),
        ("x,y,\n1,1,5\n2,2,5\n", "line 2: the row has 3"),
        ("x,y\n1,1\n2\n3,3\n", "line 3: the row has 1"),
        ("x,y\ncm,kg\n1,2\n3,4\n", "line 2, column 'x': 'cm' is not a number"),
        ("x,y\n?,?\n1,2\n3,4\n", "line 2, column 'x'"),
        ("x,y\n1,2\nx,y\n3,4\n", "line 3, column 'x'"),
        ('x,y,note\n1,2,"open\n3,4,shut"\n5,6,\n', "line 2: a quote opens"),
        ("site,x,y\na,1,2\nb,3,4\nTotal,4,6\n", "line 4: the row 'Total'"),
        ("y\n1\n\n2\n", "line 3: in a table of one column"),
        ("y\n1\n  \n2\n", "line 3: in a table of one column"),
        ("x,y,y\n1,2,3\n", "gives y twice"),
        ("x,y\n", "no data below the header"),
        ("1,2\n3,4\n", "needs a row of names"),
        ("", "needs a row of names"),
        ({"a": [["x", "y"], [1, 2], [2, "=A3*2"]]}, "sheet 'a', row 3, column 'y': 'a formula"),
        ({"a": [["x", "y"], [1, 2]], "b": [["x", "y"], [3, 4]]}, "gives x twice"),
    ],
)
def test_what_is_ambiguous_is_refused(saved, contents, words):
    with pytest.raises(ValueError, match=words):
        pm.from_bugs(LINE, saved(contents))


def test_letter_case_never_turns_a_parameter_into_data(saved):
    assert_is_the_line(saved("x,y,B\n1,1.5,7\n2,-2.125,8\n3000,4,9\n"))
    model = "model { for (i in 1:2) { y[i] ~ dnorm(b[i], 1)\n b[i] ~ dnorm(0, 1) } }"
    with pytest.raises(ValueError, match="has 'B', and the model has a random b"):
        pm.from_bugs(model, saved("y,B\n1,2\n3,4\n"))


@pytest.mark.parametrize("header", ["n,y", "N,Y"])
def test_a_column_is_told_from_a_scalar_of_the_other_case(saved, header):
    model = LINE.replace("length(y)", "N").replace("x[", "n[")
    assert_is_the_line([saved(CLEAN.replace("x,y", header)), {"N": 3}], model)


def test_the_number_of_rows(saved):
    model = LINE.replace("length(y)", "N")
    assert_is_the_line(saved("x,y,N\n1,1.5,3\n2,-2.125,\n3000,4,\n9,9,\n"), model)
    with pytest.warns(UserWarning, match="no N, so it is the table's 3 rows"):
        assert_is_the_line(saved(CLEAN), model)
    with pytest.raises(ValueError, match="J is neither data"):
        pm.from_bugs(LINE[:-1] + "for (j in 1:J) { u[j] ~ dnorm(0, 1) } }", saved(CLEAN))


def test_a_misnamed_response_is_pointed_out(saved):
    with pytest.warns(UserWarning, match="no values for any random variable"):
        pm.from_bugs(LINE, saved("x,y\n1,\n2,\n"))
    with pytest.warns(UserWarning, match="is its prior.*yield"):
        pm.from_bugs(LINE.replace("length(y)", "3"), saved(CLEAN.replace("y", "yield")))


def test_a_python_model_gets_text_and_the_cause_of_a_fault(saved):
    data = NamedData(entries_of(saved("Site,y,z\nnorth,1,1\nsouth,2,<5\n7,3,2\n")))
    assert data["site"].tolist() == ["north", "south", "7"] and "site" in data
    assert list(data) == ["Site", "y"] and data.get("w") is None
    with pytest.raises(ValueError, match="line 3, column 'z'"):
        data.get("z")
    with pytest.raises(ValueError, match="both 'site' and 'Site'"):
        data["Site"]


def test_limits_and_damage(saved, monkeypatch):
    def refused(path, words):
        with pytest.raises(ValueError, match=words):
            pm.from_bugs(LINE, path)

    for depth in (40, 100_000):
        refused(saved(f'{{"y": {"[" * depth}1{"]" * depth}}}', "deep.json"), "limit of 32")
    refused(saved(CLEAN, "text.xlsx"), "not an xlsx workbook")
    refused(saved(CLEAN, "old.xls"), "Save it as")
    monkeypatch.setattr(formats, "MOST_CELLS", 100)
    refused(saved(CLEAN * 20), "limit of 100 cells")
    refused(saved({"a": [["y"]] + [[1]] * 200}), "limit of 100 cells")
    monkeypatch.setattr(formats, "MOST_BYTES", 10**6)
    refused(saved("1" * 10**6 + "1"), "limit of 1 MB")
    with zipfile.ZipFile(path := saved("", "packed.xlsx"), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 2 * 10**6)
    refused(path, "unpacked, is larger than the limit")
