// Where a served page starts: the daemon's state, and the controls in the top bar.

import { Failure, Served, fetchKey, post, request, takeToken } from "viewer/api.js";
import { journalControls } from "viewer/controls.js";
import { actions, byId, field, fill, h, tell } from "viewer/dom.js";
import { askForExport } from "viewer/download.js";
import { watchExperiments } from "viewer/experiments.js";
import { ABSENT, closeFile, fileAt, openFile, requestForFile, watchFiles } from "viewer/files.js";
import { plural, size } from "viewer/format.js";
import { drawHeader } from "viewer/header.js";
import { NOWHERE } from "viewer/place.js";
import { Viewer } from "viewer/viewer.js";
import { welcome } from "viewer/welcome.js";

/** @import { Frame } from "viewer/viewer.js" */

const STATUS_MS = 1000;
const PATIENCE_MS = 5000;
/** Resume takes the place of Pause, where the second half of a double click would land on it. */
const SETTLE_MS = 700;
const ERASED = 409;
const STATES = { idle: "Idle", capturing: "Capturing", paused: "Paused", discarded: "Discarded" };

takeToken();
addEventListener("hashchange", takeToken);

const home = new Served();
/** @type {Status | undefined} */
let status;
/** Why there is no news of the status. @type {Failure | undefined} */
let trouble;
let switching = false;

/** @type {Frame} */
const frame = {
  live: false,
  idle: false,
  editable: false,
  sourceAt: (place) => (place.file ? fileAt(place) : home),
  draw,
  welcome() {
    if (viewer.feed.source === ABSENT) return requestForFile(viewer.place);
    return frame.editable && status ? welcome(status) : h("p", {}, "There are no turns here.");
  },
};
const viewer = new Viewer(frame);

/** @param {Viewer} viewer */
function draw({ overview: given, failure, feed: { source }, place, whole }) {
  if (failure?.status === ERASED) {
    closeFile();
    queueMicrotask(() => viewer.arrive());
  }
  const overview = source === ABSENT ? undefined : given;
  const isJournal = overview?.file === "";
  const journal = isJournal ? status : undefined;
  const suspended = status?.state === "paused" || status?.state === "discarded";
  frame.live = Boolean(journal?.running && !suspended && !trouble);
  frame.idle = journal?.state === "idle";
  frame.editable = isJournal;
  drawHeader({
    ...stateOf(Boolean(overview?.file) && source === home),
    overview,
    survey: whole.survey,
    details: [journal?.journal_bytes && size(journal.journal_bytes), journal?.listen],
    alarms: [
      trouble
        ? alarm(trouble)
        : failure?.status !== 0 && failure?.status !== 401 && failure?.message,
    ],
    warnings: [
      ...(journal?.warnings ?? []),
      ...(journal?.missed
        ? [`${plural(journal.missed, "message")} reached the game but not the journal`]
        : []),
    ],
  });
  /** @param {string} act @param {string} text */
  const button = (act, text, more = {}) =>
    h("button", { act, disabled: Boolean(trouble), ...more }, text);
  const toggle = { "data-key": "toggle", "aria-disabled": switching && "true" };
  fill(
    byId("controls"),
    journal && [
      suspended ? button("resume", "Resume", toggle) : button("pause", "Pause", toggle),
      button("bookmark", "Bookmark"),
      button("clear", "Clear"),
      button("discard", "Discard"),
    ],
    place.file && h("button", { act: "close" }, "Close file"),
    button("open", "Open"),
    overview && button("export", "Export"),
  );
}

/** @param {boolean} servesFile */
function stateOf(servesFile) {
  if (trouble)
    return { state: "lost", words: trouble.status === 401 ? "Locked" : "Connection lost" };
  if (servesFile) return { state: "file", words: "Read-only file" };
  if (!status) return { state: "idle", words: "Connecting" };
  if (status.running) return { state: status.state, words: STATES[status.state] };
  const words = status.state === "idle" ? "No daemon" : `${STATES[status.state]}, no daemon`;
  return { state: status.state, words };
}

/** @param {Failure} failure */
function alarm({ status: code, message }) {
  const view = h("code", {}, "tryll-capture view");
  if (code === 401)
    return [
      "This page does not have the token. Run ",
      view,
      " and open the address that it prints.",
    ];
  if (code) return message;
  if (status?.running === false) return ["The viewer's server has ended. Run ", view, " again."];
  return "The daemon does not answer, so this page is not current. It reconnects by itself when the daemon is back.";
}

async function watchStatus() {
  let hasKey = false;
  for (;;) {
    try {
      const response = await request("status", { signal: AbortSignal.timeout(PATIENCE_MS) });
      const before = status?.events ?? 0;
      status = /** @type {Status} */ (await response.json());
      // A hidden tab asks for no news, but it too must drop what has been erased.
      if (trouble || status.events < before / 2) viewer.wake();
      trouble = undefined;
      if (status?.running && !hasKey)
        hasKey = await fetchKey().then(
          () => true,
          () => false,
        );
    } catch (error) {
      trouble = error instanceof Failure ? error : new Failure(0, "");
      hasKey = false;
    }
    viewer.draw();
    await new Promise((resolve) => setTimeout(resolve, STATUS_MS));
  }
}

/** @param {string} name @param {object} [body] */
async function command(name, body = {}) {
  status = await post(name, body);
  viewer.draw();
  viewer.wake();
}

/** @param {string} name */
async function switchTo(name) {
  switching = true;
  viewer.draw();
  await command(name).finally(() =>
    setTimeout(() => {
      switching = false;
      viewer.draw();
    }, SETTLE_MS),
  );
}

/** The file that the URL asks for opens at the same place. @param {File} file */
async function show(file) {
  await openFile(file);
  const named = { file: file.name, bytes: String(file.size) };
  const isAskedFor = viewer.place.file === named.file && viewer.place.bytes === named.bytes;
  viewer.go(isAskedFor ? {} : { ...NOWHERE, ...named }, true);
}

/** @param {() => unknown} work */
async function reporting(work) {
  try {
    await work();
  } catch (error) {
    tell(`Failed: ${/** @type {Error} */ (error).message}`);
  }
}

/** @type {typeof actions} */
const controls = {
  ...journalControls(viewer, command),
  pause: () => switchTo("pause"),
  resume: () => switchTo("resume"),
};
for (const [name, control] of Object.entries(controls)) {
  actions[name] = (arg) =>
    frame.editable ? reporting(() => control(arg)) : tell("Only the journal can be changed.");
}
actions.export = () =>
  viewer.feed.source instanceof Served && askForExport(viewer, viewer.feed.source);
actions.open = () => field("file").click();
actions.close = () => {
  closeFile();
  viewer.go(NOWHERE, true);
  byId("conversation").focus();
};
watchFiles((file) => reporting(() => show(file)));
watchExperiments(viewer);
watchStatus();
