"""Telling what an author changed in a text from what the game fills in anew for each turn.

A `Template` is what several versions of one text share, with a `GAP` wherever they differ. Two
templates are aligned by clause, and within like clauses by word. Then:

- fixed words against other fixed words are the author's change;
- anything against a gap alone is the turn's own lore or state, and is kept;
- fixed words and a gap together, against something else, cannot be told apart, and are refused;
- words that come or go right beside a gap are judged by how many versions show them.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby, product
from typing import NamedTuple

from rapidfuzz import fuzz, process

from tryll_protocol.errors import Refusal
from tryll_protocol.resending.edits import EDGE, Edit, quoted
from tryll_protocol.resending.removed import matches

GAP = "\1"

# Both units begin with their white space, so that a text reads the same when more is appended.
_CLAUSE = re.compile(r"\s*\S.*?(?:(?<=[.!?:;])(?=\s)|(?<=[。！？：；])|$)|\s+", re.MULTILINE)  # noqa: RUF001
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff"
_WORD = re.compile(rf"\s*(?:[^\W{_UNSPACED}]+|\S)|\s+")
_GAPS = re.compile(f"{GAP}+")

_ALIKE = 55
"""Out of 100: a clause and the same clause after an edit."""
_OF_A_KIND = 70
"""Out of 100: two values that the game puts into the same place."""
_CONTEXT = 60
_COLONS = (":", "\N{FULLWIDTH COLON}")


class Template:
    def __init__(self, versions: Collection[str]) -> None:
        """The versions may have gaps already."""
        reference, *others = (_CLAUSE.findall(text) for text in sorted(set(versions), key=_size))
        self.versions = 1 + len(others)
        """How many differ."""
        self.clauses: list[str] = []
        variants, gaps = _variation(reference, others)
        fixed: set[str] = set()
        for index, clause in enumerate(reference):
            shared = _shared_words(clause, variants[index]) if variants[index] else clause
            self.clauses += [GAP, shared] if index in gaps else [shared]
            if shared != GAP:
                fixed |= {clause, *variants[index]}
        if len(reference) in gaps:
            self.clauses.append(GAP)
        fillings = [
            [clause for clause in version if clause not in fixed and _is_wording(clause)]
            for version in (reference, *others)
        ]
        self.fillings = {clause for filling in fillings for clause in filling}
        """The clauses that were seen in its gaps."""
        self.most_fillings = max(map(len, fillings))
        """In any one version."""

    def __str__(self) -> str:
        return "".join(self.clauses)

    def has_filling_like(self, clause: str) -> bool:
        """Whether `clause` is more like what fills a gap than like any of the fixed text."""
        nearest = process.extractOne(
            clause, [*self.clauses, *self.fillings], scorer=fuzz.ratio, score_cutoff=_OF_A_KIND
        )
        return nearest is not None and nearest[2] >= len(self.clauses)


class Revision(NamedTuple):
    edits: list[Edit]
    kept: list[str]
    """Newer text that is not carried over, since it stands where each turn has its own."""


class _TemplateStretch(NamedTuple):
    """A stretch of the old template, and what becomes of it."""

    old: str
    new: str
    kept: tuple[str, ...] = ()
    is_loose: bool = False
    """It is whole clauses, which are like none on the other side."""


def revision(old: Template, new: Template) -> Revision:
    """Raises Refusal where the author's change and the turn's own text cannot be told apart."""
    was = [GAP if new.has_filling_like(clause) else clause for clause in old.clauses]
    now = [GAP if old.has_filling_like(clause) else clause for clause in new.clauses]
    pieces = [piece for piece in _by_clause(was, now) if piece.old or piece.new]
    for index, piece in enumerate(pieces):
        before, after = pieces[max(index - 1, 0) : index], pieces[index + 1 : index + 2]
        is_beside_a_gap = any(each.old == GAP for each in before + after)
        if piece.is_loose and piece.old != piece.new and is_beside_a_gap:
            is_under_a_heading = any(each.old.rstrip().endswith(_COLONS) for each in before)
            pieces[index] = _beside_a_gap(piece, old, new, is_under_a_heading)
    kept = [clause for piece in pieces for clause in piece.kept]
    known = now.count(GAP) - new.clauses.count(GAP)
    if kept and new.versions == 1 and known + len(kept) > old.most_fillings:
        raise _cannot_tell("".join(kept))  # it is more than any turn had there
    return Revision(list(_edits(pieces)), kept)


def _beside_a_gap(
    piece: _TemplateStretch, old: Template, new: Template, is_under_a_heading: bool
) -> _TemplateStretch:
    """Such text may be lore that every version on one side happens to have."""
    if has_words(piece.old) and has_words(piece.new):
        if 1 in (old.versions, new.versions):  # nothing shows where the gap begins
            raise _cannot_tell(piece.new)
        return piece
    holder, other = (new, old) if has_words(piece.new) else (old, new)
    is_filling = holder.versions == 1 or is_under_a_heading or not has_words(str(other))
    if is_filling or not has_words(piece.old + piece.new):
        return _TemplateStretch(
            piece.old, piece.old, tuple(filter(has_words, _CLAUSE.findall(piece.new)))
        )
    if holder.versions == 2 and holder.most_fillings < other.most_fillings:
        raise _cannot_tell(piece.old + piece.new)  # two may share it, and the gap has room for it
    return piece


def likeness(one: str, other: str) -> float:
    """How alike their fixed words are, out of 100."""
    one, other = (text.replace(GAP, "").strip() for text in (one, other))
    return fuzz.ratio(one, other) if one and other else 0


def has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def _is_wording(clause: str) -> bool:
    return GAP not in clause and has_words(clause)


def _may_be_filling(text: str) -> bool:
    """Words alone may be, and words between gaps, unless they are a heading for the next gap."""
    runs = text.split(GAP)
    is_enclosed = not (has_words(runs[0]) or has_words(runs[-1]))
    return len(runs) == 1 or (is_enclosed and not any(run.endswith(_COLONS) for run in runs))


def _size(text: str) -> tuple[int, str]:
    return len(text), text


def _differences(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[bool, slice, slice]]:
    """Each stretch of both, and whether it is the same in them."""
    for tag, i, i_end, j, j_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        yield tag == "equal", slice(i, i_end), slice(j, j_end)


def _variation(reference: list[str], others: list[list[str]]) -> tuple[list[set[str]], set[int]]:
    """What stands in other versions for each clause, and before which ones more may stand."""
    variants: list[set[str]] = [set() for _ in reference]
    gaps: set[int] = set()
    for other in others:
        for is_same, ours, theirs in _differences(reference, other):
            if is_same:
                continue
            block = other[theirs]
            if len(block) != ours.stop - ours.start:
                gaps.update(range(ours.start, ours.stop + 1))
            for index in range(ours.start, ours.stop):
                nearest = process.extractOne(reference[index], block, scorer=fuzz.ratio)
                variants[index].add(nearest[0] if nearest else "")
    return variants, gaps


def _shared_words(clause: str, variants: set[str]) -> str:
    """With gaps between them; or one gap, if a few versions could share as much by chance."""
    words = _WORD.findall(clause)
    shared, gaps = list(words), set()
    for variant in variants:
        for is_same, ours, _ in _differences(words, _WORD.findall(variant)):
            if not is_same:
                shared[ours] = [GAP] * (ours.stop - ours.start)
                gaps.add(ours.start)
    text = "".join(GAP * (index in gaps) + word for index, word in enumerate([*shared, ""]))
    longest_run = max(sum(map(has_words, _WORD.findall(run))) for run in text.split(GAP))
    return _GAPS.sub(GAP, text) if longest_run >= (2 if len(variants) > 2 else 4) else GAP


def _by_clause(old: list[str], new: list[str]) -> Iterator[_TemplateStretch]:
    # One gap is no sign of another's place, so gaps must not be what the two are aligned on.
    anchors = [clause if has_words(clause) or GAP not in clause else EDGE for clause in new]
    for is_same, was, now in _differences(old, anchors):
        if is_same:
            yield from (_TemplateStretch(clause, clause) for clause in old[was])
        else:
            yield from _by_likeness(old[was], new[now])


def _by_likeness(old: list[str], new: list[str]) -> Iterator[_TemplateStretch]:
    couples = product(range(len(old)), range(len(new)))
    score, i, j = max(((likeness(old[i], new[j]), i, j) for i, j in couples), default=(0, 0, 0))
    if score < _ALIKE:
        yield from _unaligned(old, new)
        return
    yield from _by_likeness(old[:i], new[:j])
    yield from _by_word(old[i], new[j])
    yield from _by_likeness(old[i + 1 :], new[j + 1 :])


def _by_word(old: str, new: str) -> Iterator[_TemplateStretch]:
    if GAP not in old + new and (matches(old, new) or matches(new, old)):
        yield _TemplateStretch(old, old)  # one has a secret cut out
        return
    was, now = ([GAP if GAP in word else word for word in _WORD.findall(c)] for c in (old, new))
    for is_same, ours, theirs in _differences(was, now):
        if is_same:
            yield from (_TemplateStretch(word, word) for word in was[ours])
        else:  # words that fill a gap are a value, and not worth a mention
            yield from (
                _TemplateStretch(each.old, each.new) for each in _unaligned(was[ours], now[theirs])
            )


def _unaligned(old: list[str], new: list[str]) -> Iterator[_TemplateStretch]:
    was, now = (
        _GAPS.sub(GAP, "".join(GAP if GAP in unit else unit for unit in units))
        for units in (old, new)
    )
    if was.count(GAP) == now.count(GAP):
        for index, (old_run, new_run) in enumerate(
            zip(was.split(GAP), now.split(GAP), strict=True)
        ):
            if index:
                yield _TemplateStretch(GAP, GAP)
            yield _TemplateStretch(old_run, new_run, is_loose=True)
    elif _may_be_filling(was) and _may_be_filling(now):
        yield _TemplateStretch(was, was, tuple(filter(_is_wording, new)))
    else:
        raise _cannot_tell(now if has_words(now) else was)


def _edits(pieces: list[_TemplateStretch]) -> Iterator[Edit]:
    """Each has the fixed text around it as its context, and so spares the same words elsewhere."""
    whole, end = EDGE + "".join(piece.old for piece in pieces) + EDGE, len(EDGE)
    for is_same, run in groupby(pieces, key=lambda piece: piece.old == piece.new):
        old, new, *_ = zip(*run, strict=True)
        start, end = end, end + sum(map(len, old))
        if is_same:
            continue
        before = whole[max(start - _CONTEXT, 0) : start].rpartition(GAP)[2]
        after = whole[end : end + _CONTEXT].partition(GAP)[0]
        edit = Edit("".join(old), "".join(new), before, after)
        if edit.old.split() == edit.new.split() and not (before and after):
            continue  # the white space around an empty gap
        place = before + edit.old + after
        if not (has_words(place) or EDGE in place):
            raise _cannot_tell(edit.new)
        yield edit


def _cannot_tell(text: str) -> Refusal:
    shown = quoted(text.strip().replace(GAP, "..."))
    return Refusal(f"cannot tell whether {shown} is your change or a turn's own lore or state")
