"""Archives, encodings and limits."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pytest

from wmprobe.errors import UserError
from wmprobe.graphs import limits
from wmprobe.graphs.read import read_graph

TEXT = "source,target\nZoë,Köln\nKöln,c\n"
EDGES = [("Zoë", "Köln"), ("Köln", "c")]


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred(files):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:bz2") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


PACKERS = [
    gzip.compress,
    bz2.compress,
    lzma.compress,
    lambda data: zipped({"x/data.csv": data, "__MACOSX/x/._data.csv": "", "README.txt": "Hello"}),
    lambda data: zipped({"edges.csv.gz": gzip.compress(data), "nodes.csv": "id\n"}),
    lambda data: tarred({"x/out.x": data, "x/meta.x": b"name: x", "x/README.x": b"Hello"}),
]


@pytest.mark.parametrize("pack", PACKERS)
def test_packed_files(read, pack):
    assert list(read(pack(TEXT.encode())).edges) == EDGES


@pytest.mark.parametrize("pack", PACKERS)
def test_packed_files_that_are_cut_short(read, pack):
    with pytest.raises(UserError, match="cut short"):
        read(pack(TEXT.encode())[:-9])


@pytest.mark.parametrize("pack", PACKERS)
def test_unpacked_size_is_limited(read, pack, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 50_000)
    with pytest.raises(UserError, match="unpacks to more"):
        read(pack(b"a b\n" * 20_000))


def test_several_members_need_a_choice(read):
    archive = zipped({"x/a.csv": "1 2\n", "x/b.csv": TEXT})
    with pytest.raises(UserError, match=r"a\.csv.*b\.csv.*--member"):
        read(archive)
    assert list(read(archive, member="b.csv").edges) == EDGES
    with pytest.raises(UserError, match="Did you mean"):
        read(archive, member="x/c.csv")


@pytest.mark.parametrize(
    ("encoding", "said"),
    [("utf-8", "utf-8"), ("utf-16", "utf-16"), ("utf-32", "utf-32"), ("cp1252", "windows-1252")],
)
def test_encodings_that_show_themselves(read, encoding, said):
    graph = read(TEXT.encode(encoding))
    assert list(graph.edges) == EDGES
    assert graph.graph["notes"][0].startswith(f"Decoded as {said}")


@pytest.mark.parametrize(
    ("content", "name"),
    [(TEXT.encode("cp1252"), "Zoë"), (TEXT.encode() + "Zoë,d\n".encode("cp1252"), "ZoÃ«")],
)
def test_a_guessed_encoding_is_pointed_out(read, content, name):
    notes = read(content).graph["notes"]
    assert any(f"line 2 has {name!r}" in note and "--encoding" in note for note in notes)


@pytest.mark.parametrize(
    ("name", "encoding"), [("Москва", "cp1251"), ("北京", "gbk"), ("Köln", "utf-16-be")]
)
def test_other_encodings_must_be_named(read, name, encoding):
    content = f"source,target\na,{name}\n".encode(encoding)
    try:
        said = read(content).graph["notes"][0]
    except UserError as error:
        said = str(error)
    assert "line " in said and "--encoding" in said
    assert name in read(content, encoding=encoding)


def test_xml_may_declare_its_encoding(read):
    content = (
        '<?xml version="1.0" encoding="koi8-r"?><gexf><edge source="Москва" target="b"/></gexf>'
    )
    assert "Москва" in read(content.encode("koi8-r"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a b\nb c\0\0\0", "line 2: a NUL"),
        (b"\x80\x04\x95", "pickle"),
        (zipped({"[Content_Types].xml": "", "word/document.xml": ""}), "spreadsheet or a document"),
        (zipped({"[Content_Types].xml": "", "xl/workbook.xml": ""}), "workbook is damaged"),
        (zipped({}), "no edges"),
    ],
    ids=range(5),
)
def test_what_is_not_text_is_refused(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_a_huge_file_is_refused_unread(tmp_path):
    path = tmp_path / "huge"
    with path.open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(UserError, match="larger than the limit"):
        read_graph(path)


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"a b\n")))),
        "<graphml>" + "<a>" * 5000,
        "graph [ " + "a [ " * 5000,
        "[" * 5000,
        "a," * limits.LINE_CHARACTERS,
        "*Vertices 99999999999\n*Arcs\n1 2\n",
        "p edge 99999999999 1\ne 1 2\n",
        "% sym unweighted\n% 1 99999999999 99999999999\n1 2\n",
        "%%MatrixMarket matrix coordinate pattern general\n99999999999 99999999999 1\n1 2\n",
    ],
    ids=range(9),
)
def test_nesting_lines_and_declared_nodes_are_limited(read, content):
    with pytest.raises(UserError, match="the limit of"):
        read(content)


@pytest.mark.parametrize("content", ["a b\nb c\nc d\n", '[["a", "b"], ["c", "d"]]'])
def test_nodes_are_limited(read, content, monkeypatch):
    monkeypatch.setattr(limits, "NODES", 3)
    with pytest.raises(UserError, match="more nodes than the limit"):
        read(content)


def test_a_graph_too_large_to_build_can_be_sampled(read):
    content = f"p edge {limits.WHOLE_NODES + 1} 2\ne 1 2\ne 2 3\n"
    with pytest.raises(UserError, match="--nodes"):
        read(content)
    assert list(read(content, nodes=3)) == ["1", "2", "3"]


@pytest.mark.parametrize(
    "doctype",
    ['[<!ENTITY x "a">]', '[<!ENTITY x SYSTEM "beside.txt">]', 'SYSTEM "beside.dtd"'],
)
def test_xml_entities_are_not_expanded(read, doctype):
    with pytest.raises(UserError, match="entities"):
        read(f'<!DOCTYPE gexf {doctype}>\n<gexf><edge source="&x;" target="b"/></gexf>')


def test_a_plain_doctype_and_escapes_are_read(read):
    graph = read('<!DOCTYPE gexf>\n<gexf><edge source="a&amp;&#233;" target="b"/></gexf>')
    assert list(graph) == ["a&é", "b"]
