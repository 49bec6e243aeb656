// Find the cause, and Try again. The server is the one that `view` was given, and never the page's.

import { post, request } from "viewer/api.js";
import { ask } from "viewer/dialogs.js";
import { actions, copy, fill, h } from "viewer/dom.js";

/** @import { Viewer } from "viewer/viewer.js" */

const MAX_ROWS = 14;

/** @param {Viewer} viewer */
export function watchExperiments(viewer) {
  const { inspector } = viewer;
  const question = () => ({ id: inspector.inquiry?.id, phrase: inspector.inquiry?.why?.phrase });
  actions.plan = async () => {
    const update = inspector.updater();
    if (viewer.overview?.upstream) update(await post("view/plan", question()));
  };
  actions.stopCause = () => inspector.stopWork();
  actions.cause = async () => {
    const [update, signal] = [inspector.updater(), inspector.beginWork()];
    update({ progress: "Asking…", problem: "" });
    try {
      const body = JSON.stringify(question());
      for await (const { error, ...news } of lines(
        await request("view/cause", { method: "POST", body, signal }),
      )) {
        update({ ...news, problem: error });
      }
    } catch (error) {
      update({ problem: signal.aborted ? "Stopped." : /** @type {Error} */ (error).message });
    }
    update({ progress: "" });
  };
  actions.again = (step) =>
    inspector.detail && tryAgain(inspector.detail.turn, Number(step), viewer.overview?.upstream);
}

/** @param {Turn} turn @param {number} step @param {string} [upstream] */
function tryAgain(turn, step, upstream) {
  const { prompt, text } = turn.nodes[step];
  const boxes = prompt.map(({ content }, index) => {
    const rows = Math.min(content.split("\n").length + Math.floor(content.length / 90), MAX_ROWS);
    const box = h("textarea", { id: `message-${index}`, rows, dir: "auto" });
    return Object.assign(/** @type {HTMLTextAreaElement} */ (box), { value: content });
  });
  const untouched = boxes.map(({ value }) => value);
  const results = h("div", { role: "status" });
  /** @param {string} who @param {string} said */
  const answer = (who, said) =>
    h("div.message.output", {}, h("span.who", {}, who), h("div.text", { dir: "auto" }, said));
  ask({
    title: `Try ${turn.id} again`,
    verb: "Ask 3 times",
    staysOpen: true,
    body: h(
      "div.retrial",
      {},
      h(
        "div",
        {},
        prompt.map(({ role }, index) => [h("label", { for: boxes[index].id }, role), boxes[index]]),
      ),
      h("div", {}, answer("recorded", text || turn.answer), results),
    ),
    async submit() {
      const edits = boxes.flatMap(({ value }, index) =>
        value === untouched[index] ? [] : [[index, value]],
      );
      fill(results, h("p.legend", {}, `Asking ${upstream}…`));
      /** @type {Retrial} */
      const { answers, command } = await post("view/again", { id: turn.id, step, edits }).finally(
        () => fill(results),
      );
      const button = h("button.quiet", { type: "button" }, "Copy");
      button.onclick = () => copy(command);
      fill(
        results,
        answers.map((said, index) => answer(`new ${index + 1}`, said)),
        command && [
          h("p.legend", {}, "To try this edit on the whole playtest:"),
          h("pre.json", {}, command),
          button,
        ],
      );
    },
  });
}

/** @param {Response} response @returns {AsyncGenerator<ExperimentNews>} */
async function* lines(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read; (read = await reader?.read()) && !read.done; ) {
    const whole = (rest + read.value).split("\n");
    rest = whole.pop() ?? "";
    yield* whole.map((line) => JSON.parse(line));
  }
}
