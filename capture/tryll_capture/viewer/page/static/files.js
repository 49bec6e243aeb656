// Files that are opened in the page. The URL names the file, so a reload or a link never shows
// the journal's turn in place of the file's turn of the same id. It asks for the file again.

import { Served } from "viewer/api.js";
import { byId, field, h, tell } from "viewer/dom.js";
import { Embedded } from "viewer/embedded.js";

/** @import { Failure } from "viewer/api.js" */
/** @import { Place } from "viewer/place.js" */

const MAX_BYTES = 2 ** 30;

/** What stands in for a file that is not open. */
export const ABSENT = new Embedded([
  {
    overview: {
      ...{ file: "", recordings: [], project: "", exported_at: "", era: "", warnings: [] },
      ...{
        connections: [],
        agents: [],
        more: false,
        turns: 0,
        events: 0,
        least_redaction: "",
        upstream: "",
      },
      ...{ evicted: { turns: 0, observations: 0 }, coalesced: false, redacted: false },
      vocabulary: {
        statuses: [],
        findings: {},
        kinds: [],
        number_fields: [],
        text_fields: [],
        formats: {},
      },
    },
  },
]);

/** @type {Served | undefined} */
let opened;

/** The source for a place that names a file. @param {Place} place */
export function fileAt({ file, bytes }) {
  return opened?.file?.name === file && String(opened.file.size) === bytes ? opened : ABSENT;
}

/** @param {File} file */
export async function openFile(file) {
  if (file.size > MAX_BYTES)
    throw new Error(`${file.name} is over 1 GiB; open it with \`view FILE\``);
  const source = new Served(file);
  tell(`Reading ${file.name}…`);
  await source.upload().catch((/** @type {Failure} */ error) => {
    const unsent = `${file.name} could not be sent; it must be a file, and the server running`;
    throw error.status ? error : new Error(unsent);
  });
  tell("");
  closeFile();
  opened = source;
}

export function closeFile() {
  opened?.close();
  opened = undefined;
}

/** @param {Place} place */
export function requestForFile({ file }) {
  return [
    h("h2", {}, "Open ", h("bdi", {}, file), " again"),
    h("p", {}, "This address is of a file that was opened in the page, which keeps no copy of it."),
    h("button.primary", { act: "open" }, "Choose the file"),
  ];
}

/** @param {(file: File) => void} onFile is given each file that the user chooses or drops */
export function watchFiles(onFile) {
  field("file").addEventListener("change", () => {
    for (const file of field("file").files ?? []) onFile(file);
    field("file").value = "";
  });
  for (const name of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
    addEventListener(name, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      byId("target").hidden = name !== "dragover";
      const [file] = event.dataTransfer.files;
      if (name === "drop" && file) onFile(file);
    });
  }
  addEventListener("pagehide", () => opened?.close());
}
