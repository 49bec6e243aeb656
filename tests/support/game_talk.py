"""Requests in the shapes that games and mods send. The wording is our own."""

from tests.support.model_talk import Play


def system(text):
    return {"role": "system", "content": text}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def played(*calls):
    """Each call is its messages, its answer, and perhaps more members of its request."""
    play = Play()
    for messages, answer, *more in calls:
        play.exchange({"model": "small", "messages": messages} | (more[0] if more else {}), answer)
    return play


def scene(persona, lines, remark="(It is {n} in the morning.)\n(A cart goes by.)"):
    """The prompt changes, remarks come before the line, and each answer comes back cut."""
    history = []
    for n, line in enumerate(lines, 7):
        history.append(user(f"{remark.format(n=n)}\n{line}"))
        yield [system(f"# A\n{persona}\n\n# B\n{n}:00"), *history], f"Aye, {n}.  And more."
        history.append(assistant(f" Aye, {n}."))


def townsfolk(persona, cue, lines, names=("Pell", "Odo")):
    """Two characters take turns. Every line is a user message, and the last is only a cue."""
    history = []
    for n, line in enumerate(lines):
        speaker, hearer = names[n % 2], names[1 - n % 2]
        about, label = persona.format(a=speaker, b=hearer, n=n), cue.format(a=speaker, b=hearer)
        yield ([system(about), *history, user(label)] if n else [system(f"{about}\n{label}")]), line
        history.append(user(f"{label} {line}"))


def one_piece(template, name, player, lines):
    """The character, the talk and the orders are one long message."""
    world = "".join(f"Fact {n} of the valley is worth knowing.\n" for n in range(30))
    talk = []
    for line in lines:
        talk.append(f"- {player}: {line}")
        text = world + template.format(name=name, talk="\n".join(talk))
        yield [system("A farming game."), user(text)], f"- Well, {len(talk)}.\n% Thanks.\n% Bye."
        talk.append(f"- {name}: Well, {len(talk)}.")


def said(turn):
    return [(line.speaker, line.text) for line in turn.said]
