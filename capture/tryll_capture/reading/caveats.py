"""What someone who reads turns should be told beside them, since it is not in them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from tryll_capture.journal.records import Refusal
from tryll_capture.reading.reader import TurnReader
from tryll_protocol.analysis.filters import Filter
from tryll_protocol.text import plural


def filter_caveats(readers: list[TurnReader], filter: Filter) -> Iterator[str]:
    """Turns that the user may have meant, and that the filter leaves out."""
    left_out: Counter[str] = Counter()
    for reader in readers if filter.agent and ":" not in filter.agent and not filter.epoch else ():
        with suppress(Refusal):
            chosen = reader.source.agent(filter.agent)
            name = reader.character(chosen)
            others = (agent for agent in reader.source.agents() if agent.epoch < chosen.epoch)
            left_out[name] += len({each.epoch for each in others if reader.character(each) == name})
    for name, count in (+left_out).items():
        yield (
            f"--agent {filter.agent} takes only the newest such agent, and leaves out"
            f' {plural(count, "earlier session")}; --character "{name}" takes them all'
        )
    if filter.character and (shared := readers[0].characters.sharing_with(filter.character)):
        yield (
            f"several agents were made like {filter.character}, so those with no label cannot be"
            f' told apart, and are all "{shared}"; `label` names them'
        )
