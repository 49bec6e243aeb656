"""flatc is the judge: its C++, its C# and its .bfbs must all give the same schema."""

import math
import re

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.flatc import BFBS, CORE_FBS, CPP, CSHARP, generate
from tests.support.plugins import LATER, large_schema, write
from tryll_protocol.errors import FormatError
from tryll_protocol.tryll.schema.bfbs import read_bfbs
from tryll_protocol.tryll.schema.core import CORE
from tryll_protocol.tryll.schema.cpp import read_cpp
from tryll_protocol.tryll.schema.csharp import read_csharp
from tryll_protocol.tryll.schema.model import Field, Member, MessageType

FLAGS = {"cpp": CPP, "csharp": CSHARP, "bfbs": BFBS}


def texts(folder):
    return {path.name if path.suffix == ".h" else str(path): path.read_text(encoding="utf-8")
            for path in folder.rglob("*.*")}  # fmt: skip


def derive(form, folder, schemas, flags=None, edit=str):
    generate(flags or FLAGS[form], folder, *schemas)
    if form == "bfbs":
        path = next(folder.glob("messages.bfbs"), None) or next(folder.glob("*.bfbs"))
        return read_bfbs(path.read_bytes(), path.name)
    sources = {name: edit(text) for name, text in texts(folder).items()}
    return (read_cpp if form == "cpp" else read_csharp)(sources, "the plugin")


def same(one, other):
    """Compared as bytes, since a default of NaN does not equal itself."""
    return msgspec.msgpack.encode(one) == msgspec.msgpack.encode(other)


def small(tmp_path, types):
    root = "union Body { Hello } table Message { body:Body; } root_type Message;"
    write(tmp_path, {"small.fbs": f"namespace Tryll; {types} {root}"})
    return [tmp_path / "small.fbs"]


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    return derive("bfbs", tmp_path_factory.mktemp("bfbs"), LATER)


@pytest.fixture(scope="module")
def later_files(tmp_path_factory):
    return {form: generate(FLAGS[form], tmp_path_factory.mktemp(form), *LATER) for form in FLAGS}


def fields(schema, table):
    return {field.name: field for field in schema.tables[table].fields}


@pytest.mark.parametrize("form", ["cpp", "csharp"])
@pytest.mark.parametrize(
    "edit",
    [str, lambda text: text.replace("\n", "\r\n"), lambda text: text.replace("  ", "\t")],
    ids=["as generated", "crlf", "tabs"],
)
def test_generated_code_gives_the_schema_of_the_bfbs(form, edit, later, tmp_path):
    assert same(derive(form, tmp_path, LATER, edit=edit), later)


@pytest.mark.parametrize(
    ("form", "extra"),
    [
        ("cpp", "--scoped-enums"),
        ("cpp", "--gen-mutable --reflect-names --gen-name-strings"),
        ("cpp", "--cpp-std c++17"),
        ("cpp", "--no-emit-min-max-enum-values"),
        ("csharp", "--gen-mutable --cs-global-alias"),
        ("csharp", "--gen-onefile"),
        ("csharp", "--cs-gen-json-serializer"),
        ("bfbs", "--bfbs-comments --bfbs-builtins"),
    ],
)
def test_other_flatc_flags_change_nothing(form, extra, later, tmp_path):
    assert same(derive(form, tmp_path, LATER, [*FLAGS[form], *extra.split()]), later)


@pytest.mark.parametrize(
    ("form", "flags"),
    [
        ("cpp", CPP),
        ("cpp", (*CPP, "--scoped-enums")),
        ("cpp", ("--cpp", "--scoped-enums")),
        ("cpp", (*CPP, "--cpp-std", "c++17")),
        ("csharp", CSHARP),
    ],
)
@pytest.mark.parametrize("namespace", ["namespace Tryll;", ""])
def test_types_outside_any_namespace(form, flags, namespace, tmp_path):
    text = f"""
        enum Mood : ubyte {{ Calm, Angry }} enum Wide : long {{ Low = -5, Nil = 0 }}
        table Part {{ mood:Mood = Angry; }} union Pick {{ Part }} {namespace}
        table Hello {{
            moods:[Mood]; wides:[Wide]; maybe:Mood = null; part:Part; parts:[Part]; pick:Pick;
            sizes:[ushort]; words:[string];
        }}
        union Body {{ Hello }} table Message {{ body:Body; }} root_type Message;
    """
    schemas = [write(tmp_path, {"global.fbs": text}) / "global.fbs"]
    derived = derive(form, tmp_path / form, schemas, flags)
    assert fields(derived, "Hello")["wides"] == Field("wides", 1, "i64", "Wide", vector=True)
    assert derived == derive("bfbs", tmp_path / "bfbs", schemas)


@pytest.mark.parametrize("seed", [1, 2])
def test_the_three_forms_agree_at_trylls_scale(seed, tmp_path):
    schemas = [write(tmp_path, {"large.fbs": large_schema(seed)}) / "large.fbs"]
    cpp, csharp, bfbs = (derive(form, tmp_path / form, schemas) for form in FLAGS)
    assert (tmp_path / "cpp/large_generated.h").stat().st_size > 1_400_000
    assert len(bfbs.messages) == 96
    assert cpp == csharp == bfbs


@pytest.mark.parametrize("form", FLAGS)
def test_the_built_in_core_is_what_flatc_makes_of_the_same_tables(form, tmp_path):
    derived = derive(form, tmp_path, [CORE_FBS])
    assert (derived.messages, derived.enums) == (CORE.messages, CORE.enums)
    assert derived.unions == CORE.unions
    for name, table in CORE.tables.items():
        assert derived.tables[name].fields == table.fields


def test_slots_are_explicit_and_keep_their_gaps(later):
    assert [f.slot for f in later.tables["CannedResponseParams"].fields] == [0, 2]
    slots = {name: field.slot for name, field in fields(later, "Shuffled").items()}
    assert slots == {"first": 0, "choice": 2, "near_last": 5, "last": 6}


def test_defaults_and_optional_scalars(later):
    default = {name: field.default for name, field in fields(later, "Scalars").items()}
    assert (default["yes"], default["i64"], default["mood"]) == (1, -(2**63), 6)
    assert (default["binary"], default["near"], default["senses"]) == (0.25, -math.inf, 512)
    assert math.isnan(default["lost"])
    assert {field.default for field in later.tables["SamplingOverrides"].fields} == {None}


def test_names_are_the_schemas_own(later):
    assert {"class", "operator", "params", "endOffset", "trailing_"} < fields(later, "Names").keys()
    assert later.enums["Mood"][6] == "default"
    assert fields(later, "Vectors")["moods"] == Field("moods", 6, "i8", "Mood", vector=True)


def test_a_type_keeps_its_namespace_only_where_two_share_a_name(later):
    assert later.unions["NodeParams"] == {
        1: Member("GenerateParams", "GenerateParams"),
        2: Member("CannedResponseParams", "CannedResponseParams"),
        3: Member("Bounded", "Tryll.NodeParams.Limits"),
        9: Member("Tryll_Limits", "Tryll.Limits"),
    }


def test_marks_carry_over_by_name_and_a_new_type_has_none(later):
    assert later.messages[8] == MessageType("AnswerText", "AnswerText", "in", "concat")
    assert later.messages[97] == MessageType("Whisper", "Whisper", None, None)
    bulk = {(name, f.name) for name, table in later.tables.items() for f in table.fields if f.bulk}
    assert bulk == {
        ("CreateStringStorageRequest", "strings"),
        ("DialogSnapshot", "interactions"),
        ("TtsAudioFrame", "pcm"),
    }


@pytest.mark.parametrize("form", FLAGS)
@pytest.mark.parametrize(
    ("types", "complaint"),
    [
        ("struct P { x:int; } table Hello { at:P; }", r"hello\.at is a struct"),
        ("struct P { x:[int:2]; } table Hello { at:[P]; }", r"hello\.at is a struct"),
        ("table A {} union U { A } table Hello { u:[U]; }", r"hello\.u is a vector of unions"),
        ("union U { S:string } table Hello { u:U; }", r"u\.s is a union member that is not a"),
        (
            "struct P { x:int; } union U { P } table Hello { u:U; }",
            r"u\.p is a \w+|\.p is a struct",
        ),
    ],
)
def test_an_unsupported_construct_is_named_with_its_file(form, types, complaint, tmp_path):
    with pytest.raises(FormatError, match=rf"(?i)^.*\.(h|cs|bfbs): tryll\S*({complaint})"):
        derive(form, tmp_path / "out", small(tmp_path, types))


@pytest.mark.parametrize("form", ["cpp", "bfbs"])
@pytest.mark.parametrize("attribute", ["offset64", "vector64"])
def test_wide_offsets_are_refused(form, attribute, tmp_path):
    with pytest.raises(FormatError, match=r"Hello\.v is a 64-bit offset"):
        derive(form, tmp_path / "out", small(tmp_path, f"table Hello {{ v:[int] ({attribute}); }}"))


@pytest.mark.parametrize("form", FLAGS)
def test_another_programs_schema_is_refused(form, tmp_path):
    write(tmp_path, {"monster.fbs": "table Monster { hp:int; } root_type Monster;"})
    with pytest.raises(FormatError, match="no root table Message"):
        derive(form, tmp_path / "out", [tmp_path / "monster.fbs"])


@pytest.mark.parametrize(
    ("form", "old", "new", "complaint"),
    [
        ("cpp", "VT_TEMPERATURE, 0.7f", "VT_TEMPERATURE, kWarm", "`kWarm` as the f32 value of"),
        ("cpp", "return GetField<int32_t>(VT_MOST, 10);", "return 0;", "Limits's VT_MOST"),
        ("cpp", "GetField<int32_t>(VT_MOST", "Fetch<int32_t>(VT_MOST", "accessor of Tryll.Limits"),
        ("cpp", "VT_MOST = 4", "VT_MOST = 5", "impossible vtable offset 5"),
        ("cpp", "VT_PITCH = 6", "VT_PITCH = 4", "VoiceProfile has two fields in slot 0"),
        ("cpp", "struct Whisper FLAT", "struct Other FLAT", "needs Tryll.Whisper, which no file"),
        ("cpp", "}  // namespace Tryll\n", "", "it ends inside"),
        ("csharp", "Most { get { int o", "Most { get { var o", "slot 0 of Tryll.Limits"),
        ("csharp", "CreateWhisper(", "MakeWhisper(", "CreateWhisper takes 0"),
        ("csharp", "Merry = 5", "Merry = Calm + 5", "`Calm + 5` as the i8 value of Tryll.Mood"),
        ("csharp", "public struct Whisper", "} } public struct Whisper", "never opened"),
    ],
)
def test_code_that_cannot_be_read_is_never_guessed_at(form, old, new, complaint, later_files):
    sources = {name: text.replace(old, new) for name, text in texts(later_files[form]).items()}
    with pytest.raises(FormatError, match=rf"^.*\.(h|cs): .*{re.escape(complaint)}"):
        (read_cpp if form == "cpp" else read_csharp)(sources, "the plugin")


@pytest.mark.parametrize("form", ["cpp", "csharp"])
def test_two_copies_of_a_release_are_one_but_two_releases_are_refused(form, later, later_files):
    read, sources = read_cpp if form == "cpp" else read_csharp, texts(later_files[form])
    copy = {f"old/{name}": text for name, text in sources.items()}
    assert same(read(sources | copy, "the plugin"), later)
    older = {name: text.replace("0.7f", "0.8f") for name, text in copy.items()}
    with pytest.raises(FormatError, match="GenerateParams is declared differently in old/"):
        read(sources | older, "the plugin")


@pytest.mark.parametrize(
    "types",
    [
        "namespace; enum E : int { A } table Hello { e:E; es:[E]; next:Hello; }",
        "namespace a.b.c; table X { x:int; } namespace Game.Net; table Hello { x:a.b.c.X; }",
        "table A {} union U { A } table Hello { union:U; template:U; all_gone:U (deprecated); }",
        "table Hello { only:int (deprecated); }",
        'table In { x:int; } table Hello { nested:[ubyte] (nested_flatbuffer: "In"); }',
        'table Hello { flex:[ubyte] (flexbuffer); id:uint (hash: "fnv1_32"); k:short (key); }',
        'attribute "log"; table Hello (log: "}") { v:[float] (log, force_align: 16); }',
        "enum E : ubyte { E_A, MIN, MAX, ANY } table Hello { e:E = MAX; hello:float = -0.5; }",
        'union Inner { Hello, Message } table Hello { inner:Inner; } file_identifier "TR{L";',
    ],
)
def test_the_three_forms_agree_on_odd_schemas(types, tmp_path):
    cpp, csharp, bfbs = (derive(form, tmp_path / form, small(tmp_path, types)) for form in FLAGS)
    assert cpp == csharp == bfbs


@given(st.data())
def test_a_damaged_bfbs_is_read_or_refused_but_never_crashes(later_files, data):
    whole = bytearray((later_files["bfbs"] / "messages.bfbs").read_bytes())
    places = st.integers(0, len(whole) - 1)
    for place, byte in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), max_size=4)):
        whole[place] = byte
    try:
        outcome = read_bfbs(bytes(whole[: data.draw(st.none() | places)]), "x.bfbs").messages
    except FormatError as error:
        outcome = str(error).startswith("x.bfbs: ")
    assert outcome
