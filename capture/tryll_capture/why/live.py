"""What `why` asks of a live model server: the experiment, and new answers to an edited prompt.

Requests go straight to the one server that was named, never through the relay, so no playtest gains
a turn. A tool call in an answer is only looked at.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tryll_capture.model_client import ModelClient, Reply
from tryll_capture.system.address import Endpoint
from tryll_protocol.errors import Refusal, TryllError
from tryll_protocol.providers.model import ModelAnswer
from tryll_protocol.text import plural
from tryll_protocol.turns.details import dollars
from tryll_protocol.turns.price import TokenUse, cost_at, listed_cost
from tryll_protocol.turns.turn import Turn
from tryll_protocol.why.experiment import DEFAULT_BUDGET, Experiment, Stage
from tryll_protocol.why.explanation import Cause, Explanation, conclusion, explain
from tryll_protocol.why.parts import Part, parts_of
from tryll_protocol.why.past import Past
from tryll_protocol.why.question import Question
from tryll_protocol.why.request import EditableRequest
from tryll_protocol.why.sources import trail_of

_FAILURES_IN_A_ROW = 4
_CHARACTERS_A_TOKEN = 4


class LiveServer:
    """The server that the user named. It is no Struct, so that its key cannot be serialised."""

    def __init__(self, url: str, *, key: str = "", model: str = "", timeout_s: float = 300) -> None:
        """`model` replaces the recorded one. Raises TryllError for a URL that is not HTTP."""
        self.endpoint, self.model = Endpoint.parse(url), model
        if not self.endpoint.is_http:
            raise Refusal("--upstream takes a model server's URL, such as http://127.0.0.1:11434")
        self._key, self._timeout_s = key, timeout_s

    def client(self, warn: Callable[[str], None]) -> ModelClient:
        return ModelClient(self.endpoint, key=self._key, timeout_s=self._timeout_s, warn=warn)


class SearchProgress(NamedTuple):
    calls: int
    budget: int
    stage: Stage


class CauseSearch:
    """One experiment. `explanation` is valid at every moment, also after a cancel or an error."""

    def __init__(
        self, question: Question, server: LiveServer, budget: int = DEFAULT_BUDGET
    ) -> None:
        """It sends nothing. Raises Refusal if the turn's request was not kept whole."""
        self._question, self._server, self._budget = question, server, budget
        self._request = EditableRequest(question.turn, question.node, server.model)
        # A text that stands in several places is one suspect, or each copy would hide the others.
        copies: dict[tuple[str, bool], list[Part]] = {}
        for part in filter(self._request.can_leave_out, parts_of(question.turn, question.node)):
            copies.setdefault((part.text, part.kind == "player"), []).append(part)
        self._suspects = list(copies.values())
        firsts = [parts[0] for parts in self._suspects]
        players = [index for index, part in enumerate(firsts) if part.kind == "player"]
        self._experiment = Experiment(_weights(question, firsts), last=players, budget=budget)
        self._models: set[str] = set()
        self._failures = 0
        self.calls = 0

    @property
    def answers(self) -> int:
        """The calls that were answered."""
        return self._experiment.trials

    @property
    def plan(self) -> str:
        """To be told before `run`: how many calls at most go where, and what they may cost."""
        turn, node = self._question.turn, self._question.node
        written = sum(len(message.content) for message in node.prompt)
        use = TokenUse(
            node.prompt_tokens or written // _CHARACTERS_A_TOKEN,
            node.output_tokens or len(node.text) // _CHARACTERS_A_TOKEN,
        )
        model, endpoint = self._server.model or node.model, self._server.endpoint
        if turn.price and not self._server.model:
            cost: float | None = cost_at(turn.price, use)
        else:
            # A recorded local model says nothing of another server's price.
            is_local = node.is_self_hosted and not endpoint.is_secure
            cost = listed_cost(
                [use], model, str(endpoint), turn.started_at, is_self_hosted=is_local
            )
        price = "Their cost is unknown: no price is listed for that model there."
        if cost is not None:
            price = f"They will likely cost no more than {dollars(cost * self._budget)}."
        calls, size = plural(self._budget, "call"), plural(use.prompt + use.output, "token")
        target = f"{endpoint} ({model})" if model else endpoint
        return f"At most {calls} will go to {target}, each of up to about {size}. {price}"

    async def run(
        self,
        on_progress: Callable[[SearchProgress], None] = lambda progress: None,
        warn: Callable[[str], None] = lambda warning: None,
    ) -> None:
        """Raises TryllError if the server is down or refuses."""

        def on_busy(warning: str) -> None:
            self._count_failure(warning.partition(";")[0])
            if self._experiment.next_trial() is None:
                raise TryllError("the server is busy, and the budget is spent; try again later")
            warn(warning)
            self.calls += 1

        async with self._server.client(on_busy) as client:
            while (trial := self._experiment.next_trial()) is not None:
                left_out = [part for index in trial for part in self._suspects[index]]
                body = self._request.without(left_out, self._question.tool)
                self.calls += 1
                self._take(await client.send(self._request.exchange, body))
                on_progress(SearchProgress(self.calls, self._budget, self._experiment.stage))

    def explanation(self, past: Past) -> Explanation:
        question, outcome = self._question, self._experiment.outcome
        parts = [part for index in outcome.parts for part in self._suspects[index]]
        found = explain(question, past)
        found.calls, found.verdict = self.calls, outcome.verdict
        found.conclusion = conclusion(question, outcome, self.calls)
        found.notes = [*self._request.notes, *self._other_models()]
        if outcome.verdict == "cause":
            found.cause = Cause(
                parts=parts,
                needs_all=outcome.needs_all,
                with_=outcome.with_,
                without=outcome.without,
                trails=[trail_of(question, part, past) for part in parts],
            )
        else:
            found.suspects = parts
        return found

    def _take(self, reply: Reply) -> None:
        """A failed call is no evidence either way."""
        if not reply.error:
            self._failures = 0
            self._models.add(reply.answer.model or self._server.model)
            self._experiment.record(self._question.happens_in(reply.answer))
        elif not self.answers and 400 <= reply.status < 500:
            raise TryllError(f"the recorded prompt was refused: {reply.error}")
        else:
            self._count_failure(reply.error)

    def _count_failure(self, error: str) -> None:
        self._experiment.forfeit()
        self._failures += 1
        has_nothing = not self.answers and self._experiment.next_trial() is None
        if self._failures == _FAILURES_IN_A_ROW or has_nothing:
            raise TryllError(f"{plural(self._failures, 'call')} in a row failed: {error}")

    def _other_models(self) -> list[str]:
        turn, recorded = self._question.turn, self._question.node.model
        others = sorted(self._models - {"", recorded})
        if others:
            return [
                f"The model differs: {', '.join(others)} answered here, and"
                f" {recorded or 'an unnamed one'} in the game. Its reasons may differ too."
            ]
        if not turn.translated_from:
            return ["In the game Tryll ran the model, so this model differs at least in its setup."]
        return []


async def try_again(
    turn: Turn, step: int, contents: Sequence[str], server: LiveServer, samples: int = 3
) -> list[ModelAnswer]:
    """New answers to the prompt of `turn.nodes[step]`, with `contents` as its messages' texts.

    Raises TryllError if they do not fit that prompt, or the server is down or refuses.
    """
    if step not in range(len(turn.nodes)) or not turn.nodes[step].prompt:
        raise Refusal(f"no prompt is recorded for that node of {turn.id}")
    request = EditableRequest(turn, turn.nodes[step], server.model)
    body, answers = request.with_contents(contents), []
    async with server.client(lambda warning: None) as client:
        for _ in range(samples):
            reply = await client.send(request.exchange, body)
            if reply.error:
                raise TryllError(reply.error)
            answers.append(reply.answer)
    return answers


def _weights(question: Question, parts: list[Part]) -> list[float]:
    """The parts that have the words start with as much suspicion as all the others together.

    So does the player's line, once its turn has come.
    """
    has_words = [any(each.find(part.text) for each in question.wordings) for part in parts]
    favoured = max(len(parts) / max(sum(has_words), 1), 1)
    return [
        len(parts) if part.kind == "player" else favoured if is_source else 1
        for part, is_source in zip(parts, has_words, strict=True)
    ]
