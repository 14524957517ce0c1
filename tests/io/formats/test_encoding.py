"""Unicode and Windows-1252 are detected; other code pages are named with `encoding`."""

import io
import warnings

import pytest
from support.table_files import read_content

from bagboost import read_table
from bagboost.exceptions import TableWarning

WORDS = ["Débit", "à", "çà", "lunedì", "ÄÖÜ", "££", "€", "café", "Logroño", "Ærø", "ÿþ"]
TEMPLATES = ["{},n\nx,1\n", "x^2,n\n" + "x,1\n" * 30 + "{},2\n", "n,BM\n1,x\n2,{}"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The file is not Unicode")
@pytest.mark.parametrize("template", TEMPLATES, ids=["header", "body", "last_bytes"])
@pytest.mark.parametrize(
    "encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le"]
)
def test_single_accented_word_round_trips(encoding, template):
    for word in WORDS:
        text = template.format(word)
        assert read_table(io.BytesIO(text.encode(encoding))).write_csv().strip() == text.strip()


@pytest.mark.parametrize("name", ["x^2", "BMI", "MZ", "ID3", "GIF89a", "%PDF-1", "RIFF", "BZh"])
def test_header_that_resembles_a_magic_number(name):
    assert read_table(io.BytesIO(f"{name},y\n1,2\n4,3\n".encode())).columns == [name, "y"]


def test_control_character_beside_the_only_accent_is_not_binary():
    with pytest.warns(TableWarning, match="Windows-1252"):
        assert read_table(io.BytesIO("a,b\nx,1\né\x01e,2\n".encode("cp1252")))["a"][-1] == "é\x01e"


def test_warning_names_the_encoding_and_a_word_from_anywhere_in_the_file():
    text = "a,b\n" + f"{'x' * 100},1\n" * 45_000 + "Müller,2\n"
    with pytest.warns(TableWarning, match="Windows-1252, as in 'Müller'.*--encoding"):
        assert read_table(io.BytesIO(text.encode("cp1252")))["a"][-1] == "Müller"


@pytest.mark.parametrize(
    ("encoding", "word"), [("cp1250", "Łódź"), ("cp1251", "Москва"), ("cp1253", "Αθήνα"), ("cp932", "東京都")]
)
def test_other_code_page_is_reported_until_it_is_named(encoding, word):
    content = f"town;n\n{word};1\n".encode(encoding)
    with warnings.catch_warnings(action="error"):
        with pytest.raises((TableWarning, ValueError), match="--encoding"):
            read_table(io.BytesIO(content))
        assert read_table(io.BytesIO(content), encoding=encoding)["town"][0] == word


@pytest.mark.parametrize("word", ["Müller", "café", "ÄÖÜ", "à", "Income €"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16-le", "utf-16-be"])
def test_single_accented_column_name_is_decoded(word, encoding):
    assert read_content(f"a;{word}\n1;x\n2;y\n".encode(encoding)).columns == ["a", word]


def test_late_accent_in_a_windows_1252_file_is_decoded():
    assert read_content(("a,b\n" + "x,1\n" * 100_000 + "Größe,2\n").encode("cp1252"))["a"][-1] == "Größe"
