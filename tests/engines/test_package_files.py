import re

from tests.support.engines import UNITY, compile_csharp

GAME = """
static class Game { static void Play() => TryllCapture.Capture.Mark("a spoiler"); }
"""


def test_every_file_and_folder_has_a_meta_file_with_its_own_guid():
    metas = set(UNITY.rglob("*.meta"))
    assets = set(UNITY.rglob("*")) - metas
    assert metas == {asset.with_name(f"{asset.name}.meta") for asset in assets}
    guids = {re.search("guid: ([0-9a-f]{32})\n", meta.read_text("utf-8"))[1] for meta in metas}
    assert len(guids) == len(metas)


def test_a_release_build_holds_the_recorder_only_if_asked(built, tmp_path):
    (tmp_path / "Game.cs").write_text(GAME, encoding="utf-8")
    sources = [*UNITY.glob("Runtime/*.cs"), tmp_path / "Game.cs"]
    references = [built / "Stubs.dll", built / "TryllCapture.Core.dll"]
    signs = (b"TryllCapture.Core", b"TryllRedirect", "a spoiler".encode("utf-16-le"))

    for symbols, is_held in ((["TRYLL_CLIENT"], False), (["TRYLL_CLIENT", "TRYLL_CAPTURE"], True)):
        player = compile_csharp(tmp_path / "Player.dll", sources, references, symbols).read_bytes()
        assert [sign in player for sign in signs] == [is_held] * len(signs)
