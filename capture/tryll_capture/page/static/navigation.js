// What clicks, keys and the address bar do to the three panes.

import { actions, byId, field } from "viewer/dom.js";
import { watchKeys } from "viewer/keys.js";
import { UNFILTERED, readPlace } from "viewer/place.js";
import { stopTyping, watchToolbar } from "viewer/toolbar.js";

/** @import { Viewer } from "viewer/viewer.js" */

/** @param {Viewer} viewer */
export function watchUser(viewer) {
  Object.assign(actions, selecting(viewer), filtering(viewer));
  watchKeys();
  watchToolbar((changes) => viewer.go({ ...changes, turn: "" }));

  // The next turn must not take the place of one that is being read.
  const pin = () => viewer.place.turn || viewer.go({ turn: viewer.selected });
  const compare = () => viewer.go({ diff: field("against").value.trim() || "previous" });
  byId("inspector").addEventListener("click", pin);
  byId("inspector").addEventListener("wheel", pin, { passive: true });
  byId("inspector").addEventListener("change", compare);
  document.addEventListener("visibilitychange", () => viewer.wake());
  addEventListener("hashchange", () => {
    const { turn } = readPlace();
    viewer.seeking = turn !== "";
    viewer.conversation.following = turn === "";
    viewer.arrive();
  });
}

/** @param {Viewer} viewer @returns {typeof actions} */
function selecting(viewer) {
  const pane = viewer.conversation;
  /** @param {string} turn */
  const select = (turn, remember = false) => {
    pane.following &&= turn === viewer.feed.turns.at(-1);
    viewer.go({ turn }, remember);
  };
  return {
    choose: (turn) => select(turn, true),
    goto(turn) {
      const perhapsHidden = !viewer.feed.turns.includes(turn);
      [viewer.seeking, pane.following] = [true, false];
      viewer.go({ turn, ...(perhapsHidden && { q: "", show: "" }) }, true);
    },
    move(step) {
      const { turns } = viewer.feed;
      const index = turns.indexOf(viewer.selected);
      const turn = index < 0 ? turns.at(-1) : turns[index + Number(step)];
      if (!turn) return;
      select(turn);
      pane.reveal(turn, "nearest");
    },
    fold(given) {
      const turn = given || viewer.selected;
      pane.folds.set(turn, !pane.isExpanded(turn));
      select(turn);
    },
    event(seq) {
      pane.following = false;
      if (!pane.unfolded.delete(Number(seq))) pane.unfolded.add(Number(seq));
      viewer.draw();
    },
    follow() {
      [viewer.seeking, pane.following] = [false, true];
      if (viewer.feed.behind) viewer.feed = viewer.feed.restarted();
      viewer.go({ turn: "" }, true);
    },
    diff: (diff) => viewer.go({ diff }),
    toggleDiff: () => viewer.go({ diff: viewer.place.diff ? "" : "previous" }),
    compare: (diff) => viewer.go({ diff, turn: viewer.selected }),
  };
}

/** @param {Viewer} viewer @returns {typeof actions} */
function filtering(viewer) {
  /** The reader stays with the turn that is being read. @param {Partial<Place>} changes */
  const staying = (changes) => {
    viewer.seeking = viewer.place.turn !== "" || !viewer.conversation.following;
    viewer.go({ ...changes, turn: viewer.seeking ? viewer.selected : "" });
  };
  return {
    agent: (agent) => viewer.go({ agent, turn: "" }, true),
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
