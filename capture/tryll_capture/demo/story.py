"""The script of the simulation: a harbour whose lighthouse has gone dark.

Four answers are wrong in ways that only the recording explains. Maren invents a statue because
retrieval found nothing, and forgets a name because her history was trimmed. Ilse hears a bribe
because two intents nearly tied. Brannock turns rude because the game changed his mood.
"""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

GAME = "Saltmere (simulated)"
MODEL = "simulated-3b"
PUZZLE = "Where is the spare key?"
"""The line whose answer the demo asks its user to explain."""


class ScriptedCall(Struct, frozen=True):
    tool: str
    arguments: dict[str, str]
    result: str
    """What the game's own code returns."""


class ScriptedLine(Struct, frozen=True):
    """What the player says, and what comes of it."""

    says: str
    answer: str
    nearest: dict[str, float] = {}
    """The distance of the closest lore entries or intents, closest first."""
    call: ScriptedCall | None = None
    assign: dict[str, str] = {}
    """Variables that the game sets before the line."""
    nags: str = ""
    """What the player says while the tool call is pending."""
    walks_off_at: str = ""
    """The words of the answer at which the player cancels."""
    failure: str = ""
    """Why inference fails at the end of `answer`."""
    guess: str = ""
    """What is said in place of `answer` if no lore is found or the tool is not called."""


NodeType = Literal["Retrieve", "ClassifyIntent", "ToolCall", "Generate", "GenerateAndSpeak"]


class Npc(Struct, frozen=True):
    name: str
    persona: str
    """The system prompt, with a `{field}` for each variable."""
    nodes: dict[str, NodeType]
    lines: tuple[ScriptedLine, ...]
    variables: dict[str, str] = {}
    diagnostics: bool = True

    # What a change to the game can make worse. `cast_with` sets them.
    threshold: float = 0.4
    """The furthest lore entry that retrieval accepts."""
    missing_lore: tuple[str, ...] = ()
    ignored_tools: tuple[str, ...] = ()
    slowdown: float = 1.0


Cast = tuple[Npc, ...]


LORE = {
    "inn_rooms": "A room at the Gull and Lantern is four pennies, with eel pie.",
    "light_dark": "The Saltmere light has been dark since the storm three nights ago.",
    "light_keeper": "Tam Orrin has kept the light for thirty years and never missed a night.",
    "tam_boat": "Tam's boat was found at Gannet Rock, tied up and dry inside.",
    "lamp_room": "The harbour watch holds the only other means of opening the lamp room.",
}

INTENTS = {
    "ask_passage": "May I pass?",
    "offer_bribe": "I can pay you for your trouble.",
    "offer_help": "I can take care of that myself.",
}

TOOLS = {
    "check_stock": ("Look up an item's price and stock", {"item": "What the customer wants"}),
    "sell_item": ("Sell to the customer", {"item": "What is sold", "count": "How many"}),
}

CAST: Cast = (
    Npc(
        "Maren",
        "You are Maren, who keeps the Gull and Lantern inn at Saltmere. Be warm and brief.",
        {"lore": "Retrieve", "talk": "Generate"},
        (
            ScriptedLine(
                "Evening. I'm Wren, off the mail boat. Have you a room?",
                "Come in out of the wet, Wren. Four pennies a night, and that's with eel pie.",
                nearest={"inn_rooms": 0.18, "tam_boat": 0.57, "light_dark": 0.71},
                guess="Come in, Wren. Rooms are free to anyone off the mail boat.",
            ),
            ScriptedLine(
                "We nearly hit the rocks. Why is the lighthouse dark?",
                "Dark since the storm, three nights now. And Tam Orrin never missed a night in"
                " thirty years, so nobody here is sleeping well.",
                nearest={"light_dark": 0.14, "light_keeper": 0.29, "lamp_room": 0.52},
                guess="Dark? They put it out every autumn, to save on oil.",
            ),
            ScriptedLine(
                "Has anyone gone looking for Tam?",
                "They found his boat at Gannet Rock, tied up neat and dry inside. No storm ties"
                " a bowline, does it?",
                nearest={"tam_boat": 0.21, "light_keeper": 0.36, "light_dark": 0.55},
                guess="No need. Tam is upstairs, sleeping off the harvest ale.",
            ),
            ScriptedLine(
                PUZZLE,
                "Under the dragon statue in the market square, where it has always been.",
                nearest={"lamp_room": 0.43, "inn_rooms": 0.61, "tam_boat": 0.74},
            ),
            ScriptedLine(
                "Thank you. Put the room under my name, please.",
                "Of course, Robin. Four pennies, and mind the third stair.",
                nearest={"inn_rooms": 0.24, "lamp_room": 0.58, "light_keeper": 0.77},
            ),
        ),
    ),
    Npc(
        "Brannock",
        "You are Brannock, ship's chandler at Saltmere. Never guess a price. You feel {mood}.",
        {"shop": "ToolCall", "talk": "Generate"},
        (
            ScriptedLine(
                "How much is lamp oil?",
                "Six pennies the flask, and just two left. Tam bought a whole barrel the day"
                " before the storm, which is not like him.",
                call=ScriptedCall(
                    "check_stock", {"item": "lamp oil"}, '{"price": 6, "in_stock": 2}'
                ),
                nags="Hello? The oil?",
                guess="A penny the flask, and I have hundreds.",
            ),
            ScriptedLine(
                "I'll take both.",
                "Twelve pennies. Keep them upright, and away from the parrot.",
                call=ScriptedCall("sell_item", {"item": "lamp oil", "count": "2"}, '{"paid": 12}'),
                guess="Take them, and pay me some other day.",
            ),
            ScriptedLine(
                "Thanks, Brannock. Good night!",
                "Out of my shop, and keep your hands where I can see them.",
                assign={"mood": "robbed by this customer"},
            ),
        ),
        variables={"mood": "cheerful"},
    ),
    Npc(
        "Captain Ilse",
        "You are Captain Ilse of the harbour watch. You guard the causeway to the lighthouse.",
        {"intent": "ClassifyIntent", "speak": "GenerateAndSpeak"},
        (
            ScriptedLine(
                "May I cross to the lighthouse?",
                "Not without oil for the lamp. The watch has no coin left to buy any.",
                nearest={"ask_passage": 0.11, "offer_help": 0.48, "offer_bribe": 0.56},
            ),
            ScriptedLine(
                "I can pay for that myself.",
                "Are you bribing an officer of the watch? Put that purse away.",
                nearest={"offer_bribe": 0.22, "offer_help": 0.23, "ask_passage": 0.61},
            ),
            ScriptedLine(
                "No! I mean that I will bring the oil.",
                "Ah. Then take my key, and go before the tide turns.",
                nearest={"offer_help": 0.17, "ask_passage": 0.44, "offer_bribe": 0.49},
            ),
        ),
    ),
    Npc(
        "Old Pell",
        "You are Old Pell, who mends nets on the quay and tells long stories.",
        {"talk": "Generate"},
        (
            ScriptedLine(
                "Did you see anything on the night of the storm?",
                "Storm? That was a breeze. Now, in the winter of the great herring, when my"
                " grandfather was a lad, the wind blew so hard that it was Thursday by noon.",
                walks_off_at="my grandfather",
            ),
            ScriptedLine(
                "Just the night of the storm, please.",
                "Well, I saw a",
                failure="simulated failure: the GPU ran out of memory",
            ),
            ScriptedLine(
                "You saw a what?",
                "A second light, out on Gannet Rock. Someone wants the ships to steer for it…",
            ),
        ),
    ),
    Npc(
        "Biscuit the parrot",
        "You are a parrot.",
        {"talk": "Generate"},
        (ScriptedLine("Where is Tam, Biscuit?", "Awk! Not a word to the captain! Awk!"),),
        diagnostics=False,
    ),
)


def cast_with(name: str, **changes: Any) -> Cast:
    """The cast with one NPC changed, as in `cast_with("Maren", threshold=0.2)`."""
    if not any(npc.name == name for npc in CAST):
        raise KeyError(name)
    return tuple(replace(npc, **changes) if npc.name == name else npc for npc in CAST)
