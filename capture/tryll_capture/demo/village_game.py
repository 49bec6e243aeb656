"""A simulated game that uses a model server as untidily as real mods do.

It has one base URL and names nobody in a header. Each shape of talk lays out its requests in its
own way, and a summary of a talk comes back in the character's later prompts.
"""

import json
from collections import defaultdict
from collections.abc import Awaitable, Callable

import httpx

from tryll_capture.demo.story import MODEL
from tryll_capture.demo.village_model import RATE, SUM_UP
from tryll_capture.demo.village_story import ABOUT, PLAYER, WEEK, WORLD, Talk
from tryll_protocol.values import Json
from tryll_protocol.why.wording import sentences

_KEPT_SENTENCES = 2
_FIRST_HOUR = 7


async def play_week(url: str, on_day: Callable[[str], Awaitable[None]]) -> None:
    async with httpx.AsyncClient(base_url=f"{url}/v1", trust_env=False, timeout=60) as http:
        game = _Village(http)
        for day, talks in WEEK.items():
            await on_day(day)
            for talk in talks:
                await game.play(day, talk)


class _Village:
    def __init__(self, http: httpx.AsyncClient) -> None:
        self._http = http
        self._memories: dict[str, list[str]] = defaultdict(list)

    async def play(self, day: str, talk: Talk) -> None:
        shapes = {
            "scene": self._scene,
            "one_message": self._one_message,
            "gossip": self._gossip,
            "chorus": self._chorus,
        }
        transcript = await shapes[talk.shape](day, talk)
        if talk.summary:
            name = talk.cast[0]
            order = f"{SUM_UP} between {name} and {PLAYER} in a sentence or two, as a memory."
            summary = await self._ask([_system(order), _user("\n".join(transcript))])
            self._memories[name] += [summary[start:end] for start, end in sentences(summary)]

    async def _scene(self, day: str, talk: Talk) -> list[str]:
        """Events come before the player's line, and answers are resent cut short."""
        name = talk.cast[0]
        history: list[Json] = []
        transcript = []
        for hour, saying in enumerate(talk.sayings, _FIRST_HOUR):
            system = _sections(
                Who=[f"You are {name}, {ABOUT[name]}. You are talking with {PLAYER} (the player)."],
                World=list(WORLD),
                Memories=self._memories[name] or ["None yet."],
                Now=[f"It is {day}, at {hour} in the evening."],
                Rules=["Speak aloud only, and be brief."],
            )
            events = f"({PLAYER} sat down by the fire.)\n(The time is {hour} in the evening.)"
            history.append(_user(f"{events}\n{saying.heard}"))
            answer = await self._ask([_system(system), *history], stream=True)
            _, end = list(sentences(answer))[:_KEPT_SENTENCES][-1]
            history.append({"role": "assistant", "content": f" {answer[:end]}"})
            transcript += [f"{PLAYER}: {saying.heard}", f"{name}: {answer[:end]}"]
        return transcript

    async def _one_message(self, day: str, talk: Talk) -> list[str]:
        """The character, the history and the orders are one message. Answers end in options."""
        name = talk.cast[0]
        transcript = []
        for saying in talk.sayings:
            transcript.append(f"{PLAYER}: {saying.heard}")
            message = _sections(
                World=[*WORLD, f"Today is {day}."],
                Villager=[f"You write for {name}, {ABOUT[name]}.", *self._memories[name]],
                Talk=[f"- {line}" for line in transcript],
                Orders=[f"Write {name}'s next line after a dash. Then offer replies, after a %."],
            )
            answer = await self._ask([_system("You write a game's dialogue."), _user(message)])
            transcript.append(f"{name}: {answer.splitlines()[0].removeprefix('- ')}")
        return transcript

    async def _gossip(self, day: str, talk: Talk) -> list[str]:
        """Two villagers. Every line is a user message, and the last message is only a cue."""
        speaker, hearer = talk.cast
        transcript: list[str] = []
        for minute in range(len(talk.sayings)):
            lookup = {"model": MODEL, "input": f"What does {speaker} think of {hearer}?"}
            (await self._http.post("embeddings", json=lookup)).raise_for_status()
            cue = f"{speaker} to {hearer}:"
            system = (
                f"You are {speaker}, and you are talking with {hearer}.\n"
                f"About you: a villager {ABOUT[speaker]}.\nIt is now {day}, 10:0{minute}."
            )
            if transcript:
                messages = [_system(system), *map(_user, [*transcript, cue])]
            else:
                messages = [_system(f"{system}\n{talk.sayings[0].heard}\n{cue}")]
            transcript.append(f"{cue} {await self._ask(messages)}")
            speaker, hearer = hearer, speaker
        rating = f"From 0 to 9, {RATE}?\nMemory: I talked of the weather.\nGive one digit."
        await self._ask([_user(rating)], max_tokens=1)
        return transcript

    async def _chorus(self, day: str, talk: Talk) -> list[str]:
        """Several villagers speak in one answer, as JSON lines."""
        profiles = [f"[P{n}]\n{name} ({ABOUT[name]})" for n, name in enumerate(talk.cast, 1)]
        order = 'Play the villagers below.\nAnswer in JSONL with the keys "name" and "text".'
        transcript = []
        for saying in talk.sayings:
            state = f"{PLAYER} said to {talk.cast[0]}: '{saying.heard}'\nDay: {day}\nWeather: fog"
            answer = await self._ask([_system("\n".join([order, *profiles])), _user(state)])
            transcript += [
                "{name}: {text}".format(**json.loads(line)) for line in answer.split("\n")
            ]
        return transcript

    async def _ask(self, messages: list[Json], **settings: object) -> str:
        body = {"model": MODEL, "messages": messages, **settings}
        response = (await self._http.post("chat/completions", json=body)).raise_for_status()
        if not settings.get("stream"):
            return str(response.json()["choices"][0]["message"]["content"])
        events = (line.removeprefix("data: ") for line in response.text.splitlines() if "{" in line)
        return "".join(
            json.loads(each)["choices"][0]["delta"].get("content", "") for each in events
        )


def _sections(**sections: list[str]) -> str:
    return "\n\n".join("\n".join([f"# {title}", *lines]) for title, lines in sections.items())


def _system(content: str) -> Json:
    return {"role": "system", "content": content}


def _user(content: str) -> Json:
    return {"role": "user", "content": content}
