import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfdx.core.errors import InputError
from selfdx.core.files import read_rows, write_jsonl, write_sheet

AWKWARD = ["=1+1", "- rest", "\n@home", "'=quoted", "'tis", "  indented", "007", "1e5", "3-4", 'a,"b"\n\tc', "😷 é"]


def read_back(path, texts):
    write_sheet(path, ["id", "text"], enumerate(texts), guide="Text\nRead each one.")
    problems = []
    found = [row.fields["text"] for row in read_rows(path, ["id", "text"], problems, keep_blank=True)]
    assert problems == []
    return found


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx"])
def test_awkward_text_reads_back_the_same(tmp_path, ending):
    assert read_back(tmp_path / f"sheet.{ending}", [*AWKWARD, ""]) == [*AWKWARD, ""]


@settings(max_examples=40)
@given(st.lists(st.text("a1 '\"=+-@,;\t\né\u2028"), min_size=1, max_size=4), st.sampled_from(["csv", "tsv", "xlsx"]))
def test_any_text_reads_back_the_same(tmp_path_factory, texts, ending):
    assert read_back(tmp_path_factory.getbasetemp() / f"sheet.{ending}", texts) == texts


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_control_characters_are_dropped_and_line_ends_become_newlines(tmp_path, ending):
    assert read_back(tmp_path / f"sheet.{ending}", ["a\0\x1b\uffffb\r\nc"]) == ["ab\nc"]


def test_no_cell_can_run_as_a_formula(tmp_path):
    write_sheet(tmp_path / "a.csv", ["text", "value"], [["=1+1", -0.5]])
    assert (tmp_path / "a.csv").read_bytes() == b"\xef\xbb\xbftext,value\r\n'=1+1,-0.5\r\n"
    write_sheet(tmp_path / "a.xlsx", ["text"], [["=1+1"]])
    cell = openpyxl.load_workbook(tmp_path / "a.xlsx").active["A2"]
    assert (cell.value, cell.data_type, cell.quotePrefix) == ("=1+1", "s", True)


def test_text_too_long_for_a_workbook_is_refused_not_cut(tmp_path):
    with pytest.raises(InputError, match="at most 32,767 characters"):
        write_sheet(tmp_path / "a.xlsx", ["text"], [["a" * 32_768]])


def test_a_failed_write_leaves_the_old_file_whole(tmp_path):
    write_jsonl(path := tmp_path / "rows.jsonl", [{"a": 1}])
    with pytest.raises(TypeError):
        write_jsonl(path, [{"a": 2}, {"a": object()}])
    assert [file.read_text() for file in tmp_path.iterdir()] == ['{"a": 1}\n']
