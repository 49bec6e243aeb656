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
function steps({ running, listen, upstream, routes, connect, packets }) {
  const talk = "Press Play and talk to a character.";
  if (connect) return [["Start the feed at ", code(connect), "."], talk];
  if (packets)
    return [
      ["Packets are read from ", code(packets), ". Restart a game that is already connected."],
      talk,
    ];
  if (!running) {
    const models = "tryll-capture run --listen http://127.0.0.1:9100 --upstream URL";
    const tryll = "tryll-capture run --diagnostics";
    return [
      ["Start recording: ", code(models), " for a model server, or ", code(tryll), " for Tryll."],
      "This page then says where to point the game.",
    ];
  }
  const [relay, server] = [listen ?? "", upstream ?? ""];
  if (relay.startsWith("http")) {
    const base = relay.replace(/\/$/, "");
    const bases = Object.entries(routes).map(([name, url]) => [`${base}/to/${name}`, url]);
    if (server) bases.unshift([base, server]);
    return [
      ...bases.map(([ours, theirs]) => [
        ["In place of ", code(theirs), ", give the game the base URL ", code(`${ours}/v1`)],
        [", or ", code(ours), " for a client that is not OpenAI-style."],
      ]),
      ["To name a character yourself, give it ", code(`${bases[0][0]}/as/NAME/v1`), "."],
      talk,
    ];
  }
  const isTryll = relay.startsWith("tcp") || server.startsWith("tcp");
  const plugin =
    ", and keep the plugin from launching a server of its own. The manual's pages for Unity and Unreal list the settings.";
  return [
    [isTryll ? "Start your Tryll server at " : "Messages are passed on to ", code(server), "."],
    ["Point the game at ", code(relay), relay.startsWith("tcp") ? plugin : "."],
    talk,
  ];
}
