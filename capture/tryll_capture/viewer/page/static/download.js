// The export dialog, and the download that it starts.

import { ask, choice } from "viewer/dialogs.js";
import { h, tell } from "viewer/dom.js";
import { plural } from "viewer/format.js";
import { isFiltered } from "viewer/place.js";
import { keep, recall } from "viewer/storage.js";

/** @import { Served } from "viewer/api.js" */
/** @import { Viewer } from "viewer/viewer.js" */

/** The choices that hold until they are changed, so that redaction is not forgotten. */
const REMEMBERED = ["format", "redaction", "contents", "tokens"];
const AFTER_PAUSE =
  "Recording has been paused. What was said meanwhile can come back in the prompts of later turns. To keep it out, leave the prompts out.";

/** @param {Viewer} viewer @param {Served} source */
export function askForExport(viewer, source) {
  const { overview, place, inspector } = viewer;
  if (!overview) return;
  const { recordings, vocabulary, has_pause } = overview;
  /** @param {string} id @param {string} label @param {[string, string][]} options */
  const remembered = (id, label, options) => choice(id, label, options, recall(`export ${id}`));
  const owner = place.recording || inspector.detail?.entry.recording;
  ask({
    title: "Export",
    verb: "Download",
    body: [
      recordings.length > 0 &&
        choice(
          "recording",
          "Recording",
          recordings.map((name) => [name, name]),
          owner,
        ),
      remembered(
        "format",
        "Format",
        Object.entries(vocabulary.formats).map(([name, about]) => [name, `${name}: ${about}`]),
      ),
      choice("scope", "Turns", scopes(viewer)),
      remembered("redaction", "Redaction", [
        ["", "None: it holds what players said"],
        ["redact=true", "Secrets and e-mail addresses"],
        ["redact_text=true", "Secrets and all conversation text"],
      ]),
      remembered("contents", "Prompts", [
        ["", "With prompts, lore and variables"],
        ["no_prompts=true", "Left out: only what was said"],
      ]),
      remembered("tokens", "Tokens", [
        ["", "Merged"],
        ["coalesce=false", "An event for each"],
      ]),
      has_pause && h("p.advice.caution", {}, AFTER_PAUSE),
    ],
    async submit({ format, recording, ...given }) {
      const choices = /** @type {Texts} */ ({ format, ...given });
      for (const id of REMEMBERED) keep(`export ${id}`, choices[id]);
      const options = new URLSearchParams([`format=${format}`, ...Object.values(given)].join("&"));
      await save(await source.export(options, recordings.indexOf(recording)));
    },
  });
}

/** Each as a query string. @param {Viewer} viewer @returns {[string, string | false][]} */
function scopes({ place, feed, selected, overview, listed: { survey } }) {
  const filter = new URLSearchParams();
  for (const [key, value] of Object.entries(feed.view.filter)) {
    for (const each of [value].flat()) if (each) filter.append(key, String(each));
  }
  const several = Boolean(overview?.recordings.length);
  /** @param {number | undefined} turns */
  const count = (turns) => (turns === undefined || several ? "" : ` (${plural(turns, "turn")})`);
  const turn = selected.split("@")[0];
  return [
    [`${filter}`, isFiltered(place) && `Those that pass the filters${count(survey?.turns)}`],
    ["last=0", `Everything${count(overview?.turns)}`],
    ["last=20", "The newest 20 turns"],
    [`${new URLSearchParams({ turn })}`, turn && `Turn ${turn}`],
  ];
}

/** @param {Response} response */
async function save(response) {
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
