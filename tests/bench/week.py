"""A week of playtests: ten journals beside one, and a second question about exported files.

Times are the wall's, for a whole command with its start-up. All ten journals cover the same
minutes with other words, so merging them has to interleave every turn.
"""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bench.journal import measure
from tests.support.command import COMMAND
from tests.support.journals import write_journal
from tests.support.playtest import playtest
from tryll_capture.journal.write import records

JOURNALS, EXPORTS = 10, 3


def week(options):
    """Each journal has a tenth of --turns."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        (journals := folder / "journals").mkdir()
        files = [_record(journals, number, options.turns // 10) for number in range(JOURNALS)]
        questions = {
            "stats --by character": ("stats", "--by", "character"),
            "stats --by tag:build": ("stats", "--by", "tag:build"),
            "report": ("report", "-o", folder / "report.html"),
        }
        for title, words in questions.items():
            (one_s, one_mib), (ten_s, ten_mib) = (
                measure(COMMAND, [*words, source], files[0], options.rounds)
                for source in (files[0], journals)
            )
            yield f"{title}: {one_s:.2f} s, then {ten_s:.2f} s; {one_mib:.0f}, {ten_mib:.0f} MiB"
            yield f"{title} over ten journals, to one", ten_s / one_s, "<=", 12
            yield f"{title}, memory over ten journals", ten_mib / one_mib, "<=", 1.25
        yield from _second_question(folder, files[:EXPORTS], options.rounds)


def _record(folder, number, turns):
    def steps():
        yield records.Tag({"build": str(number // 5)})
        yield from playtest(turns, seed=number)

    return write_journal(folder / f"{number}.db", steps(), packed=True, turns=turns)


def _second_question(folder, journals, rounds):
    (exports := folder / "exports").mkdir()
    for journal in journals:
        line = [*COMMAND, "export", journal, "-o", exports / f"{journal.stem}.json"]
        subprocess.run(line, check=True, capture_output=True)
    command = ["env", f"XDG_CACHE_HOME={folder / 'cache'}", *COMMAND]
    first, _ = measure(command, ["stats", exports], journals[0])
    second, _ = measure(command, ["stats", "--by", "day", exports], journals[0], rounds)
    direct, _ = measure(command, ["stats", "--by", "day", *journals], journals[0], rounds)
    size, kept = (_mib(folder / each) for each in ("exports", "cache"))
    yield f"{size:.0f} MiB of exports: {first:.1f} s, then {second:.2f} s ({kept:.1f} MiB cached)"
    yield "a second question about exports, to one about their journals", second / direct, "<=", 1.5


def _mib(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 2**20
