// Where a served page starts: the daemon's state, its controls, and dropped files.

import { Failure, MAX_FILE_BYTES, Served, fetchKey, post, request, takeToken } from "viewer/api.js";
import { askForExport, askForText, confirmErasure } from "viewer/dialogs.js";
import { actions, byId, field, fill, h, tell } from "viewer/dom.js";
import { plural, size } from "viewer/format.js";
import { drawHeader } from "viewer/header.js";
import { Viewer } from "viewer/viewer.js";
import { welcome } from "viewer/welcome.js";

const STATUS_MS = 1000;
const PATIENCE_MS = 5000;
const STATES = { idle: "Idle", capturing: "Capturing", paused: "Paused", discarded: "Discarded" };

takeToken();
addEventListener("hashchange", takeToken);

const home = new Served();
let source = home;
/** @type {Status | undefined} */
let status;
/** Why there is no news of the status. @type {Failure | undefined} */
let trouble;

const frame = {
  live: false,
  editable: false,
  draw,
  welcome: () =>
    frame.editable && status ? welcome(status) : h("p", {}, "There are no turns here."),
};
const viewer = new Viewer(source, frame);

/** @param {Viewer} viewer */
function draw({ overview, failure }) {
  const isJournal = overview?.file === "";
  const journal = isJournal ? status : undefined;
  const suspended = status?.state === "paused" || status?.state === "discarded";
  frame.live = Boolean(journal?.running && !suspended && !trouble);
  frame.editable = isJournal;
  drawHeader({
    ...stateOf(Boolean(overview?.file) && source === home),
    overview,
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
  const button = (act, text) => h("button", { act, disabled: Boolean(trouble) }, text);
  fill(
    byId("controls"),
    journal && [
      suspended ? button("resume", "Resume") : button("pause", "Pause"),
      button("bookmark", "Bookmark"),
      button("clear", "Clear"),
      button("discard", "Discard"),
    ],
    source !== home && h("button", { act: "close" }, "Close file"),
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
  if (frame.editable) status = await post(name, body);
  viewer.draw();
  viewer.wake();
}

/** @param {Served} next */
function show(next) {
  source.close();
  viewer.open((source = next));
}

/** @param {File | undefined} file */
async function openFile(file) {
  if (!file) return;
  if (file.size > MAX_FILE_BYTES)
    throw new Error(`${file.name} is over 1 GiB; open it with \`view FILE\``);
  const dropped = new Served(file);
  tell(`Reading ${file.name}…`);
  await dropped.upload().catch((/** @type {Failure} */ error) => {
    throw error.status
      ? error
      : new Error(`${file.name} could not be sent; it must be a file, and the server running`);
  });
  tell("");
  show(dropped);
}

async function download() {
  const options = viewer.overview && (await askForExport(viewer));
  if (!options) return;
  tell("Exporting…");
  const response = await source.export(options);
  const name = decodeURIComponent(
    response.headers.get("Content-Disposition")?.split("''")[1] ?? "",
  );
  const content = await response
    .blob()
    .catch(() => Promise.reject(new Error("the export was cut short; try again")));
  const href = URL.createObjectURL(content);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  tell(`Exported ${name}`);
}

/** @type {Record<string, (arg: string) => Promise<unknown>>} */
const CONTROLS = {
  pause: () => command("pause"),
  resume: () => command("resume"),
  async bookmark() {
    const text = frame.editable && (await askForText("Bookmark this moment", "Add", ""));
    if (text) await command("mark", { text });
  },
  async rename(agent) {
    const old = viewer.overview?.agents.find(({ key }) => key === agent)?.label ?? "";
    const text = await askForText(`Label for agent ${agent}`, "Save", old, false);
    if (text !== null) await command("label", { agent, text });
  },
  async clear() {
    const consequence =
      "Every recorded turn and event is erased from the disk. The capture state stays as it is.";
    if (await confirmErasure("Clear the journal?", "Clear", consequence)) await command("clear");
  },
  async discard() {
    const consequence =
      "Every recorded turn and event is erased from the disk, and nothing more is recorded until you resume.";
    if (await confirmErasure("Discard and stop recording?", "Discard", consequence))
      await command("discard");
  },
  export: download,
  open: async () => field("file").click(),
  close: async () => show(home),
};

/** @param {Promise<unknown>} work */
const reporting = (work) => work.catch((error) => tell(`Failed: ${error.message}`));

for (const [name, control] of Object.entries(CONTROLS))
  actions[name] = (arg) => reporting(control(arg));

field("file").addEventListener("change", () => {
  reporting(openFile(field("file").files?.[0]));
  field("file").value = "";
});
for (const name of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
  addEventListener(name, (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    byId("target").hidden = name !== "dragover";
    if (name === "drop") reporting(openFile(event.dataTransfer.files[0]));
  });
}
addEventListener("pagehide", () => source.close());
watchStatus();
