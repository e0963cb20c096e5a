import csv
import io
import re
from zipfile import ZipFile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reliomics.core.errors import InputError
from reliomics.tables import reading as table_module
from reliomics.tables.numbers import parse_numbers
from reliomics.tables.reading import find_column, read_table

REFERENCE_CSV = "patient_id,time,site\n007,12.5,Köln\n010,3,Zürich\n"


def write_and_read(tmp_path, content, name="table.csv", **options):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, **options)


def parse_columns(table):
    ids, time, site = (table[find_column(table, name)] for name in ("patient_id", "time", "site"))
    return ids.tolist(), parse_numbers(time).tolist(), site.tolist()


@pytest.mark.parametrize(
    "content",
    [
        REFERENCE_CSV,
        REFERENCE_CSV.replace(",", ";").replace(".", ","),
        REFERENCE_CSV.replace(",", "\t"),
        REFERENCE_CSV.replace(",", "|"),
        REFERENCE_CSV.replace(",", " , "),
        REFERENCE_CSV.replace("12.5", '"12,5"'),
        REFERENCE_CSV.encode("utf-8-sig"),
        REFERENCE_CSV.replace(",", "\t").encode("utf-16"),
        REFERENCE_CSV.replace(",", ";").encode("cp1252"),
        REFERENCE_CSV.replace("\n", "\r\n"),
        REFERENCE_CSV.replace("\n", "\r"),
        REFERENCE_CSV.replace("\n", "\n\n,,\n"),
        REFERENCE_CSV.replace("\n", ",,\n"),
        "Our cohort, 2024\n\n" + REFERENCE_CSV,
        "sep=;\nOur cohort;;\n" + REFERENCE_CSV.replace(",", ";"),
        "# exported yesterday\n" + REFERENCE_CSV + "# end\n",
        REFERENCE_CSV.replace("patient_id,time,site", "Patient ID,TIME,Site"),
        REFERENCE_CSV.replace("\n010", "\npatient_id,time,site\n010"),
        ",patient_id,time,site\n0,007,12.5,Köln\n1,010,3,Zürich\n",
    ],
)
def test_all_csv_dialects_give_same_values(tmp_path, content):
    assert parse_columns(write_and_read(tmp_path, content)) == (["007", "010"], [12.5, 3.0], ["Köln", "Zürich"])


def test_valid_utf8_is_decoded_as_utf8(tmp_path):
    assert write_and_read(tmp_path, "id,site\n1,\x1b[32mKöln\x1b[0m\n")["site"].item() == "\x1b[32mKöln\x1b[0m"


def test_expected_columns_locate_header_under_wide_title(tmp_path):
    table = write_and_read(tmp_path, "Lung study,exported,today\n" + REFERENCE_CSV, expected_columns=["patient_id"])
    assert table.index.tolist() == [3, 4]
    assert parse_columns(table)[0] == ["007", "010"]


def test_workbook_sheet_is_selected_and_leading_zeros_are_kept(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet("Patients")
    for row in (["Our cohort"], [], ["Patient ID", "Time", "Site"], [7, 1.234, "Köln"], [], ["010", 3.125, "Zürich"]):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    workbook.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", expected_columns=["patient_id"])
    assert parse_columns(table) == (["007", "010"], [1.234, 3.125], ["Köln", "Zürich"])
    with pytest.raises(InputError, match="sheets Sheet, Patients"):
        read_table(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "a,b\n", "no rows"),
        ("t.csv", "a,b\n1,2\n3,4,5\n6,7\n", "line 3: 3 cells under a header of 2"),
        ("t.csv", "Age,age\n1,2\n", "same name"),
        ("t.csv", 'a,b,c\n1,2,3\n4,5,"6\n7,8,9\n1,2,3\n', "quotation mark"),
        ("t.csv", b"\x00\x01\x02\x81\x00", "not a table"),
        ("t.xlsx", "a,b\n1,2\n", "not a readable Excel"),
        ("t.xls", "", "save it as .xlsx"),
    ],
)
def test_malformed_table_has_specific_error(tmp_path, name, content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        write_and_read(tmp_path, content, name)


def test_size_limits_are_enforced(tmp_path, monkeypatch):
    monkeypatch.setattr(table_module, "MAX_CELLS", 5)
    with pytest.raises(InputError, match="more than 5 cells"):
        write_and_read(tmp_path, REFERENCE_CSV)
    monkeypatch.setattr(table_module, "MAX_BYTES", 5)
    with pytest.raises(InputError, match="limit for a table"):
        write_and_read(tmp_path, REFERENCE_CSV)


def test_file_decimal_mark_resolves_only_matching_separator(tmp_path):
    assert parse_numbers(write_and_read(tmp_path, "id,t\na,2.572\n")["t"]).item() == 2.572
    assert parse_numbers(write_and_read(tmp_path, "id;t;age\na;2,572;59,5\n")["t"]).item() == 2.572
    for content in ("id;t\na;2.572\n", "id;t;age\na;2.572;59,5\n", 'id,t\na,"2,572"\n'):
        with pytest.raises(InputError, match="line 2"):
            parse_numbers(write_and_read(tmp_path, content)["t"])


@given(
    rows=st.lists(
        st.lists(st.text('ab1,;"ü ', min_size=1).map(lambda s: f"x{s}y"), min_size=3, max_size=3), min_size=1
    ),
    separator=st.sampled_from(",;\t"),
)
def test_csv_writer_output_round_trips(tmp_path_factory, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["one", "two", "three"], *rows])
    assert write_and_read(tmp_path_factory.getbasetemp(), text.getvalue()).to_numpy().tolist() == rows


@given(st.binary(max_size=60) | st.text('a1,;"\n\r\t# ', max_size=40).map(str.encode))
def test_arbitrary_bytes_give_table_or_input_error(tmp_path_factory, content):
    try:
        table = write_and_read(tmp_path_factory.getbasetemp(), content)
    except InputError as error:
        assert "table.csv" in str(error)
    else:
        assert len(table) and table.columns.is_unique


@pytest.mark.parametrize(
    ("first_result", "second_result", "expected_cells"),
    [
        ("><f>1</f><v>730</v>", ' t="str"><f>2</f><v></v>', ["730", ""]),
        ("><f>1</f><v>730</v>", "><f>2</f><v />", None),
        (' t="str"><f>1</f>', ' t="str"><f>2</f>', None),
        ("><f>1</f><v>0</v>", "><f>2</f><v>0</v>", None),
    ],
    ids=["calculated", "openpyxl", "no value element", "placeholder zeros"],
)
def test_formula_needs_a_saved_result(tmp_path, first_result, second_result, expected_cells):
    workbook = openpyxl.Workbook()
    for row in (["id", "time_days"], ["a", "=1"], ["b", "=2"]):
        workbook.active.append(row)
    workbook.save(tmp_path / "source.xlsx")
    with ZipFile(tmp_path / "source.xlsx") as source, ZipFile(tmp_path / "t.xlsx", "w") as target:
        for name in source.namelist():
            xml = source.read(name).decode()
            for cell, result in (("B2", first_result), ("B3", second_result)):
                xml = re.sub(f'(<c r="{cell}").*?</c>', rf"\1{result}</c>", xml)
            target.writestr(name, xml)
    if expected_cells:
        assert read_table(tmp_path / "t.xlsx")["time_days"].tolist() == expected_cells
    else:
        with pytest.raises(InputError, match=r"cell B\d holds a formula without a saved result"):
            read_table(tmp_path / "t.xlsx")
