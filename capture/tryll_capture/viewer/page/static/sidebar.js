// The left pane: characters, tags and recordings, and then connections with their agents.

import { characterName } from "viewer/cards.js";
import { byId, fill, h } from "viewer/dom.js";
import { amount, baseName, facts, kindWord, moment } from "viewer/format.js";
import { tagsOf } from "viewer/place.js";
import { fold } from "viewer/search.js";

/** @import { Viewer } from "viewer/viewer.js" */

const SHARED = "Several agents have this definition, so they cannot be told apart. Label each one.";

/** @param {Viewer} viewer */
export function drawSidebar(viewer) {
  const { overview, place, whole } = viewer;
  const { characters = [], tags = [], recordings = [], side_calls = [] } = whole.survey ?? {};
  /** @param {string} name @param {number} turns */
  const character = (name, turns) =>
    h(
      "li",
      { title: name.endsWith(" (shared)") && SHARED },
      choice("character", name, fold(name) === fold(place.character), characterName(name), turns),
    );
  /** @param {string} text @param {number} turns */
  const tag = (text, turns) =>
    h("li", {}, choice("tag", text, tagsOf(place).includes(text), label(text), turns));
  /** @param {string} name @param {number} turns */
  const recording = (name, turns) =>
    h(
      "li",
      {},
      choice("recording", name, name === place.recording, label(baseName(name), name), turns),
    );
  const everyone = !place.agent && !place.character;
  const calls = side_calls.reduce((sum, [, count]) => sum + count, 0);
  const total = whole.survey && whole.survey.turns - calls;
  /** @param {[string, number]} row */
  const sideCall = ([kind, count]) =>
    h(
      "li",
      {},
      choice("show", `kind:${kind}`, place.show === `kind:${kind}`, label(kindWord(kind)), count),
    );
  fill(
    byId("agents"),
    choice("agent", "", everyone, h("b", {}, "All characters"), total),
    group(
      "Characters",
      byName(characters).map(([name, turns]) => character(name, turns)),
    ),
    group("Side calls", byName(side_calls).map(sideCall)),
    group(
      "Tags",
      byName(tags.map(([key, value, turns]) => [`${key}=${value}`, turns])).map(([text, turns]) =>
        tag(text, turns),
      ),
    ),
    group(
      "Recordings",
      recordings.map(([name, turns]) => recording(name, turns)),
    ),
    overview?.connections.map((each) => connection(each, viewer)),
    overview?.more && h("button.older", { act: "moreAgents" }, "Show older"),
  );
}

/** @param {ListedConnection} connection @param {Viewer} viewer */
function connection({ epoch, game, at, ended }, { overview, place, frame }) {
  const agents =
    overview?.agents.filter(
      ({ key, is_side_call }) => key.startsWith(`${epoch}:`) && !is_side_call,
    ) ?? [];
  // A model server's clients come and go within one connection, which lasts as long as the daemon.
  const live = h("span.status", { "data-status": "streaming" }, "● live");
  const heading = [
    h("b", {}, `Connection ${epoch}`),
    ended && h("span.count", {}, "ended"),
    !ended && frame.live && (frame.idle ? h("span.count", {}, "idle") : live),
    h("small", {}, facts(at && moment(at), game)),
  ];
  /** @param {ListedAgent} agent */
  const row = ({ key, character, turns, diagnostics, destroyed }) =>
    h(
      "li.agent",
      {
        "data-key": key,
        title: facts(key, destroyed && "destroyed", !diagnostics && "no diagnostics"),
      },
      choice("agent", key, key === place.agent, characterName(character), turns),
      frame.editable &&
        h("button.rename", { act: "rename", arg: key, "aria-label": `Rename agent ${key}` }, "✎"),
    );
  return h(
    "section.connection",
    { "data-key": epoch },
    choice("agent", String(epoch), String(epoch) === place.agent, heading),
    h("ul", {}, agents.map(row)),
  );
}

/** @param {string} title @param {Child[]} rows */
function group(title, rows) {
  const attributes = { "aria-label": title, hidden: !rows.length };
  return h("section.facet", attributes, h("h2", {}, title), h("ul", {}, rows));
}

/** @param {string} act @param {string} arg @param {boolean} chosen @param {Child} name @param {number} [turns] */
function choice(act, arg, chosen, name, turns) {
  const count = turns !== undefined && h("span.count", {}, amount(turns));
  return h("button.choice", { act, arg, "aria-pressed": String(chosen) }, name, count);
}

/** @param {string} text */
function label(text, title = text) {
  return h("bdi.label", { title }, text);
}

/** So that rows hold still as their counts change. @param {[string, number][]} rows */
function byName(rows) {
  return rows.toSorted(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
}
