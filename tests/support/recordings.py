"""Random recordings, for properties that must hold of any."""

from hypothesis import strategies as st

from tests.support.scenes import GRAPH, ack, chat, update
from tests.support.talk import ask, create, done, error, m, session, token
from tryll_capture.journal.write.records import Gap, Mark, Pause, Resume

AGENTS = (7, 8)

_MOVES = {
    "chat": lambda r, a: chat(r, "earlier", "yes", f"line {r}", f"answer {r}", agent=a),
    "stream": lambda r, a: [ask(r, a, "?"), *(token(r, a, f"w{n} ") for n in range(5)), done(r, a)],
    "unanswered": lambda r, a: ask(r, a, "anyone?"),
    "begun": lambda r, a: [ask(r, a, "so"), *[token(r, a, "well ")] * 3],
    "more": lambda r, a: [token(0, a, "and ")] * 3,
    "other node": lambda r, a: [token(0, a, "psst ", node_name="aside")] * 3,
    "retold": lambda r, a: token(0, a, "no, wait", is_delta=False),
    "end": lambda r, a: done(0, a),
    "straggler": lambda r, a: token(r - 1, a, "late"),
    "busy": lambda r, a: [ask(r, a, "hey"), error(r, 3004, a)],
    "assign": lambda r, a: [update(r, "mood", f"mood {r}", agent=a), ack(r, a)],
    "refused": lambda r, a: [update(r, "mood", "never", agent=a), error(r, 3013)],
    "evict": lambda r, a: [m("EvictAgentKvCacheRequest", request_id=r, agent_id=a), ack(r, a)],
    "speech": lambda r, a: m(
        "WireTranscriptUpdate", voice_input_id=1, text="?", kind="UtteranceFinal"
    ),
    "overflow": lambda r, a: Gap(0, 1_767_323_045_000_000, "overflow", 3),
    "pause": lambda r, a: [Pause(), done(0, a), ask(r, a, "unheard"), Resume()],
    "mark": lambda r, a: Mark(f"mark {r}"),
    "reconnect": lambda r, a: ["hangup", _opening()],
}


def _opening():
    return [*session(), *(create(agent - 5, agent, graph=GRAPH) for agent in AGENTS)]


def _steps(moves):
    played = (_MOVES[move](10 + number, agent) for number, (move, agent) in enumerate(moves))
    return [_opening(), *played]


recordings = st.lists(
    st.tuples(st.sampled_from(list(_MOVES)), st.sampled_from(AGENTS)), min_size=8, max_size=30
).map(_steps)
