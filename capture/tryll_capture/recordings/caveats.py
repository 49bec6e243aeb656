"""What someone who reads turns should be told beside them, since it is not in them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from tryll_capture.journal.read.source import Source
from tryll_capture.recordings.reader import TurnReader
from tryll_protocol.analysis.filters import Filter
from tryll_protocol.errors import Refusal
from tryll_protocol.text import plural


def project_caveat(source: Source) -> str:
    """What other projects have in the same journal. It names them, so it goes into no file."""
    left_out = source.project.turns_left_out() if source.project.others else None
    if not left_out:
        return ""
    whose = ", ".join(
        f"{plural(turns, 'turn')} of {name or 'no known project'}"
        for name, turns in left_out.most_common()
    )
    return (
        f"this holds only {source.project.name or 'what was recorded in no project'}, and leaves"
        f" out {whose}; run it in another project's folder for that one, or add"
        f' --journal "{source.snapshot.path}" for all'
    )


def filter_caveats(readers: list[TurnReader], filter: Filter) -> Iterator[str]:
    """Turns that the user may have meant, and that the filter leaves out."""
    if filter.agent and ":" not in filter.agent and not filter.epoch:
        for name, count in _earlier_sessions(readers, filter.agent).items():
            yield (
                f"--agent {filter.agent} takes only the newest such agent, and leaves out"
                f' {plural(count, "earlier session")}; --character "{name}" takes them all'
            )
    shared = filter.character and readers[0].characters.sharing_with(filter.character)
    if shared:
        yield (
            f"{filter.character} is ambiguous: several agents share that graph, so those with no"
            f' label cannot be told apart, and are all "{shared}"; `label` names them'
        )


def _earlier_sessions(readers: list[TurnReader], agent: str) -> Counter[str]:
    """For the character that `agent` is in each recording, if it has any."""
    sessions: Counter[str] = Counter()
    for reader in readers:
        with suppress(Refusal):
            chosen = reader.source.agent(agent)
            name = reader.character(chosen)
            earlier = (other for other in reader.source.agents() if other.epoch < chosen.epoch)
            epochs = {other.epoch for other in earlier if reader.character(other) == name}
            sessions.update([name] * len(epochs))
    return sessions
