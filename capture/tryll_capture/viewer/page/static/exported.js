// Where an exported page starts.

import { h, tell } from "viewer/dom.js";
import { Embedded } from "viewer/embedded.js";
import { drawHeader } from "viewer/header.js";
import { Viewer } from "viewer/viewer.js";

const data = document.querySelectorAll('script[type="application/json"]');

const source = new Embedded([...data].map((element) => JSON.parse(element.textContent ?? "")));

new Viewer({
  sourceAt: () => source,
  live: false,
  idle: false,
  editable: false,
  welcome: () => h("p", {}, "This export has no turns."),
  draw: ({ overview, failure, whole: { survey } }) =>
    drawHeader({
      state: "file",
      words: "Read-only export",
      overview,
      survey,
      alarms: [failure?.message],
    }),
});

// Left alone, the browser would put a dropped file in this page's place.
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  tell("An exported page opens no other file. Run `tryll-capture view FILE`.");
});
