"""One short conversation through a real daemon: as Tryll would have it, or as Ollama had it."""

from itertools import count

from tests.support import scenes
from tests.support.command import PATIENCE_S
from tests.support.model_talk import CAPTURES
from tests.support.rig import Rig
from tests.support.talk import ask, create, done, session, token

QUESTION = "When do we sail?"
TOKENS = ["The", " sea", "'s", " a"]
PERSONA = "You are Odile, who runs the ferry."


class Game:
    """`turn(name)` gives a step for each of `TOKENS`; the turn ends when they run out."""

    def say(self, name="Odile"):
        for _ in self.turn(name):
            pass
        self.rig.command("flush")


class TryllGame(Game):
    def __init__(self, folder):
        self.rig = Rig(folder)
        self._ids, self._agents = count(2), {}

    def start(self, *flags):
        self.rig.start(*flags)
        self._agents = {}
        return self

    def turn(self, name="Odile"):
        if not self._agents:
            self.rig.play(session())
        if name not in self._agents:
            agent = self._agents[name] = next(self._ids)
            self.rig.play(create(agent, agent))
            if self.rig.status()["state"] == "capturing":
                self.rig.command("label", agent=str(agent), text=name)
        request, agent = next(self._ids), self._agents[name]
        self.rig.play(ask(request, agent, QUESTION))
        for words in TOKENS:
            yield self.rig.play(token(request, agent, words))
        talk = scenes.talk(scenes.prompt(QUESTION, system=PERSONA), "".join(TOKENS))
        self.rig.play(done(request, agent, scenes.report(talk), tokens_generated=4))

    def quit(self):
        self.rig.hang_up()
        self._agents = {}


class OllamaGame(Game):
    """Both ends say the bytes that real Ollama and its SDK said."""

    def __init__(self, folder):
        self.rig = Rig(folder)
        self.rig.upstream = self.rig.upstream.replace("tcp", "http")
        self.rig.game_scheme = "http"

    def start(self, *flags):
        self.rig.start(*flags)
        return self

    def turn(self, name="Odile"):
        reads = CAPTURES["ollama ollama_chat streamed"]["reads"]
        request, *answer = (data.encode("latin-1") for _, data in reads)
        first, _, rest = request.partition(b"\r\n")
        game = self.rig.dial()
        game.socket.sendall(b"%b\r\nX-Tryll-Character: %b\r\n%b" % (first, name.encode(), rest))
        server = self.rig.accepted.get(timeout=PATIENCE_S)
        heard = b""
        while not heard.endswith(request[-20:]):
            heard += server.read(1)
        for number, data in enumerate(answer):
            server.socket.sendall(data)
            assert game.read(len(data)) == data
            if number < len(TOKENS):
                yield
        game.close()
        server.close()
