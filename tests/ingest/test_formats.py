import bz2
import gzip
import io
import lzma
import re
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from recsys.ingest.files.formats import unpacking
from recsys.library.logs import read_source
from tests.ingest.files import CLEAN, ROWS, read, refused, rejects_of, rows_of, write

HEADER, BODY = CLEAN.split("\n", 1)
FRAME = pd.read_csv(io.StringIO(CLEAN), dtype={"item_id": str}, keep_default_na=False)
FRAME["timestamp"] = pd.to_datetime(FRAME.timestamp)
JSON = FRAME.to_json(orient="records", lines=True, date_format="iso")
SAVED = {
    "plain": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "double colons": CLEAN.replace(",", "::"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("4.5", "4,5"),
    "quoted decimal comma": CLEAN.replace("4.5", '"4,5"'),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "title": f"Ratings, by user\nExported today\n\n{CLEAN}",
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "padding": CLEAN.replace(",", " , "),
    "quotes after padding": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace(",", ", "),
    "single quotes": re.sub(r"[^,\n]+", r"'\g<0>'", CLEAN),
    "commas inside a quoted header": f'{HEADER.replace(",", ";")};"a,b,c,d,e,f"\n'
    + BODY.replace(",", ";").replace("\n", ";x\n"),
    "apostrophes in the header": f"it's,{HEADER},user's\n" + re.sub(".+", r"'tis,\g<0>,x", BODY),
    "ids as formulas": CLEAN.replace("007", '="007"'),
    "spare delimiters": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "no last line end": CLEAN.strip(),
    "other names": f"CustomerID,Product ID,Stars,Invoice Date\n{BODY}",
    "recbole": f"user_id:token,item_id:token,rating:float,timestamp:float\n{BODY}",
    "day and time apart": f"USER_ID,movieId,rating,Date,Time\n{BODY.replace(' ', ',')}",
    "cell of two lines": f"{HEADER},remark\n" + BODY.replace("\n", ',"a\n""b"""\n'),
}


def zipped(**files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


PACKED = {
    "a.csv.gz": gzip.compress(CLEAN.encode()),
    "a.csv.bz2": bz2.compress(CLEAN.encode()),
    "a.csv.xz": lzma.compress(CLEAN.encode()),
    "a.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "a.zip": zipped(**{"a.csv": CLEAN, "__MACOSX/._a.csv": "x"}),
    "folder.zip": zipped(**{"log/ratings.csv": CLEAN, "log/README.txt": "x"}),
    "a.jsonl": JSON,
    "a [1].json.gz": gzip.compress(JSON.encode()),
    "array.json": FRAME.to_json(orient="records", date_format="iso", indent=2),
    "a.parquet": FRAME.to_parquet(),
    "indexed.parquet": FRAME.astype({"item_id": "category"}).set_index("user_id").to_parquet(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, form):
    ingested = read(tmp_path, SAVED[form])
    assert rows_of(ingested) == ROWS
    assert str(ingested.balance) == "3 rows in = 3 kept + 0 duplicates + 0 rejected"


@pytest.mark.parametrize("name", PACKED)
def test_every_format_gives_the_same_events(tmp_path, name):
    assert rows_of(read(tmp_path, PACKED[name], name)) == ROWS


def test_a_workbook_gives_events_and_items_from_their_own_sheets(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"item_id": [7], "title": ["Seven"]}).to_excel(book, sheet_name="Films")
        FRAME.to_excel(book, sheet_name="Scores", startrow=2, startcol=1, index=False)
    ingested = read_source(path, items=str(path))
    assert rows_of(ingested) == ROWS
    assert list(ingested.log.items.title) == ["", "Seven", ""]
    with refused('no sheet "Score". Did you mean "Scores"'):
        read_source(path, sheets=["Score"])


def test_options_override_detection(tmp_path):
    text = BODY.replace("Zoé", "Зоя").replace(",", "#").encode("cp1251")
    ingested = read(tmp_path, text, encoding="cp1251", delimiter="#", header=HEADER.split(","))
    assert list(ingested.log.users.user_id) == ["bob", "Зоя"]


@pytest.mark.parametrize(
    "line", ["A31UBHTUUIFJUT,B004LLIKVU,5.0,1529193600", "B004LLIKVU,A31UBHTUUIFJUT,5.0,1529193600"]
)
def test_amazon_ratings_need_no_header(tmp_path, line):
    assert rows_of(read(tmp_path, line))[0][:3] == (
        "A31UBHTUUIFJUT",
        "B004LLIKVU",
        "2018-06-17 00:00:00",
    )


def test_rows_of_another_width_keep_their_numbers(tmp_path):
    text = f"Title\n{HEADER}\n\nann,1,4,5,2021-01-01\n{BODY * 3}ann,1,4\n"
    ingested = read(tmp_path, text)
    assert rejects_of(ingested) == [(4, "malformed row"), (14, "no time")]
    assert str(ingested.balance) == "11 rows in = 3 kept + 6 duplicates + 2 rejected"


def test_a_broken_json_line_is_a_rejected_row(tmp_path):
    assert rejects_of(read(tmp_path, JSON + '{"user_id": "a"\n', "a.jsonl")) == [
        (4, "malformed row")
    ]


def test_an_open_quote_never_swallows_rows(tmp_path):
    text = f"{HEADER},remark\n" + BODY.replace("\n", ',"good\n', 1)
    with refused("line 2 opens a quote"):
        read(tmp_path, text)
    assert rows_of(read(tmp_path, text, quote="")) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "who,what\n1,2\n", 'recognised as user_id. Columns found: "who", "what"'),
        ("a.csv", "1,2,3\n4,5,6\n", "source.header"),
        ("a.csv", "user,item,item\n1,2,3\n", 'two columns are called "item"'),
        ("a.csv", "", "empty"),
        ("a.csv", HEADER, "a header and no rows"),
        ("a.csv.gz", PACKED["a.csv.gz"][:-20], "cannot be read"),
        ("a.parquet", PACKED["a.parquet"][:-20], "cannot be read"),
        ("a.xlsx", "text", "not a workbook"),
        ("a.json", "[{]", "not valid JSON"),
        ("a.jsonl", "[" * 50_000, "not valid JSON"),
    ],
    ids=range(10),
)
def test_an_unusable_file_gets_a_message(tmp_path, name, content, message):
    with refused(f"{name}: .*{message}"):
        read(tmp_path, content, name)


def test_a_named_column_must_exist(tmp_path):
    with refused('no column "grade", which source.columns.rating names'):
        read(tmp_path, CLEAN, columns={"rating": "grade"})


def test_compression_bombs_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(unpacking, "ANY_RATIO_BYTES", 2**20)
    zeros = bytes(2**23)
    for name, content in {"a.csv.gz": gzip.compress(zeros), "a.zip": zipped(a=zeros)}.items():
        with refused("over 200 times"):
            read_source(write(tmp_path, content, name), downloads=tmp_path)


def test_a_far_cell_does_not_exhaust_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "user_id", 1
    book.save(tmp_path / "a.xlsx")
    with refused("column XFD and row 1,048,576"):
        read_source(tmp_path / "a.xlsx")
