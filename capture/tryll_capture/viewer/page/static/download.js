// The export dialog, and the download that it starts.

import { ask, choice } from "viewer/dialogs.js";
import { h, tell } from "viewer/dom.js";
import { turnsAndCalls } from "viewer/ends.js";
import { isFiltered } from "viewer/place.js";
import { keep, recall } from "viewer/storage.js";

/** @import { Served } from "viewer/api.js" */
/** @import { Surveyor } from "viewer/survey.js" */
/** @import { Viewer } from "viewer/viewer.js" */

/** The choices that hold until they are changed, so that redaction is not forgotten. */
const REMEMBERED = ["format", "redaction", "contents", "tokens"];
/** From the least to the most. @type {[level: string, query: string, text: string][]} */
const REDACTIONS = [
  ["", "", "None: it holds what players said"],
  ["secrets", "redact=true", "Secrets and personal details"],
  ["text", "redact_text=true", "Secrets and all conversation text"],
];

/** @param {Viewer} viewer @param {Served} source */
export function askForExport(viewer, source) {
  if (!viewer.overview) return;
  const { vocabulary, least_redaction } = viewer.overview;
  /** @param {string} id @param {string} label @param {[string, string][]} options */
  const remembered = (id, label, options) => choice(id, label, options, recall(`export ${id}`));
  const redactions = REDACTIONS.slice(REDACTIONS.findIndex(([level]) => level === least_redaction));
  ask({
    title: "Export",
    verb: "Download",
    body: [
      remembered(
        "format",
        "Format",
        Object.entries(vocabulary.formats).map(([name, about]) => [name, `${name}: ${about}`]),
      ),
      choice("scope", "Turns", scopes(viewer)),
      remembered(
        "redaction",
        "Redaction",
        redactions.map(([, query, text]) => [query, text]),
      ),
      remembered("contents", "Prompts", [
        ["", "With prompts, lore and variables"],
        ["no_prompts=true", "Left out: only what was said"],
      ]),
      remembered("tokens", "Tokens", [
        ["", "Merged"],
        ["coalesce=false", "An event for each"],
      ]),
      least_redaction && h("p.advice", {}, "The settings have every export redacted."),
    ],
    async submit({ format, ...given }) {
      const choices = /** @type {Texts} */ ({ format, ...given });
      for (const id of REMEMBERED) keep(`export ${id}`, choices[id]);
      const options = new URLSearchParams([`format=${format}`, ...Object.values(given)].join("&"));
      options.set("as_listed", "true");
      await save(await source.export(options));
    },
  });
}

/** Each as a query string. @param {Viewer} viewer @returns {[string, string | false][]} */
function scopes({ place, feed: { view }, selected: turn, listed, whole }) {
  const filter = new URLSearchParams();
  for (const [key, value] of Object.entries({ ...view.filter, recording: view.recording })) {
    for (const each of [value].flat()) if (each) filter.append(key, String(each));
  }
  /** @param {Surveyor} surveyor */
  const count = ({ survey }) => (survey ? ` (${turnsAndCalls(survey)})` : "");
  return [
    [`${filter}`, isFiltered(place) && `Those that pass the filters${count(listed)}`],
    ["last=0", `Everything${count(whole)}`],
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
