"""Which sheet of a workbook is read, and what its cells become."""

import io
import json
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import dtk
from tests.io.test_tables import TREES, parse_texts
from tests.support import SAMPLE, texts


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "Hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.remove(book.worksheets[0])
    book.save(file)
    return file.getvalue()


def edited(content, old, new):
    """Changes the XML of the first sheet."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as before, zipfile.ZipFile(file, "w", 8) as after:
        for name in before.namelist():
            part = before.read(name).replace(b"<v />", b"<v></v>").replace(b"<v/>", b"<v></v>")
            if name.endswith("sheet1.xml"):
                assert old in part
                part = part.replace(old, new)
            after.writestr(name, part)
    return file.getvalue()


def test_a_workbook_names_its_rows_and_its_other_sheets(tmp_path):
    book = openpyxl.Workbook()
    for title, rows in {"Trees": [["tree"], [], [TREES[0]], ["(S (V"]], "Notes": [["x"]]}.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    with (
        pytest.warns(dtk.InputWarning, match="read the sheet 'Trees', and passed over 'Notes'"),
        pytest.raises(dtk.InputError, match=r"t.xlsx, row 4: .*closing bracket"),
    ):
        dtk.read(tmp_path / "t.xlsx")


@pytest.mark.filterwarnings("ignore:zeros for")
def test_a_blank_cell_in_a_workbook_of_one_column_is_a_failed_parse(tmp_path):
    pd.DataFrame({"tree": [None, TREES[0], None, TREES[1]]}).to_excel(
        tmp_path / "t.xlsx", index=False
    )
    assert texts(dtk.read(tmp_path / "t.xlsx")) == ["()", TREES[0], "()", TREES[1]]


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [("str", "<v></v>", ""), ("str", "", ""), ("str", "<v>pos</v>", "pos"), ("n", "<v>0</v>", "0")],
)
def test_a_formula_gives_its_saved_result(write, kind, value, expected):
    content = workbook(Data=[["label", "tree"], ["neg", TREES[0]], ["=T(C3)", TREES[1]]])
    saved = f'<c r="A3" t="{kind}"><f>T(C3)</f>{value}'.encode()
    path = write("t.xlsx", edited(content, b'<c r="A3"><f>T(C3)</f><v></v>', saved))
    assert dtk.read(path).columns["label"] == ["neg", expected]


@pytest.mark.parametrize(
    "formula", ['=IF(C2>3,"pos","neg")', "=Other!$A$1", "=SUM(C:C)", '=UPPER("a")']
)
def test_a_formula_that_never_ran_is_no_label(write, formula):
    path = write("t.xlsx", workbook(Data=[["label", "tree"], [formula, TREES[0]]]))
    with pytest.raises(dtk.InputError, match="cell A2: its formula has no saved result"):
        dtk.read(path)


@pytest.mark.parametrize("text", ["=) great A1 sauce", "=D", '="so', "=1+1", "==> see A1"])
def test_a_text_that_a_program_stored_as_a_formula_is_text(write, text):
    assert parse_texts(write("t.xlsx", workbook(Data=[["label", "text"], [1, text]]))) == [text]


def test_several_sheets_of_data_need_a_choice(write, run):
    sheets = {
        name: [["tree"], [tree]] for name, tree in zip(["A", "B", "Hidden"], TREES, strict=False)
    }
    path = write("t.xlsx", workbook(**sheets))
    with pytest.raises(dtk.InputError, match=r"several sheets hold data.*--sheet.*'A', 'B'$"):
        dtk.read(path)
    assert [str(dtk.read(path, sheet=x)[0]) for x in (0, "b", "Hidden")] == TREES[:3]
    with pytest.raises(dtk.InputError, match="no sheet 'C'; --sheet takes 'A', 'B', 'Hidden'"):
        dtk.read(path, sheet="C")
    assert run("encode", path, "--sheet", "B", "-o", "out.npz")[0] == 0
    assert texts(dtk.read(path, **dtk.load("out.npz").manifest["reading"])) == [TREES[1]]


def test_a_cover_sheet_is_passed_over(write):
    rows = [["label", "text"], [1, "Owls nap"]]
    with pytest.warns(dtk.InputWarning, match="read the sheet 'Data', and passed over 'Cover'"):
        assert parse_texts(
            write("t.xlsx", workbook(Cover=[["Export"], ["Do not edit"]], Data=rows))
        ) == ["Owls nap"]
    with pytest.raises(dtk.InputError, match="several sheets"):
        parse_texts(write("t.xlsx", workbook(Data=[["tweet"], ["Bees hum"]], Codebook=rows)))


def test_a_stray_cell_far_to_the_right_adds_one_column(write):
    rows = [["label", None, "tree"], {1: "a", 3: TREES[0], 16384: "stray"}, ["b", None, TREES[1]]]
    found = dtk.read(write("t.xlsx", workbook(Data=rows))).columns
    del found["file"], found["line"]
    assert found == {"label": ["a", "b"], "column_1": ["", ""], "column_3": ["stray", ""]}


def test_cells_on_a_diagonal_are_refused(write):
    path = write("t.xlsx", workbook(Data=[{i: TREES[0]} for i in range(1, 3500)]))
    with pytest.raises(dtk.InputError, match=r"scattered .* the limit is 10,000,000 empty cells"):
        dtk.read(path)


def test_a_workbook_that_unpacks_to_far_too_much_is_refused(write, monkeypatch):
    monkeypatch.setattr("dtk.io.source.MOST_ROW_BYTES", 1 << 20)
    content = edited(workbook(Data=[[TREES[0]]]), b"<sheetData>", b"<sheetData>" + b" " * 5_000_000)
    with pytest.raises(dtk.InputError, match=r"t.xlsx: it unpacks to over 1,048,576 bytes"):
        dtk.read(write("t.xlsx", content))


def test_training_and_testing_on_two_sheets(write, run):
    rows = [line.split("\t") for line in SAMPLE.read_text("utf-8").splitlines()]
    write("t.xlsx", workbook(Train=rows[:46], Test=[rows[0], *rows[46:]]))
    sheets = ["--sheet", "train", "--test", "t.xlsx", "--test-sheet", "test"]
    write("one.xlsx", workbook(Train=rows))
    assert "with --test-sheet" in run("train", "one.xlsx", "--test", "t.xlsx", "-o", "model")[2]
    assert run("train", "t.xlsx", *sheets, "-o", "model")[0] == 0
    assert json.loads(Path("model/metrics.json").read_bytes())["examples"] == {
        "train": 45,
        "test": 15,
    }


def test_a_run_does_not_resume_on_another_sheet(write, run):
    write("t.xlsx", workbook(Data=[[TREES[0]]], Hidden=[[TREES[1]]]))
    assert run("encode", "t.xlsx", "--sheet", "Hidden", "-o", "out.npz")[0] == 0
    assert "sheet was 'Hidden'" in run("encode", "t.xlsx", "-o", "out.npz", "--resume")[2]
