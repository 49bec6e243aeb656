// What clicks, keys and the address bar do to the three panes.

import { actions, byId, field } from "viewer/dom.js";
import { watchKeys } from "viewer/keys.js";
import { UNFILTERED, readPlace, tagsOf } from "viewer/place.js";
import { FAILED, stopTyping, watchToolbar } from "viewer/toolbar.js";
import { watchSelection } from "viewer/why.js";

/** @import { Place } from "viewer/place.js" */
/** @import { Viewer } from "viewer/viewer.js" */

/** @param {Viewer} viewer */
export function watchUser(viewer) {
  Object.assign(actions, selecting(viewer), filtering(viewer), { pane: showPane });
  watchKeys();
  watchSelection(viewer);
  watchToolbar((changes) => viewer.go({ ...changes, turn: "" }));

  // The next turn must not take the place of one that is being read.
  const pin = () => viewer.place.turn || viewer.go({ turn: viewer.selected });
  const compare = () => viewer.go({ diff: field("against").value.trim() || "previous" });
  byId("inspector").addEventListener("click", pin, { capture: true });
  byId("inspector").addEventListener("wheel", pin, { passive: true });
  byId("inspector").addEventListener("change", compare);
  document.addEventListener("visibilitychange", () => viewer.wake());
  addEventListener("hashchange", () => {
    viewer.seeking = readPlace().turn !== "";
    viewer.conversation.following = true;
    viewer.arrive();
  });
}

/** A phone has room for one pane at a time. @param {string} id */
function showPane(id) {
  document.body.dataset.pane = id;
  for (const tab of byId("panes").querySelectorAll("button")) {
    tab.ariaPressed = String(tab.dataset.arg === id);
  }
}

/** @param {Viewer} viewer @returns {typeof actions} */
function selecting(viewer) {
  const pane = viewer.conversation;
  return {
    choose: (turn) => viewer.go({ turn }, true),
    goto(turn) {
      viewer.seeking = true;
      viewer.go({ turn }, true);
    },
    /** From a bookmark, whose turn the filters may hide. */
    visit(turn) {
      viewer.seeking = true;
      viewer.go({ turn, ...(!viewer.feed.turns.includes(turn) && UNFILTERED) }, true);
    },
    move(step) {
      const { turns, leading } = viewer.feed;
      const index = turns.indexOf(viewer.selected);
      const turn = index < 0 ? leading : turns[index + Number(step)];
      if (!turn) return;
      viewer.go({ turn });
      pane.reveal(turn, "nearest");
    },
    fold(given) {
      const turn = given || viewer.selected;
      pane.folds.set(turn, !pane.isExpanded(turn));
      viewer.go({ turn });
    },
    event(seq) {
      pane.following = false;
      if (!pane.unfolded.delete(Number(seq))) pane.unfolded.add(Number(seq));
      viewer.draw();
    },
    follow() {
      [viewer.seeking, pane.following] = [false, true];
      if (viewer.feed.behind) viewer.feed = viewer.feed.restarted();
      viewer.go({ turn: "", sort: "" }, true);
    },
    diff: (diff) => viewer.go({ diff }),
    toggleDiff: () => viewer.go({ diff: viewer.place.diff ? "" : "previous" }),
    compare: (diff) => viewer.go({ diff, turn: viewer.selected }),
  };
}

/** @param {Viewer} viewer @returns {typeof actions} */
function filtering(viewer) {
  /** @param {Partial<Place>} changes */
  const narrow = (changes) => {
    showPane("middle");
    viewer.go({ ...changes, turn: "" }, true);
  };
  /** @param {string} show */
  const toggleShow = (show) => narrow({ show: viewer.place.show === show ? "" : show });
  /** The reader stays with the turn that is being read. @param {Partial<Place>} changes */
  const staying = (changes) => {
    viewer.seeking = !viewer.conversation.following;
    viewer.go({ ...changes, turn: viewer.seeking ? viewer.selected : "" });
  };
  return {
    agent: (agent) => narrow({ agent, character: "" }),
    character: (character) => narrow({ character, agent: "" }),
    recording: (name) => narrow({ recording: name === viewer.place.recording ? "" : name }),
    /** A second click takes it off, and a turn has only one value for each key. */
    tag(tag) {
      const chosen = tagsOf(viewer.place);
      const others = chosen.filter((other) => other.split("=")[0] !== tag.split("=")[0]);
      narrow({ tag: (chosen.includes(tag) ? others : [...others, tag]).join("\n") });
    },
    show: toggleShow,
    failed: () => toggleShow(FAILED),
    prompts: () => narrow({ prompts: "yes" }),
    mode: (mode) => staying({ mode }),
    merge: () => staying({ mode: viewer.place.mode === "unmerged" ? "merged" : "unmerged" }),
    toggleRaw: () => staying({ mode: viewer.place.mode ? "" : "merged" }),
    unfilter() {
      stopTyping();
      staying(UNFILTERED);
    },
    moreAgents() {
      viewer.agents *= 2;
      viewer.feed.stamp = "";
      viewer.wake();
    },
  };
}
