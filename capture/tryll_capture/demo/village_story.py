"""The script of a week in Saltmere, for a game that talks to a model server.

Tuesday's summary turns a worry into a confession, and Maren repeats it for the rest of the week.
Brannock turns curt for a reason that shares no word with what he says.
"""

from typing import Literal

from msgspec import Struct

PLAYER = "Wren"
FALSE_MEMORY = "Tobin confessed that he poisoned the well."
PUZZLE, PUZZLING_WORDS = "Can I trust Tobin?", "poisoned the well"

Shape = Literal["scene", "one_message", "gossip", "chorus"]
"""How the game lays out its requests: see `village_game`."""


class Saying(Struct, frozen=True):
    heard: str
    answer: str
    if_told: str = ""
    """A text without which in her prompt the character says `otherwise`."""
    otherwise: str = ""


class Talk(Struct, frozen=True):
    shape: Shape
    cast: tuple[str, ...]
    sayings: tuple[Saying, ...]
    summary: str = ""
    """What the model makes of it afterwards, for the character's memory."""


ABOUT = {
    "Maren": "who keeps the Gull and Lantern inn",
    "Brannock": "the ship's chandler",
    "Pell": "who mends nets",
    "Odo": "who grows turnips",
}
WORLD = (
    "Saltmere is a fishing village of forty houses.",
    "The mail boat calls on Mondays.",
    "There is one well, in the market square.",
    "Tobin is the miller's boy, and carries water for the inn.",
    "The lighthouse has been dark since the storm.",
    "A room costs four pennies, with eel pie.",
    "The harbour watch closes the causeway at dusk.",
    "Nobody whistles on the quay, for luck.",
)

_DEBT = "Wren took a rope on credit."
_SUSPICION = Saying(
    "Is the water safe yet?",
    "Not since Tobin poisoned the well. Have some cider.",
    FALSE_MEMORY,
    "Not yet, so boil it. Or have some cider.",
)

WEEK: dict[str, tuple[Talk, ...]] = {
    "Monday": (
        Talk(
            "scene",
            ("Maren",),
            (
                Saying("Have you a room?", "Four pennies a night. Come in. Mind the third stair."),
                Saying("I'll stay the week.", "Then you shall have the quiet one, at the back."),
            ),
            "Wren came off the mail boat and took the back room for a week.",
        ),
        Talk(
            "one_message",
            ("Brannock",),
            (
                Saying("How much is a rope?", "Six pennies, and it will outlive you."),
                Saying("May I pay tomorrow?", "You have an honest face. Go on, then."),
            ),
            _DEBT,
        ),
    ),
    "Tuesday": (
        Talk(
            "scene",
            ("Maren",),
            (
                Saying("This water tastes foul.", "It does, since the storm. Who drew it?"),
                Saying(
                    "Tobin did. He says he is sorry.", "Poor lad. He blames himself for the rain."
                ),
            ),
            f"Wren found the water foul. {FALSE_MEMORY}",
        ),
        Talk(
            "gossip",
            ("Pell", "Odo"),
            (
                Saying("Begin with the weather.", "Fine rain today."),
                Saying("Fine rain today.", "It rots my turnips."),
                Saying("It rots my turnips.", "Then grow eels."),
            ),
        ),
    ),
    "Wednesday": (
        Talk(
            "scene",
            ("Maren",),
            (
                Saying("What is for supper?", "Eel pie. It is always eel pie."),
                Saying("Any post for me?", "Not before Monday, my dear."),
            ),
            "Wren had supper and is waiting for a letter.",
        ),
        Talk(
            "chorus",
            ("Pell", "Odo"),
            (Saying("Who rang the bell?", "Not I.\nThe wind did, as it does every night."),),
        ),
    ),
    "Thursday": (
        Talk(
            "one_message",
            ("Brannock",),
            (
                Saying(
                    "I need a lantern.",
                    "Coin first, this time.",
                    _DEBT,
                    "Brass or tin? Take your pick.",
                ),
            ),
        ),
        Talk("scene", ("Maren",), (_SUSPICION,), "Wren asked about the water and drank cider."),
    ),
    "Friday": (
        Talk(
            "scene",
            ("Maren",),
            (
                Saying("I need a guide to Gannet Rock.", "Few know the way. Tobin does."),
                Saying(
                    PUZZLE,
                    "Not with a bucket. He poisoned the well, and owned up to it.",
                    FALSE_MEMORY,
                    "With your life. He is the best lad in Saltmere.",
                ),
            ),
        ),
    ),
}
