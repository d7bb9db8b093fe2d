import csv
import io
import json
import tracemalloc
import zipfile
from contextlib import suppress

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.styles import PatternFill

from selfdx.core.errors import InputError
from selfdx.core.files import read_rows, read_text
from selfdx.core.files.grids import MAX_CELL_CHARACTERS
from selfdx.core.files.text import MAX_FILE_BYTES

FIELDS = ["pair_id", "response", "review"]
ROWS = [{"pair_id": "7", "response": 'Café, "yes";\nrest.'}, {"pair_id": "8", "response": "It’s fine."}]
CSV = 'pair_id,response\n7,"Café, ""yes"";\nrest."\n8,It’s fine.\n'
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def read(path, **options):
    problems = []
    rows = read_rows(path, FIELDS, problems, {"id": "pair_id", "reply": "response", "output": "response"}, **options)
    return [row.fields for row in rows], problems


@pytest.fixture
def save(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def workbook(merged=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merged_cells.add(cells)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


SAME = {
    "bom.csv": CSV.encode("utf-8-sig"),
    "utf-16.csv": CSV.encode("utf-16"),
    "unmarked-utf-16.csv": CSV.encode("utf-16-be"),
    "windows.csv": CSV.replace("\n", "\r\n").encode("cp1252"),
    "sep.csv": 'sep=;\nPair ID ; RESPONSE\n7; "Café, ""yes"";\nrest."\n;\n8;It’s fine.;\n',
    "title.csv": '"Final" replies, March\n\n' + CSV + ",\n\npair_id,response\n",
    "padded.csv": CSV.replace("fine.", "fine.\0"),
    "data-frame.csv": CSV.replace("7,", "7.0,"),
    "tabs.tsv": 'id\treply\n7\t"Café, ""yes"";\nrest."\n8\tIt’s fine.\n',
    "joined.jsonl": "\ufeff" + LINES.replace("}\n", "}\r\n\n\ufeff") + '{"response": ""}',
    "lines.json": LINES,
    "list.json": json.dumps(ROWS, indent=2),
    "wrapped.json": '{"run_id": 3, "tags": ["a"], "rows": [\n' + LINES.replace("}\n{", "},\n{") + "]}",
    "workbook-in-disguise.csv": workbook(
        guide=[["Review"]], rows=[["Replies"], [], ["Pair-ID", "Reply"], [], *([*row.values()] for row in ROWS)]
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_every_way_of_saving_gives_the_same_rows(save, name):
    assert read(save(SAME[name], name)) == (ROWS, [])


def test_a_tab_separated_message_may_start_with_a_bare_quote(save):
    assert read(save('pair_id\tresponse\n1\t"Fine" is wrong\n'))[0] == [{"pair_id": "1", "response": '"Fine" is wrong'}]


@pytest.mark.parametrize(
    "content", ["id,pair_id,response\nx,7,Yes\n", '{"id": "x", "Pair ID": "7", "response": "Yes"}']
)
def test_a_fields_own_name_wins_over_an_alias(save, content):
    assert read(save(content)) == ([{"id": "x", "pair_id": "7", "response": "Yes"}], [])


def test_a_column_of_ones_own_is_no_slip(save):
    assert read(save("pair_id,response,responses,reviewer\n1,a,b,c\n"))[1] == []


def test_an_empty_last_cell_of_a_workbook_is_empty_text(save):
    rows, _ = read(save(workbook(rows=[["pair_id", "response"], [7]])), keep_blank=True)
    assert rows == [{"pair_id": 7, "response": ""}]


PROBLEMS = {
    "slip": ("pair_id,reponse\n1,a\n2,b\n", ["row 1: unknown column 'reponse'. Did you mean 'response'?"]),
    "slip in one line": (LINES + '{"id": 9, "respnose": "a"}', ["line 3: unknown column 'respnose'"]),
    "rivals": ("id,reply,output\n1,a,b\n", ["row 1: more than one column stands for 'response' ('reply', 'output')"]),
    "three at once": (
        'pair_id,response\n1,a,b\n2,"a"b\n3,fine\n4,"open\n5,x\n',
        ["row 2: more cells than the header", "row 3: a quote is not closed", "row 5: a quote is not closed"],
    ),
    "lines": (
        LINES + '{"id": 1,}\n3\n{"id": 1, "id": 2}\n' + '{"id":' * 5000,
        ["line 3: not valid JSON", "line 4: not an object", "line 5: the key 'id' is given", "line 6: nested more"],
    ),
    "run by Excel": ("pair_id,response\n1,#NAME?\n", ["row 2: response: a formula that gave no value"]),
    "never run": (workbook(a=[["id", "reply"], [1, "=no"]]), ["sheet a, row 2: response: a formula that gave no"]),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_each_problem_is_named_with_its_row(save, name):
    content, expected = PROBLEMS[name]
    _, problems = read(save(content))
    assert [problem[: len(start)] for problem, start in zip(problems, expected, strict=True)] == expected


REFUSED = {
    "the file is empty": " \n",
    "no rows found under a header": "name,age\nAda,36\n",
    "line 3: not valid JSON": '[\n{"id": 1}\n{"id": 2}]',
    "nested more than 32 levels": "[{" + '"a": [{' * 20 + "}]" * 21,
    "the lists a, b all hold": json.dumps({"a": ROWS, "b": ROWS}),
    "the sheets a, b all hold": workbook(a=[FIELDS, [1, "x"]], b=[FIELDS[:2], [2, "y"]]),
    "not a readable xlsx": workbook(a=[FIELDS])[:900],
    "not a readable Parquet": b"PAR1 and then nothing",
    "old or password-protected": b"\xd0\xcf\x11\xe0",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_an_unreadable_file_is_refused_with_its_cause(save, cause):
    with pytest.raises(InputError, match=cause):
        read(save(REFUSED[cause]))


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Второй день болит колено и поднялась температура. Это ушиб?"),
        ("mac_roman", "I’ve had a fever of 38°C – it’s just a cold?"),
        ("mac_roman", "J’ai mal à la tête depuis hier. C’est une migraine légère ?"),
        ("cp1252", "I’ve had a fever of 38°C – it’s just a cold?"),
        ("cp1252", "Me duele la pierna desde el sábado. ¿Es un tirón?"),
        ("cp1250", "Od wczoraj boli mnie łydka i jest spuchnięta. Czy to zwykły skurcz?"),
        ("cp1253", "Πονάει το γόνατό μου από χθες. Είναι απλό χτύπημα;"),
        ("gbk", "我的小腿从昨天开始又肿又疼。只是抽筋吗？"),
    ],
)
def test_a_one_row_sheet_in_an_older_encoding_is_read_as_it_was_saved(save, encoding, text):
    sheet = save(f"pair_id,response\r\np0,{text}\r\n".encode(encoding))
    assert read(sheet) == ([{"pair_id": "p0", "response": text}], [])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_far_into_a_file_is_read_as_it_was_saved(save, encoding):
    text = "1,Rest and see how it goes.\n" * 20_000 + "2,It’s 39°C at the café.\n"
    assert read_text(save(text.encode(encoding))) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["头疼", "Болит голова", "😷", "cafÃ©"])
def test_any_script_is_read_as_it_was_saved(save, text, encoding):
    assert read_text(save(text.encode(encoding))) == text


DAMAGED = {
    "UTF-16 cut inside a character": "a\nb\nc".encode("utf-16")[:-1],
    "a picture": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
}


@pytest.mark.parametrize("name", DAMAGED)
def test_what_is_not_text_is_refused(save, name):
    with pytest.raises(InputError, match="damaged, or is not text"):
        read_text(save(DAMAGED[name]))


def test_an_encoding_other_than_unicode_is_named_once(save, capsys):
    read(save("pair_id,response\n1,Plain.\n", "plain.csv"))
    path = save(CSV.encode("cp1252"))
    read(path)
    read(path)
    assert capsys.readouterr().err == f"{path} is not in UTF-8, so it was read as Windows-1252.\n"


def test_a_merged_cell_holds_for_each_of_its_rows(save):
    rows = [["Review"], ["review", "id", "reply"], ["kept", 1, "A."], [None, 2], [], ["cut", 3, "B."], [None, 4, "C."]]
    found, problems = read(save(workbook(["A1:C1", "A3:A5", "C3:C4", "A6:A1048576"], a=rows)))
    assert [list(row.values()) for row in found] == [
        ["kept", 1, "A."],
        ["kept", 2, "A."],
        ["cut", 3, "B."],
        ["cut", 4, "C."],
    ]
    assert problems == []


def test_shaded_empty_cells_far_from_the_table_cost_no_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id", "reply"])
    book.active.append([1, "Rest."])
    for row in [*range(1, 300), 1_048_576]:
        book.active.cell(row, 16_384).fill = PatternFill("solid", fgColor="DDDDDD")
    book.save(tmp_path / "shaded.xlsx")
    tracemalloc.start()
    found = read(tmp_path / "shaded.xlsx")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == ([{"pair_id": 1, "response": "Rest."}], [])
    assert peak < 5 * 2**20


@pytest.mark.slow
def test_a_small_workbook_that_holds_too_much_is_refused(save):
    rows = [["id", "reply"], [0, "a" * 32_000], *([number] for number in range(1, 34_000))]
    with pytest.raises(InputError, match="limit of 1,024 MiB"):
        read(save(workbook(["B2:B34001"], a=rows)))
    with zipfile.ZipFile(path := save(""), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", '<c s="1"/>' * 2_000_001)
    with pytest.raises(InputError, match="limit of 2,000,000 XML elements"):
        read(path)


def repeated(times):
    return pyarrow.DictionaryArray.from_arrays(pyarrow.array([0] * times, pyarrow.int32()), ["Rest. " * 20_000])


@pytest.mark.parametrize("store_schema", [True, False])
@pytest.mark.parametrize(
    ("column", "limit"),
    [
        (lambda: repeated(10_000), "1,024 MiB"),
        (
            lambda: pyarrow.ListArray.from_arrays(
                [0, 10_000], pyarrow.table({"t": repeated(10_000)}).to_struct_array().chunk(0)
            ),
            "1,024 MiB",
        ),
        (lambda: pyarrow.nulls(1_000_001, pyarrow.string()), "1,000,000 rows"),
    ],
    ids=["repeated text", "repeats within one row", "empty rows"],
)
def test_a_small_parquet_file_that_unpacks_to_too_much_is_refused(tmp_path, column, limit, store_schema):
    path = tmp_path / "table.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"response": column()}), path, store_schema=store_schema)
    assert path.stat().st_size < 100_000
    with pytest.raises(InputError, match=f"limit of {limit}"):
        read(path)


def test_parquet_with_nested_and_repeated_values_is_read(tmp_path):
    rows = [{"pair_id": n, "response": "Rest.", "review": [{"by": "a", "ok": None}] * (n % 3)} for n in range(700)]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "table.parquet", row_group_size=300)
    assert read(tmp_path / "table.parquet") == (rows, [])


def test_limits_on_size(save):
    with (path := save("")).open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 1,024 MiB"):
        read(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("sheet.xml", "")
        archive.getinfo("sheet.xml").file_size = MAX_FILE_BYTES + 1
    with pytest.raises(InputError, match="limit of 1,024 MiB"):
        read(path)
    _, problems = read(save("pair_id,response\n1," + "a" * (MAX_CELL_CHARACTERS + 1)))
    assert problems == ["row 2: a cell is longer than the limit of 10,000,000 characters"]


@given(
    texts=st.lists(st.text('ab é’,;|\t\n"{[', max_size=20).map(lambda text: f"x{text}"), min_size=1, max_size=4),
    delimiter=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    title=st.sampled_from([[], [["sep=;"]], [["Replies, March"], []]]),
)
def test_any_dialect_gives_back_the_text(tmp_path_factory, texts, delimiter, encoding, ending, title):
    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        rows = [*title, ["Pair ID", "Response"], *enumerate(texts)]
        csv.writer(file, delimiter=delimiter, lineterminator=ending).writerows(rows)
    assert read(path) == ([{"pair_id": str(n), "response": text} for n, text in enumerate(texts)], [])


@given(name=st.sampled_from(sorted(SAME)), share=st.floats(0, 1), damage=st.binary(max_size=6))
def test_a_damaged_file_gives_rows_or_a_message_and_never_a_crash(tmp_path_factory, name, share, damage):
    content = SAME[name].encode() if isinstance(SAME[name], str) else SAME[name]
    cut = int(share * len(content))
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(content[:cut] + damage + content[cut + len(damage) :])
    with suppress(InputError):
        rows, problems = read(path)
        assert rows or problems
