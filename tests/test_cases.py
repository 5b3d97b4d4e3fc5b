import csv
import io
import random

import pytest
import torch

from crosspin import InputError
from crosspin.evaluation.cases import read_cases
from crosspin.training.data.cvogl import read_cvogl

HEADER = "id,photo,reference,click_x,click_y,view\n"
CLEAN = HEADER + "é1,in/a.jpg,map.tif,10.5,20,drone\n"


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, encoding="utf-8"):
        (tmp_path / "cases.csv").write_bytes(text.encode(encoding))
        return read_cases(tmp_path / "cases.csv")

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace("10.5", "10,5"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("10.5", '"10,5"'),
        CLEAN.replace("in/a", "in\\a"),
        CLEAN.replace("click_x", "Click X").replace("photo", "PHOTO").replace("drone", "Drone"),
        "Survey of Monday,,,\n\n" + CLEAN + ",,,,,\n\n",
    ],
)
def test_spreadsheet_habits_change_nothing(text, read, tmp_path):
    (case,) = read(text)
    assert [case] == read(CLEAN)
    assert (case.id, case.photo, case.click, case.hints.view) == ("é1", tmp_path / "in/a.jpg", (10.5, 20), "drone")


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ('2,a.jpg,m.tif,"1,234",5,', "ambiguous"),
        ("2,a.jpg,m.tif,10,5,20,drone", "more values than columns"),
        ("2,a.jpg,m.tif,nan,5,", "not a plain number"),
        ("2,a.jpg,m.tif,4", "click_y is empty"),
        ("2,a.jpg,m.tif,4,5,boat", "drone or ground"),
    ],
)
def test_a_bad_row_names_its_line_and_spares_the_rest(row, complaint, read):
    good, bad = read(CLEAN + row)
    assert not good.error
    assert bad.error.startswith("Line 3") and complaint in bad.error


@pytest.mark.parametrize(
    ("text", "encoding", "complaint"),
    [
        (CLEAN, "utf-16", "CSV UTF-8"),
        (CLEAN.replace("click_y", "y"), "utf-8", "lacks click_y"),
        (HEADER, "utf-8", "no rows"),
    ],
)
def test_a_bad_file_says_what_to_do(text, encoding, complaint, read):
    with pytest.raises(InputError, match=complaint):
        read(text, encoding)


@pytest.mark.parametrize("number", ["1,234.5", "1.234,5", "1 234,5", "1'234.5"])
def test_thousands_marks(number, read):
    assert read(CLEAN.replace("10.5", f'"{number}"'))[0].click == (1234.5, 20)


ROWS = [f"r{number},a.jpg,m.tif,{number},5," for number in range(5)]


@pytest.mark.parametrize("later", ["", '"', '"drone"'], ids=["never closed", "closed by another", "quoted later"])
@pytest.mark.parametrize("column", range(6))
def test_an_unclosed_quote_spoils_only_its_own_row(column, later, read):
    rows = [row.split(",") for row in ROWS]
    rows[1][column], rows[3][5] = f'"{rows[1][column]}', later.replace('"', 'drone"') if later == '"' else later
    cases = read(HEADER + "\n".join(map(",".join, rows)))
    assert [case.id for case in cases] == ["r0", "r1", "r2", "r3", "r4"]
    assert "Line 3: a quote" in cases[1].error
    assert [cases[index].click[0] for index in (0, 2, 4)] == [0, 2, 4]


def test_an_unclosed_quote_in_a_title_or_before_many_rows(read):
    cases = read('"Monday\n' + HEADER + 'x,"a.jpg,m.tif,1,2,\n' + "\n".join(ROWS * 2000))
    assert (len(cases), sum(bool(case.error) for case in cases)) == (10_001, 1)


def test_whatever_a_spreadsheet_writes_is_read_back(read):
    chance = random.Random(0)
    for _ in range(200):
        names = ["".join(chance.choices('ab ,;"\n\t1.é', k=8)).strip() or "x" for _ in range(4)]
        text = io.StringIO()
        writer = csv.writer(text, delimiter=chance.choice(",;\t"), lineterminator="\n")
        writer.writerow(["id", "photo", "reference", "click_x", "click_y", "Notes\n(any)"])
        writer.writerows([name, "a.jpg", "m.tif", 1, 2, name[::-1]] for name in names)
        assert [(case.id, case.error) for case in read(text.getvalue())] == [(name, "") for name in names]


@pytest.mark.parametrize(
    ("column", "hint"),
    [
        ("meters_per_pixel", "metres_per_pixel"),
        ("Meters per px", "metres_per_pixel"),
        ("Heading (degrees)", "heading_deg"),
        ("fovDeg", "fov_deg"),
    ],
)
def test_another_spelling_of_a_hint_is_the_hint(column, hint, read):
    assert getattr(read(f"photo,reference,click_x,click_y,{column}\na,m,1,2,30")[0].hints, hint) == 30


@pytest.mark.parametrize(
    ("column", "hint"),
    [
        ("heading", "heading_deg"),
        ("FOV", "fov_deg"),
        ("haeding_deg", "heading_deg"),
        ("gsd", "metres_per_pixel"),
        ("bound", "bounds"),
    ],
)
def test_a_column_that_is_nearly_a_hint_is_named(column, hint, read):
    with pytest.raises(InputError, match=f"'{column.lower()}'.*Call it {hint}"):
        read(f"photo,reference,click_x,click_y,{column}\na,m,1,2,30")
    assert not read(f"photo,reference,click_x,click_y,my_{column},{hint},{column}\na,m,1,2,30,,30")[0].error


def test_the_users_own_columns_are_left_alone(read):
    own = "kind,notes,lat,lon,true_lat,time_s,terrain_type,camera,camera_alt,camera_model,review,score,heading_note"
    assert (
        read(f"photo,reference,click_x,click_y,{own}\na,m,1,2{',3' * 13}")[0].hints
        == read(CLEAN.replace("drone", ""))[0].hints
    )


def test_cvogl_records(tmp_path):
    record = (7, "a.jpg", "500000.5_4000000_300_32633.jpg", None, (10, 20), [1, 2, 3, 4], None, "building")
    torch.save([record], tmp_path / "CVOGL_SVI_test.pth")
    (case,) = read_cvogl(tmp_path, "test")
    assert (case.photo, case.click, case.true_box) == (tmp_path / "query" / "a.jpg", (10, 20), (1, 2, 3, 4))
    assert (case.hints.view, case.hints.crs) == ("ground", "EPSG:32633")
    assert case.hints.bounds == (499_850.5, 3_999_850, 500_150.5, 4_000_150)
