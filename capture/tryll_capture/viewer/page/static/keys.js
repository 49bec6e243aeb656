// The keyboard, the help that lists it, and the theme.

import { actions, byId, fill, h } from "viewer/dom.js";
import { keep, recall } from "viewer/storage.js";

/** @type {[keys: string[], action: string, arg: string, help: string][]} */
const KEYS = [
  [["j", "ArrowDown"], "move", "1", "Next turn"],
  [["k", "ArrowUp"], "move", "-1", "Previous turn"],
  [["Enter"], "fold", "", "Fold or expand the turn"],
  [["f", "End"], "follow", "", "Follow new turns"],
  [["a"], "focus", "agents", "Go to the characters and agents"],
  [["i"], "focus", "inspector", "Go to the turn's details"],
  [["/"], "search", "", "Search"],
  [["Escape"], "unfilter", "", "Clear the search and the filters"],
  [["w"], "why", "", "Why? Find the sources of the selected words"],
  [["d"], "toggleDiff", "", "Show how the prompt changed"],
  [["r"], "toggleRaw", "", "Show raw events"],
  [["x"], "failed", "", "Show only the turns that failed"],
  [["s"], "score", "", "Score the turn, with a note"],
  [["+", "="], "rate", "1", "Score the turn 1, and go to the next"],
  [["-"], "rate", "0", "Score the turn 0, and go to the next"],
  [["b"], "bookmark", "", "Bookmark the turn"],
  [["e"], "export", "", "Export"],
  [["o"], "open", "", "Open a file"],
  [["t"], "theme", "", "Light or dark"],
  [["?"], "help", "", "This list"],
];
/** @type {Texts} */
const CAPS = { ArrowDown: "↓", ArrowUp: "↑", Escape: "Esc" };

export function watchKeys() {
  actions.search = () => /** @type {HTMLInputElement} */ (byId("q")).select();
  actions.focus = (pane) => {
    actions.pane(pane);
    (byId(pane).querySelector("button") ?? byId(pane)).focus();
  };
  actions.help = showHelp;
  actions.theme = () => {
    const dark = getComputedStyle(document.body).getPropertyValue("--dark") === "1";
    keep("theme", dark ? "light" : "dark");
    applyTheme();
  };
  applyTheme();
  document.addEventListener("keydown", (event) => {
    const { key, ctrlKey, metaKey, altKey } = event;
    const target = /** @type {HTMLElement} */ (event.target);
    // AltGr, which some layouts need for / and ?, comes as Ctrl and Alt together.
    if (metaKey || ctrlKey !== altKey || document.querySelector("dialog[open]")) return;
    if (target.matches("input:not([type=checkbox]), select")) {
      const leaves =
        key === "Escape" || (target.id === "q" && ["Enter", "ArrowDown"].includes(key));
      if (leaves) byId("conversation").focus();
      if (key !== "Escape" || target.id !== "q") return;
    }
    const native = target.matches("button:not(.fold), summary") ? ["Enter"] : [];
    if (target.closest("#inspector")) native.push("ArrowDown", "ArrowUp", "End");
    const [, action = "", arg = ""] = KEYS.find(([keys]) => keys.includes(key)) ?? [];
    if (!actions[action] || native.includes(key)) return;
    event.preventDefault();
    actions[action](arg);
  });
}

function showHelp() {
  const rows = KEYS.filter(([, action]) => actions[action]).map(([keys, , , help]) => [
    h(
      "dt",
      {},
      keys.map((key) => h("kbd", {}, CAPS[key] ?? key)),
    ),
    h("dd", {}, help),
  ]);
  fill(byId("keys"), rows);
  /** @type {HTMLDialogElement} */ (byId("help")).showModal();
}

/** The one that was chosen, or else the system's. */
function applyTheme() {
  document.documentElement.dataset.theme = recall("theme");
}
