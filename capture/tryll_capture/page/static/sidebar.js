// The left pane: connections, newest first, and their agents.

import { agentName } from "viewer/cards.js";
import { byId, fill, h } from "viewer/dom.js";
import { amount, facts, moment } from "viewer/format.js";

/** @param {Overview | undefined} overview @param {string} chosen @param {{live: boolean, editable: boolean}} can */
export function drawSidebar(overview, chosen, { live, editable }) {
  const { connections = [], agents = [], turns = 0, more = false } = overview ?? {};
  /** @param {string} key @param {Child[]} children */
  const choice = (key, ...children) =>
    h(
      "button.choice",
      { act: "agent", arg: key, "aria-pressed": String(key === chosen) },
      children,
    );
  /** @param {Agent} agent */
  const agentRow = ({ key, label, turns, diagnostics, destroyed }) =>
    h(
      "li.agent",
      {
        "data-key": key,
        title: facts(key, destroyed && "destroyed", !diagnostics && "no diagnostics"),
      },
      choice(key, agentName(key, label), h("span.count", {}, amount(turns))),
      editable &&
        h("button.rename", { act: "rename", arg: key, "aria-label": `Rename ${label}` }, "✎"),
    );
  /** @param {Connection} connection */
  const group = ({ epoch, game, at, ended }) =>
    h(
      "section.connection",
      { "data-key": epoch },
      choice(
        String(epoch),
        h("b", {}, `Connection ${epoch}`),
        live && !ended && h("span.status", { "data-status": "streaming" }, "● live"),
        h("small", {}, facts(at && moment(at), game)),
      ),
      h("ul", {}, agents.filter(({ key }) => key.startsWith(`${epoch}:`)).map(agentRow)),
    );
  fill(
    byId("agents"),
    choice("", h("b", {}, "All agents"), h("span.count", {}, amount(turns))),
    connections.map(group),
    more && h("button.older", { act: "moreAgents" }, "Show older"),
  );
}
