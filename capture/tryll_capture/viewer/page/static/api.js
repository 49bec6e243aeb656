// The control API: the token, its renewal after a restart, and the sources that it serves.

import { keep, recall } from "viewer/storage.js";

/** `status` is 0 when nothing answered. */
export class Failure extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Move the token from the address, which users copy, to storage, where a new tab finds it. */
export function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1));
  const token = given.get("token");
  if (!token) return;
  keep("token", token);
  given.delete("token");
  history.replaceState(null, "", `#${given}`.replaceAll("%3A", ":"));
}

/** With the key, the page can get the token of the daemon's next run. */
export async function fetchKey() {
  keep("key", (await (await request("view/key")).json()).key);
}

/** @param {string} path under /v1/ @param {RequestInit} [options] */
export async function request(path, options = {}) {
  const attempt = () => {
    const headers = { Authorization: `Bearer ${encodeURIComponent(recall("token"))}` };
    return reach(`/v1/${path}`, { ...options, headers });
  };
  let response = await attempt();
  if (response.status === 401 && (await renew())) response = await attempt();
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: response.statusText }));
  throw new Failure(response.status, error);
}

/** @param {string} path @param {object} body */
export async function post(path, body) {
  const response = await request(path, { method: "POST", body: JSON.stringify(body) });
  return response.json().catch(() => Promise.reject(new Failure(0, "the answer was cut short")));
}

/** The journal or file that the server was started with, or else a dropped `file`. @implements {Source} */
export class Served {
  #prefix = "";

  /** @param {File} [file] */
  constructor(file) {
    this.file = file;
  }

  /** @type {Source["news"]} */ news = (query) => this.#ask({ ask: "news", ...query });
  /** @type {Source["page"]} */ page = (query) => this.#ask({ ask: "page", ...query });
  /** @type {Source["turn"]} */ turn = (query) => this.#ask({ ask: "turn", ...query });
  /** @type {Source["survey"]} */ survey = (query) => this.#ask({ ask: "survey", ...query });
  /** @type {Source["why"]} */ why = (query) => this.#ask({ ask: "why", ...query });

  /** @param {URLSearchParams} options */
  export(options) {
    return this.#using(() => request(`${this.#prefix}export?${options}`));
  }

  async upload() {
    const name = new URLSearchParams({ name: this.file?.name ?? "" });
    const response = await request(`view/files?${name}`, { method: "POST", body: this.file });
    this.#prefix = `view/files/${(await response.json()).id}/`;
  }

  close() {
    const options = { method: "DELETE", keepalive: true };
    if (this.#prefix) request(this.#prefix.slice(0, -1), options).catch(() => {});
  }

  /** @param {object} query */
  #ask(query) {
    return this.#using(() => post(`${this.#prefix || "view/"}query`, query));
  }

  /** The server lets go of a file that nobody looks at. @template T @param {() => Promise<T>} call */
  async #using(call) {
    try {
      return await call();
    } catch (error) {
      if (!(error instanceof Failure && error.status === 410)) throw error;
      await this.upload();
      return call();
    }
  }
}

/** The other half of server/renewal.py. */
async function renew() {
  const key = recall("key");
  const response = key && crypto.subtle && (await reach("/renewal"));
  if (!response || !response.ok) return false;
  const { challenge } = await response.json();
  const bytes = (/** @type {string} */ text) => new TextEncoder().encode(text);
  const hmac = { name: "HMAC", hash: "SHA-256" };
  const signer = await crypto.subtle.importKey("raw", bytes(key), hmac, false, ["sign"]);
  const body = await crypto.subtle.sign(hmac, signer, bytes(`${challenge} ${location.host}`));
  const answer = await reach("/renewal", { method: "POST", body });
  if (!answer.ok) return false; // another journal's daemon has the port now
  keep("token", (await answer.json()).token);
  return true;
}

/** @param {string} url @param {RequestInit} [options] */
function reach(url, options) {
  return fetch(url, options).catch(() => Promise.reject(new Failure(0, "nothing answers")));
}
