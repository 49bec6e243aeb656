// What an empty journal shows: the steps to connect a game.

import { h } from "viewer/dom.js";

/** @param {string} text */
const code = (text) => h("code", {}, text);

/** @param {Status} status */
export function welcome(status) {
  if (status.state === "discarded" || status.state === "paused") {
    const why = status.state === "paused" ? "Recording is paused" : "The history was discarded";
    return [
      h("h2", {}, why),
      h("p", {}, "The game's traffic still flows. Nothing is recorded until you resume."),
    ];
  }
  return [
    h("h2", {}, "No turns yet"),
    h(
      "ol",
      {},
      steps(status).map((step) => h("li", {}, step)),
    ),
    status.hint && h("p.advice", {}, status.hint),
    h(
      "p",
      {},
      "If nothing shows up, run ",
      code("tryll-capture doctor"),
      ". To look around first, try ",
      code("tryll-capture demo --live"),
      " or drop an exported log on this page.",
    ),
  ];
}

/** @param {Status} status @returns {Child[]} */
function steps({ running, listen, upstream, connect, packets }) {
  const talk = "Press Play and talk to a character.";
  if (connect) return [["Start the feed at ", code(connect), "."], talk];
  if (packets)
    return [
      ["Packets are read from ", code(packets), ". Restart a game that is already connected."],
      talk,
    ];
  return [
    ...(running ? [] : [["Start recording with ", code("tryll-capture run --diagnostics"), "."]]),
    ["Start your Tryll server at ", code(upstream ?? "tcp://127.0.0.1:9200"), "."],
    [
      "Point the game at ",
      code(listen ?? "tcp://127.0.0.1:9100"),
      ", and keep the plugin from launching a server of its own. The manual's pages for Unity and Unreal list the settings.",
    ],
    talk,
  ];
}
