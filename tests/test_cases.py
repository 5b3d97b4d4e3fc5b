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


def test_cvogl_records(tmp_path):
    record = (7, "a.jpg", "500000.5_4000000_300_32633.jpg", None, (10, 20), [1, 2, 3, 4], None, "building")
    torch.save([record], tmp_path / "CVOGL_SVI_test.pth")
    (case,) = read_cvogl(tmp_path, "test")
    assert (case.photo, case.click, case.true_box) == (tmp_path / "query" / "a.jpg", (10, 20), (1, 2, 3, 4))
    assert (case.hints.view, case.hints.crs) == ("ground", "EPSG:32633")
    assert case.hints.bounds == (499_850.5, 3_999_850, 500_150.5, 4_000_150)
