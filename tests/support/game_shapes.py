"""Model-written variations on five games' traffic, and tidy chats, with their right readings.

A shape is a list of steps. What a step does not state is not checked.
"""
# ruff: noqa: E501

import json
from dataclasses import dataclass

from tests.support.game_talk import assistant, system, user
from tests.support.model_talk import Play


@dataclass
class Step:
    body: list | dict
    answer: str
    right: dict | None
    """Steps with one `talk` share a conversation. None for a later call of the same turn."""

    def play(self, play):
        if "prompt" in self.body:
            answer = {"choices": [{"text": self.answer, "finish_reason": "stop"}]}
            play.exchange(self.body, answer, "/v1/completions")
        else:
            play.exchange(self.body, self.answer)


def misread(steps, folder):
    """Each thing that was read wrongly: the step, the field, what was read and what is right."""
    play = Play()
    for step in steps:
        step.play(play)
    turns, firsts = play.turns(folder), [step for step in steps if step.right is not None]
    if len(turns) != len(firsts):
        return [(0, "turns", len(turns), len(firsts))]
    wrong, talks = [], {}
    for n, (step, turn) in enumerate(zip(firsts, turns, strict=True)):
        read = {
            "character": turn.character,
            "input": turn.input or "",
            "said": [(line.speaker, line.text) for line in turn.said],
            "words": [line.text for line in turn.said],
            "is_dialogue": turn.is_dialogue,
        }
        right = {"is_dialogue": True} | step.right
        if "talk" in right:
            talk = right.pop("talk")
            read["talk"] = (
                talks.setdefault(turn.conversation, talk),
                list(talks.values()).count(talk),
            )
            right["talk"] = talk, 1
        wrong += [(n, key, read[key], right[key]) for key in right if read[key] != right[key]]
    return wrong


# fmt: off
ASKS = {
    "en": ["Is the pass open?", "Who keeps the key?", "Tell me the price.", "And by night?", "Farewell, then."],
    "de": ["Ist der Pass offen?", "Wer hat den Schlüssel?", "Nenn mir den Preis."],
    "fr": ["Le col est-il ouvert ?", "Qui garde la clé ?", "Dis-moi le prix."],
    "es": ["¿Está abierto el paso?", "¿Quién guarda la llave?", "Dime el precio."],
    "ru": ["Перевал открыт?", "У кого ключ?", "Назови цену."],
    "pl": ["Czy przełęcz jest otwarta?", "Kto ma klucz?", "Podaj cenę."],
    "tr": ["Geçit açık mı?", "Anahtar kimde?", "Fiyatı söyle."],
    "ja": ["峠は通れますか？", "鍵は誰が持っていますか？", "値段を教えて。"],
    "zh": ["山口能过吗？", "钥匙在谁手里？", "告诉我价钱。"],
    "ko": ["고개는 열려 있나요?", "열쇠는 누가 가지고 있죠?", "값을 말해 줘."],
    "ar": ["هل الممر مفتوح؟", "من يحمل المفتاح؟", "قل لي الثمن."],
}
REPLIES = {
    "en": ["Snow has shut it since Monday.", "The warden wears it on her belt.", "Four marks and no less.", "Only fools go by night.", "Walk with care, friend."],
    "de": ["Seit Montag liegt dort Schnee.", "Die Wärterin trägt ihn am Gürtel.", "Vier Mark und nicht weniger."],
    "fr": ["La neige le ferme depuis lundi.", "La gardienne la porte sur elle.", "Quatre écus, pas moins."],
    "es": ["La nieve lo cerró el lunes.", "La guardiana la lleva encima.", "Cuatro monedas, ni una menos."],
    "ru": ["С понедельника там снег.", "Смотрительница носит его на поясе.", "Четыре монеты, не меньше."],
    "pl": ["Od poniedziałku leży tam śnieg.", "Strażniczka nosi go przy pasie.", "Cztery monety, nie mniej."],
    "tr": ["Pazartesiden beri kar var.", "Bekçi onu kemerinde taşır.", "Dört akçe, daha az olmaz."],
    "ja": ["月曜から雪で閉ざされています。", "番人が腰に下げています。", "銀貨四枚です。"],
    "zh": ["从周一起就被雪封了。", "守门人把它挂在腰上。", "四个银币，不能再少。"],
    "ko": ["월요일부터 눈으로 막혔어요.", "문지기가 허리에 차고 있어요.", "은화 네 닢이에요."],
    "ar": ["أغلقه الثلج منذ الاثنين.", "الحارسة تحمله في حزامها.", "أربع قطع لا أقل."],
}
# fmt: on


def talk_in(language, count=3):
    return list(enumerate(zip(ASKS[language], REPLIES[language], strict=True)))[:count]


def scene(
    prompt, line, names, language="en", *, keep=99, count=3, mixed=False, tail=" Hm. Hm, hm."
):
    """As Mantella: events before the line, and answers that come back cut."""
    talks = []
    for name in names:
        steps, history = [], []
        for n, (ask, reply) in talk_in(language, count):
            history.append(user(line.format(line=ask, n=n + 7)))
            about = system(prompt.format(name=name, n=n + 7))
            answer = reply + tail
            right = {"character": name, "input": ask, "words": [answer], "talk": name}
            steps.append(Step([about, *history[-keep:]], answer, right))
            history.append(assistant(" " + reply))
        talks.append(steps)
    return [step for steps in (zip(*talks, strict=True) if mixed else talks) for step in steps]


def group(prompt, line, form, names, language="en", between="\n", count=2):
    steps, history = [], [system(prompt)]
    for n, (ask, _) in talk_in(language, count):
        said = list(zip(names, REPLIES[language][n:], strict=False))
        answer = between.join(form.format(name=name, text=text) for name, text in said)
        history = [*history, user(line.format(line=ask))]
        steps.append(Step(history, answer, {"input": ask, "said": said, "talk": 1}))
        history = [*history, assistant(answer)]
    return steps


def town(prompt, cue, names, language="en", *, repeats_cue=False):
    """As AI Town: every line is a user message, and the last is a cue."""
    texts = [text for _, pair in talk_in(language, 2) for text in pair]
    steps, history = [], []
    for n, text in enumerate(texts):
        a, b = names[n % 2], names[1 - n % 2]
        about, mark = prompt.format(a=a, b=b, n=n), cue.format(a=a, b=b)
        body = [system(about), *history, user(mark)] if n else [system(f"{about}\n{mark}")]
        right = {"character": a, "input": texts[n - 1] if n else "", "said": [(a, text)]}
        steps.append(Step(body, f"{mark} {text}" if repeats_cue else text, right))
        history.append(user(f"{mark} {text}"))
    return steps


def colony(prompt, message, keys, names, language="en", *, wrap="lines", has_line=False):
    """As RimTalk: several people in one JSON answer."""
    steps, history = [], []
    for n, (ask, _) in talk_in(language, 2):
        said = list(zip(names, REPLIES[language][n:], strict=False))
        rows = [dict(zip(keys, line, strict=True)) for line in said]
        lines = "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
        answer = {
            "lines": lines,
            "fenced": f"```jsonl\n{lines}\n```",
            "array": json.dumps(rows, indent=2),
            "object": json.dumps({"mood": "calm", "dialogue": rows}),
        }[wrap]
        history.append(user(message.format(line=ask, n=n + 3)))
        right = {"said": said} | ({"input": ask} if has_line else {})
        steps.append(Step([system(prompt.format(n=n)), *history], answer, right))
        history.append(assistant(answer))
    return steps


def valley(
    template,
    line,
    player,
    answer,
    names,
    language="en",
    *,
    fact="Fact {n} of the valley is known to all.",
    count=3,
):
    """As ValleyTalk: the character, the history and the orders are one user message."""
    world = "\n".join(fact.format(n=n) for n in range(30))
    steps = []
    for name in names:
        talk = []
        for _, (ask, reply) in talk_in(language, count):
            talk.append(line.format(name=player, text=ask))
            text = template.format(world=world, name=name, talk="\n".join(talk))
            right = {"character": name, "input": ask, "said": [(name, reply)], "talk": name}
            steps.append(
                Step([system("Dialogue for a game."), user(text)], answer.format(reply), right)
            )
            talk.append(line.format(name=name, text=reply))
    return steps


def bot(prompt, name, player, command, result, language="en", *, roles="own"):
    """As Mindcraft: a command among the words, and its result as a system message."""
    (_, (ask, reply)), (_, (next_ask, done)), (_, (_, last)) = talk_in(language)
    told = system(result) if roles == "own" else user(f"SYSTEM: {result}")
    first = [user("_"), assistant("Hello world!")] if roles == "filled" else []
    first.append(user(f"{player}: {ask}"))
    second = [*first, assistant(f"{reply} {command}"), told]
    third = [*second, assistant(done), user(f"{player}: {next_ask}")]
    if roles == "merged":
        third[-1] = user(f"SYSTEM: {result}\n{player}: {next_ask}")
    about = [system(prompt.format(name=name, n=n)) for n in range(3)]
    right = {"character": name, "talk": 1}
    return [
        Step(
            [about[0], *first], f"{reply} {command}", right | {"input": ask, "words": [reply, done]}
        ),
        Step([about[1], *second], done, None),
        Step([about[2], *third], last, right | {"input": next_ask, "words": [last]}),
    ]


def side(body, answer, after=(), **more):
    return [
        *after,
        Step({"model": "small", "messages": body} | more, answer, {"is_dialogue": False}),
    ]


def told(language, player, name, form="{}: {}"):
    return "\n".join(
        f"{form.format(player, ask)}\n{form.format(name, reply)}"
        for _, (ask, reply) in talk_in(language)
    )


def story(head, line, player, name, language="en", cue=None):
    """A text completion, as SillyTavern sends."""
    steps, text = [], head
    for _, (ask, reply) in talk_in(language):
        text += line.format(name=player, text=ask)
        body = {"model": "small", "prompt": text + (cue or f"{name}:"), "max_tokens": 200}
        steps.append(Step(body, " " + reply, {"character": name, "input": ask, "talk": 1}))
        text += line.format(name=name, text=reply)
    return steps


def tavern(name, player, closing=()):
    head = [
        system(f"Write {name}'s next reply in a fictional chat between {name} and {player}."),
        system(f"{name} keeps the inn at the pass.\nPersonality: dry, kind"),
        system("[Example Chat]"),
        system("A room?") | {"name": "example_user"},
        system("If you can pay.") | {"name": "example_assistant"},
        system("[Start a new Chat]"),
        assistant("*She looks up.* Shut the door."),
    ]
    steps = []
    for _, (ask, reply) in talk_in("en"):
        head = [*head, user(ask)]
        steps.append(Step([*head, *closing], reply, {"character": name, "input": ask, "talk": 1}))
        head = [*head, assistant(reply)]
    return steps


def tidy(*texts, prompt="You are Odile, who runs the ferry.", **more):
    """Each input and answer is read whole, as dialogue of one conversation."""
    steps, history = [], [system(prompt)] if prompt else []
    for ask, answer in zip(texts[::2], texts[1::2], strict=True):
        history = [*history, user(ask)]
        body = {"model": "small", "messages": history} | more
        steps.append(Step(body, answer, {"input": ask, "words": [answer], "talk": 1}))
        history = [*history, assistant(answer)]
    return steps


# fmt: off
EN = "## Role\nYou are {name}, a guide, in the Fells. You speak with Kit.\n\n## Now\nIt is {n} o'clock."
DE = "# Rolle\nDu bist {name}, eine Führerin im Gebirge. Du sprichst mit Kit.\n# Jetzt\nEs ist {n} Uhr."
RU = "# Роль\nТы — {name}, проводник в горах. Ты говоришь с путником.\n# Сейчас\nСейчас {n} часов."
JA = "# 役割\nあなたは{name}、山の案内人です。旅人と話しています。\n# 現在\n今は{n}時です。"
EVENTS = "(Kit drew a sword.)\n(It is {n} o'clock.)\n{line}"
TALK_EN = scene(EN, EVENTS, ["Maren"])
TALK_DE = scene(DE, "*Es ist {n} Uhr.*\n{line}", ["Jördis"], "de")
TALK_JA = scene(JA, "（今は{n}時だ。）\n{line}", ["さくら"], "ja")
PAWNS = "Play these people. Reply in JSON.\n[P1]\nIvo (cook)\nMood: {n}\n[P2]\nNell (medic)"
VALLEY = "# World\n{world}\n# Villager\nYou are writing for {name}.\n# History\n{talk}\n# Task\nGive the next line of {name}, then replies."
BOT = "You are a playful bot named {name} that can mine and build.\nPosition: x {n}, z 4\nInventory: {n} logs"
TOWN = "You are {a}, and you just met {b}.\nThe time is 9:1{n}:0{n}.\nMemories:\n- thought {n}"
IT = "Sei {name}, una guida alpina.\nSono le {n}."
TALK_RU = scene(RU, "(Сейчас {n} часов.)\n{line}", ["Лидия"], "ru")
TALK_ZH = scene("你是{name}，一位向导。\n现在是{n}点。", "（现在是{n}点。）\n{line}", ["李梅"], "zh")
SHEET = "Character sheet\nName: {name}\nTrade: guide\nHour: {n}\nStay in character."

GAMES = {
    "scene, starred events": scene(EN, "*Kit drew a sword.*\n*It is {n} o'clock.*\n{line}", ["Maren", "Old Tobias"]),
    "scene, events on the line": scene(EN, "[Kit sat down.] [It is {n} o'clock.] {line}", ["Éowyn d'Arc", "J'zargo"]),
    "scene, titles": scene(EN, EVENTS, ["Dr. Amsel", "Balgruuf the Greater"]),
    "scene, lower case": scene(EN, EVENTS, ["maren", "tobias"]),
    "scene, interleaved": scene(EN, EVENTS, ["Maren", "Tobias", "Ulla"], mixed=True),
    "scene, sliding": scene(EN, EVENTS, ["Maren"], keep=3, count=5),
    "scene, one call": scene(EN, EVENTS, ["Maren"], count=1),
    "scene, unmarked state": scene(EN, "Time: {n}:00\nPlace: the gate\nKit: {line}", ["Maren", "Ulla"]),
    "scene, de": scene(DE, "*Es ist {n} Uhr.*\n{line}", ["Jördis", "Bruder Anselm"], "de"),
    "scene, fr": scene("Tu es {name}, guide des montagnes.\nIl est {n} heures.", "(Il est {n} heures.)\n{line}", ["Éloïse", "Jean-Luc"], "fr"),
    "scene, ru": scene(RU, "(Сейчас {n} часов.)\n{line}", ["Лидия", "Брат Фома"], "ru"),
    "scene, pl": scene("Jesteś {name}, przewodnik w górach.\nJest godzina {n}.", "(Jest {n}.)\n{line}", ["Łucja", "Mściwoj"], "pl"),
    "scene, tr": scene("Sen {name} adında bir dağ rehberisin.\nSaat {n}.", "(Saat {n}.)\n{line}", ["İpek", "Çağrı"], "tr"),
    "scene, ja": scene(JA, "（今は{n}時だ。）\n{line}", ["さくら", "源三"], "ja"),
    "scene, zh": scene("你是{name}，一位山里的向导。\n现在是{n}点。", "【现在是{n}点】\n{line}", ["李梅", "王铁匠"], "zh"),
    "scene, ko": scene("당신은 {name}입니다. 산길 안내인입니다.\n지금은 {n}시입니다.", "(지금은 {n}시)\n{line}", ["민지", "철수"], "ko"),
    "scene, ar": scene("أنت {name}، دليل في الجبال.\nالساعة الآن {n}.", "(الساعة {n})\n{line}", ["ليلى", "حسن"], "ar"),
    "scene, unknown language": scene("Olet {name}, vuoristo-opas.\nKello on {n}.", "(Kello on {n}.)\n{line}", ["Aino", "Väinö"]),
    "group, bold": group("A talk between Maren, Old Tobias and Kit.", "Kit: {line}", "**{name}:** {text}", ["Maren", "Old Tobias"]),
    "group, one line": group("A talk between Maren, Ulla and Kit.", "(Rain.)\nKit: {line}", "{name}: {text}", ["Maren", "Ulla"], between=" "),
    "group, fr": group("Une conversation entre Éloïse, Jean-Luc et Kit.", "Kit : {line}", "{name} : {text}", ["Éloïse", "Jean-Luc"], "fr"),
    "group, zh": group("这是李梅、王铁匠和旅人之间的对话。", "旅人：{line}", "{name}：{text}", ["李梅", "王铁匠"], "zh"),
    "group, ru": group("Разговор. Участники: Лидия, Фома, Кит.", "Кит: {line}", "{name}: {text}", ["Лидия", "Фома"], "ru", "\n\n"),
    "group, lower case": group("A chat of maren, ulla_2 and kit.", "kit: {line}", "{name}: {text}", ["maren", "ulla_2"]),
    "town, cue repeated": town(TOWN, "{a} to {b}:", ["Lucky", "Mary Ann"], repeats_cue=True),
    "town, arrow": town(TOWN, "{a} -> {b}:", ["Lucky", "Stella"]),
    "town, bare": town(TOWN, "{a}:", ["Lucky", "Stella"]),
    "town, de": town("Du bist {a} und sprichst mit {b}.\nEs ist 9:1{n}.", "{a} zu {b}:", ["Jörg", "Käthe"], "de"),
    "town, es": town("Eres {a} y hablas con {b}.\nSon las 9:1{n}.", "{a} a {b}:", ["Íñigo", "María José"], "es"),
    "town, ru": town("Ты {a}, твой собеседник {b}.\nВремя 9:1{n}.", "{a} для {b}:", ["Лидия", "Фома"], "ru"),
    "town, ja": town("あなたは{a}です。{b}と話しています。\n時刻は9:1{n}。", "{a}から{b}へ：", ["さくら", "源三"], "ja"),
    "town, zh": town("你是{a}，正在和{b}聊天。\n时间9:1{n}。", "{a}对{b}说：", ["李梅", "王铁匠"], "zh"),
    "colony, other keys": colony(PAWNS, "Ivo starts a talk.\nTime: {n}pm", ["speaker", "line"], ["Ivo", "Nell"], wrap="array"),
    "colony, fenced": colony(PAWNS, "Ivo starts a talk.\nTime: {n}pm", ["name", "text"], ["Ivo", "Nell"], wrap="fenced"),
    "colony, nested": colony(PAWNS, "Ivo starts a talk.\nTime: {n}pm", ["who", "says"], ["Ivo", "Nell"], wrap="object"),
    "colony, player": colony(PAWNS, "Kit(visitor) said to Ivo: '{line}'\nWrite the replies.\nTime: {n}pm\nWeather: fog", ["name", "text"], ["Ivo", "Nell"], has_line=True),
    "colony, player, orders on the line": colony(PAWNS, "Kit(visitor) said to 'Ivo: {line}'.Generate dialogue starting after this.\nTime: {n}pm", ["name", "text"], ["Ivo", "Nell"], has_line=True),
    "colony, de": colony(PAWNS, "Kit(Gast) sagte zu Ivo: „{line}“\nSchreibe die Antworten.\nZeit: {n} Uhr", ["sprecher", "satz"], ["Ivo", "Nell"], "de", has_line=True),
    "colony, zh": colony("扮演以下殖民者。\n李梅（厨师）\n王铁匠（矿工）", "旅人(访客)对李梅说：“{line}”\n请生成对话。\n时间：{n}点", ["名字", "台词"], ["李梅", "王铁匠"], "zh", has_line=True),
    "valley, stars": valley(VALLEY, "* {name}: {text}", "Farmer", "- {}\n% Yes.\n% No.", ["Abigail", "Mr. Qi"]),
    "valley, no bullets": valley(VALLEY, "{name}: {text}", "Player", "{}\n> Yes.\n> No.", ["Abigail", "Linus"]),
    "valley, numbered options": valley(VALLEY, "- {name}: {text}", "Farmer", "- {}\n1. Yes.\n2. No.", ["Abigail", "Linus"]),
    "valley, tags": valley("<world>\n{world}\n</world>\n<npc>{name}</npc>\n<history>\n{talk}\n</history>\nWrite the next line.", "- {name}: {text}", "Farmer", "- {}\n% Yes.", ["Abigail", "Linus"]),
    "valley, one call": valley(VALLEY, "- {name}: {text}", "Farmer", "- {}\n% Yes.\n% No.", ["Abigail"], count=1),
    "valley, fr": valley("## Monde\n{world}\n## Villageois\nTu écris pour {name}.\n## Conversation\n{talk}\n## Consignes\nÉcris la réplique de {name}.", "- {name} : {text}", "Fermier", "- {}\n% Oui.\n% Non.", ["Éloïse", "Gaël"], "fr", fact="Le fait {n} est connu."),
    "valley, tr": valley("## Dünya\n{world}\n## Köylü\n{name} için yazıyorsun.\n## Konuşma\n{talk}\n## Görev\nSıradaki cümleyi yaz.", "- {name}: {text}", "Çiftçi", "- {}\n% Evet.\n% Hayır.", ["İpek", "Çağrı"], "tr", fact="Bilgi {n} önemlidir."),
    "valley, ja": valley("## 世界\n{world}\n## 村人\n{name}の台詞を書きます。\n## 会話\n{talk}\n## 指示\n次の台詞を書いてください。", "・{name}：{text}", "牧場主", "- {}\n% はい。\n% いいえ。", ["さくら", "源三"], "ja", fact="谷の事実その{n}。"),
    "bot, lower case": bot(BOT, "andy", "steve_99", '!collectBlocks("oak_log", 10)', "Code output:\nCollected 10 oak_log."),
    "bot, no arguments": bot(BOT, "Pip", "kit", "!inventory", "INVENTORY\n- oak: 3"),
    "bot, user results": bot(BOT, "Pip", "kit", '!goTo("kit", 3)', "Arrived.", roles="user"),
    "bot, merged": bot(BOT, "Pip", "kit", '!goTo("kit", 3)', "Arrived.", roles="merged"),
    "bot, filled": bot(BOT, "Pip", "kit", '!goTo("kit", 3)', "Arrived.", roles="filled"),
    "bot, slash": bot(BOT, "Pip", "kit", '/gather("oak", 3)', "Gathered."),
    "bot, es": bot("Eres un bot llamado {name}.\nLlevas {n} troncos.", "Paco", "lucía", '!recoger("roble", 3)', "Recogidos 3.", "es"),
    "bot, ko": bot("너는 {name}라는 이름의 봇이다.\n통나무 {n}개.", "보리", "철수", '!collect("oak", 3)', "3개 수집.", "ko"),
    "summary, de": side([system("Fasse dieses Gespräch in einem Absatz zusammen."), user(told("de", "Kit", "Jördis"))], "Kit fragte nach dem Pass.", TALK_DE),
    "summary, ja": side([user("次の会話を要約してください。\n" + told("ja", "旅人", "さくら", "{}：{}"))], "旅人は峠について尋ねた。", TALK_JA),
    "summary, no such word": side([system("What should Maren keep in mind from this?"), user(told("en", "Kit", "Maren"))], "Kit wants to cross.", TALK_EN),
    "summary, in character": side([user("You are Maren, and you just finished a talk with Kit. Summarize it from your view."), *map(user, told("en", "Kit to Maren", "Maren to Kit").split("\n")), user("Summary:")], "I told Kit of the snow.", TALK_EN),
    "summary, system alone": side([system("You are a bot named Maren. Update your memory.\nOld memory: ''\nRecent conversation:\n" + told("en", "User input", "Your output") + "\nRespond with the new memory only:")], "Pass shut, warden has key.", TALK_EN),
    "summary, one call": side([system("Summarize the conversation below in one paragraph."), user(told("en", "Kit", "Maren"))], "Kit asked about the pass."),
    "reflection": side([user("[no prose]\nYou are Maren, statements about you:\nStatement 0: I met Kit.\nStatement 1: The pass is shut.\nWhat 3 high-level insights can you infer? Return JSON.")], '[{"insight": "Kit wants to leave the valley soon.", "statementIds": [0, 1]}]', TALK_EN),
    "rating, ru": side([user("Оцени от 0 до 9 важность воспоминания.\nВоспоминание: я говорил о снеге.\nОтветь цифрой.")], "4", max_tokens=1),
    "rating, no limit": side([user("On a scale of 1 to 10, rate how poignant this memory is.\nMemory: I spoke of snow.\nRating:")], "7", TALK_EN),
    "yes or no": side([system("You are a bot named Maren, busy mining. Decide by outputting only 'respond' or 'ignore'.\nConversation:\nkit: hello there\nDecision:")], "ignore", TALK_EN),
    "persona": side([system("Create a persona for this colonist. Return JSON with persona and chattiness."), user("Name: Ivo\nAge: 41\nTraits: greedy")], '{"persona": "A greedy cook who counts every bean.", "chattiness": 0.6}', TALK_EN),
    "action picker": side([system("Pick the action that fits the last line. Return JSON."), user("Kit: Tell me the price.")], '{"action": "barter", "target": "Kit"}', TALK_EN),
    "code writing": side([system("You are a bot named Maren that plays by writing javascript."), user("kit: build a wall"), system("Write the code now.")], "```js\nawait skills.placeBlock(bot, 'stone', 1, 2, 3);\n```", TALK_EN),
    "tavern, chat": tavern("Seraphina", "Kit"),
    "tavern, closing note": tavern("Mother Hulda", "Kit", [system("[Stay in character. Write one paragraph.]")]),
    "tavern, text": story("Write Seraphina's next reply.\nSeraphina's personality: kind\nScenario: an inn\n***\nSeraphina: Shut the door.\n", "{name}: {text}\n", "Kit", "Seraphina"),
    "tavern, ChatML": story("<|im_start|>system\nAn inn at the pass.<|im_end|>\n", "<|im_start|>user\n{name}: {text}<|im_end|>\n", "Kit", "Hulda", cue="<|im_start|>assistant\nHulda:"),
    "tavern, Alpaca": story("An inn at the pass.\n\n", "### Instruction:\n{name}: {text}\n\n", "Кит", "Лидия", "ru", "### Response:\nЛидия:"),
    "scene, events after the line": scene(EN, "{line}\n(It is {n} o'clock.)\n(Rain falls.)", ["Maren", "Ulla"]),
    "scene, tags": scene(EN, "<event>Kit sat down at {n}.</event>\n{line}", ["Maren", "Ulla"]),
    "scene, braces": scene(EN, "{{It is {n} o'clock.}}\n{line}", ["Maren", "Ulla"]),
    "scene, sheet": scene(SHEET, EVENTS, ["Maren", "Ulla"]),
    "scene, it": scene(IT, "*Sono le {n}.*\n{line}", ["Niccolò", "Anna Maria"]),
    "scene, ko, interleaved": scene("너는 {name}이다. 안내인이다.\n{n}시.", "[{n}시가 되었다.]\n{line}", ["민준", "서연"], "ko", mixed=True),
    "group, brackets": group("A talk of Maren, Ulla and Kit.", "[Kit]: {line}", "[{name}]: {text}", ["Maren", "Ulla"]),
    "group, ar": group("حوار بين ليلى و حسن و سامي.", "سامي: {line}", "{name}: {text}", ["ليلى", "حسن"], "ar"),
    "group, moods": group("Rozmowa: Łucja, Mściwoj i Kit.", "Kit: {line}", "{name} (cicho): {text}", ["Łucja", "Mściwoj"], "pl"),
    "town, ko": town("당신은 {a}입니다. {b}와 대화 중입니다.\n9:1{n}", "{a} → {b}:", ["민지", "철수"], "ko"),
    "town, tr": town("Sen {a} adlı köylüsün, {b} ile konuşuyorsun.\nSaat 9:1{n}.", "{a}, {b} kişisine:", ["İpek", "Çağrı"], "tr"),
    "colony, ru": colony("Играй колонистов.\nИво (повар)\nНелл (врач)", "Кит(гость) сказал Иво: «{line}»\nНапиши ответы.\nВремя: {n}", ["имя", "реплика"], ["Иво", "Нелл"], "ru", wrap="fenced", has_line=True),
    "valley, es": valley("MUNDO\n{world}\nALDEANA: {name}\nCHARLA\n{talk}\nEscribe la siguiente frase.", "• {name}: {text}", "Granjero", "– {}\n* Sí.\n* No.", ["Íñigo", "Lucía"], "es", fact="El dato {n} importa."),
    "valley, quoted": valley(VALLEY, '{name}: "{text}"', "Farmer", "- {}\n%Yes.\n%No.", ["Abigail", "Linus"]),
    "bot, de": bot("Du bist ein Bot namens {name}.\nHolz: {n}", "klaus", "Jörg", "!sammle('Eiche', 3)", "3 Eichen gesammelt.", "de", roles="merged"),
    "bot, brackets": bot(BOT, "Pip", "Kit", '[gather("oak", 3)]', "Gathered."),
    "summary, ru": side([system("Что Лидии стоит запомнить?"), user(told("ru", "Кит", "Лидия"))], "Кит хочет перейти перевал.", TALK_RU),
    "rating, zh": side([user("请从0到9给这段记忆的重要性打分。\n记忆：我谈到了雪。")], "5", TALK_ZH),
    "summary, closing order": side([*TALK_EN[-1].body, assistant(TALK_EN[-1].answer), system("[Summarize the story so far.]")], "Kit asked about the pass.", TALK_EN),
    "yes or no, fr": side([system("Faut-il répondre ? Réponds par « oui » ou « non »."), user("kit: salut")], "oui"),
}

TIDY = {
    "ru": tidy("Привет", "Здравствуй.", "Где брод?", "Там.", prompt="Отвечай кратко и вежливо."),
    "de": tidy("Frage: Wie tief ist es?", "Antwort: Sehr tief.", prompt="Du bist Odile. Gib auf jede Frage eine Antwort."),
    "a given summary": tidy("Hello", "Good day.", prompt="Summary of the story so far: a flood.\nBe a curt guard."),
    "sums": tidy("What is 6 times 7?", "42", prompt="A curt toll keeper.", max_tokens=8),
    "plain": tidy("Hello", "Good day.", "How much?", "Two pence."),
    "no system prompt": tidy("Hello", "Good day.", "How much?", "Two pence.", prompt=""),
    "pasted letter": tidy("Read this:\n\nDear Odile,\nthe boat is late.\nYours, Tom", "Tom is always late.", "And this:\nP.S. bring rope", "I have rope."),
    "colon": tidy("Question: how deep is it?", "Answer: very deep.", "Note: I cannot swim.", "Warning: hold the rail."),
    "shopping list": tidy("I need:\n- rope\n- oil\n- bread", "I have:\n- rope\n- oil"),
    "bulleted answer": tidy("What do you sell?", "- rope\n- oil\n- bread"),
    "numbered answer": tidy("How do I cross?", "Like so.\n1. Pay me.\n2. Sit down."),
    "price list": tidy("Prices?", "Rope: two pence\nOil: three pence"),
    "stats pasted": tidy("Name: Kit\nClass: rogue\nLevel: 3", "A rogue, eh?"),
    "numbers": tidy("What is 2+2?", "4", "And 3+4?", "7"),
    "one token": tidy("Hello", "Good", max_tokens=1),
    "one token, which the prompt has": tidy("Hello", "You", max_tokens=1),
    "few tokens": tidy("Is it safe?", "Yes", "Truly?", "No", max_tokens=4),
    "few tokens, a number": tidy("How many oars?", "2", max_tokens=8),
    "summaries in the prompt": tidy("Hello", "Good day.", prompt="You are Odile. Summary of past talks: Kit owes a toll. Never summarize."),
    "asks for a summary": tidy("The war began in May.", "So I heard.", "Summarize what I said.", "The war began in May."),
    "asks for a rating": tidy("Rate my hat from 1 to 10.", "7"),
    "places": tidy("Where am I?", "At the ford.", prompt="You are in Whiterun, at the ford. You are a guard."),
    "emotes": tidy("*waves* Hello there", "*nods* Good day.", "(quietly) Is it safe?", "(She shrugs.) Safe enough."),
    "only an emote": tidy("*draws a sword*", "Put that away!"),
    "times and links": tidy("Meet at 10:30, see https://example.com/map", "At 10:30: agreed."),
    "quotes": tidy('The guard said: "go away". Why?', 'He says: "go away" to all.'),
    "code": tidy("Fix this:\n```py\nprint(1\n```", "Like so:\n```py\nprint(1)\n```"),
    "ends in a colon": tidy("Finish this:", "Finish what?", "My terms are these:", "Go on."),
    "exclamations": tidy("Help!", "Run!Now! It is 100% true (I swear).", "/help", "Type !help or /quit."),
    "pasted talk": tidy("Hello", "Good day.", "I overheard this:\nTom: Sink it.\nAnn: Tonight.\nWhat do they mean?", "Nothing good."),
    "poem": tidy("Roses are red\nViolets are blue", "The river is wide\n\nAnd so are you", "Roses are red\nThe ferry is late", "Then wait."),
    "ja": tidy("質問：川は深いですか？", "はい。「深い」です。", prompt="あなたは渡し守です。"),
}
