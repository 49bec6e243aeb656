// What the user can do to a journal: pause it, write in it, and erase it.

import { ask, choice, input } from "viewer/dialogs.js";
import { actions, h, tell } from "viewer/dom.js";

/** @import { Viewer } from "viewer/viewer.js" */
/** @typedef {(name: string, body?: object) => Promise<void>} Command */

const ERASED =
  "Every recorded turn is erased from the disk, with all labels, bookmarks and scores.";

/** @param {Viewer} viewer @param {Command} command @returns {Record<string, (arg: string) => unknown>} */
export function journalControls(viewer, command) {
  /** @param {string} turn */
  const cardsOf = (turn) =>
    [...viewer.feed.entries, viewer.inspector.detail?.entry].flatMap((entry) =>
      entry?.card?.id === turn ? [entry.card] : [],
    );
  /** The selected turn, which a newer one then no longer replaces. */
  const pinned = () => {
    const turn = viewer.selected;
    if (turn) viewer.go({ turn });
    return cardsOf(turn).at(0);
  };
  /** @param {string} turn @param {number} score @param {string} note */
  const giveScore = async (turn, score, note) => {
    await command("score", { turn, score, note });
    // The next key may come before the news does, and must not bring back the old note.
    for (const card of cardsOf(turn)) Object.assign(card, { score, note });
    tell(`Turn ${turn} is scored ${score}.`);
  };
  /** @param {string} name @param {string} title @param {string} verb @param {string} afterwards */
  const erase = (name, title, verb, afterwards) => {
    const body = h("p", {}, `${ERASED} ${afterwards}`);
    ask({ title, verb, body, dangerous: true, submit: () => command(name) });
  };
  return {
    bookmark() {
      const { selected } = viewer;
      ask({
        title: "Bookmark",
        verb: "Add",
        body: [
          input("text", "Text", { required: true }),
          choice("turn", "On", [
            [selected, selected && `Turn ${selected}`],
            ["", "This moment of the session"],
          ]),
        ],
        async submit({ text, turn }) {
          await command("mark", { text: readable(text), turn });
          tell(turn ? `Bookmark stored on turn ${turn}.` : "Bookmark stored.");
        },
      });
    },
    score() {
      const card = pinned();
      if (!card) return;
      const number = {
        type: "number",
        step: "any",
        required: true,
        placeholder: "Any number; + gives 1, and - gives 0",
      };
      ask({
        title: `Score turn ${card.id}`,
        verb: "Save",
        body: [
          input("score", "Score", { ...number, value: String(card.score ?? "") }),
          input("note", "Note", { value: card.note }),
        ],
        submit: ({ score, note }) => giveScore(card.id, Number(score), note),
      });
    },
    async rate(score) {
      const card = pinned();
      if (!card) return;
      actions.move("1"); // first, so that a quick second key scores the next turn
      await giveScore(card.id, Number(score), card.note);
    },
    rename(agent) {
      const value = viewer.overview?.agents.find(({ key }) => key === agent)?.label ?? "";
      ask({
        title: `Label for agent ${agent}`,
        verb: "Save",
        body: input("text", "Label", { value, placeholder: "Leave it empty to remove the label" }),
        async submit({ text }) {
          await command("label", { agent, text: text && readable(text) });
          viewer.go({ character: "" }); // the character that was chosen may be no more
          if (!text) viewer.reload(); // its turns go back to the names that were read
        },
      });
    },
    clear: () => erase("clear", "Clear the journal?", "Clear", "The capture state stays as it is."),
    discard: () =>
      erase(
        "discard",
        "Discard and stop recording?",
        "Discard",
        "Nothing more is recorded until you resume.",
      ),
  };
}

/** Without the spaces around it. It throws if nothing would be seen of it. @param {string} text */
function readable(text) {
  if (/[^\s\p{C}\p{Default_Ignorable_Code_Point}]/u.test(text)) return text.trim();
  throw new Error("the text has only spaces or invisible characters");
}
