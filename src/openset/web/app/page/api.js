// Talking to the server. Requests that change something go one after another, in their order.

import { own, redraw, store } from "./store.js";

/** @typedef {import("./types.js").Status} Status */

// How long to wait before asking for the status again.
const BUSY_MS = 200;
const IDLE_MS = 1000;

let queue = Promise.resolve(true);
let timer = 0;

/**
 * Make one request. A refusal becomes an error with the server's own words.
 * @param {string} route
 * @param {object} [body]  Without one, the request only reads.
 */
export async function call(route, body) {
  const isFile = body instanceof Blob;
  const options = body && {
    method: "POST",
    headers: { "Content-Type": isFile ? "application/octet-stream" : "application/json" },
    body: isFile ? body : JSON.stringify(body),
  };
  const response = await fetch(route, options).catch(() => null);
  store.hasStopped = !response || response.status === 403;
  if (response?.ok) return response;
  const refusal = await response?.json().catch(() => null);
  throw new Error(refusal?.error ?? "That did not work.");
}

/**
 * Make a request and give its JSON. If it is refused, the page says why, and this gives null.
 * @param {string} route
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export async function ask(route, body) {
  try {
    return await (await call(route, body)).json();
  } catch (error) {
    complain(error);
    return null;
  }
}

/**
 * Show an error's message on the page, unless the page already says that the app has stopped.
 * @param {unknown} error
 */
export function complain(error) {
  if (!store.hasStopped) store.trouble = error instanceof Error ? error.message : String(error);
  redraw("status");
}

/**
 * Send a request that is answered with the status, and draw whatever has changed.
 * @param {string} route
 * @param {object} [body]
 * @returns {Promise<boolean>} Whether the server took it.
 */
export function send(route, body = {}) {
  store.sending++;
  store.trouble = "";
  redraw("status");
  return inTurn(route, body).finally(() => {
    store.sending--;
    redraw("status");
  });
}

/**
 * Take a step in the open project.
 * @param {{do: string} & Record<string, unknown>} action  As actions.py describes it.
 */
export function act(action) {
  return send(own("act"), action);
}

/** Ask for the status now, and again from time to time. */
export function refresh() {
  return inTurn("status");
}

/**
 * Make a request after all the earlier ones, and take in the status that it is answered with.
 * @param {string} route
 * @param {object} [body]
 */
function inTurn(route, body) {
  queue = queue.then(async () => {
    clearTimeout(timer);
    let isTaken = true;
    try {
      await take(await (await call(route, body)).json());
    } catch (error) {
      isTaken = false;
      complain(error);
    }
    timer = setTimeout(refresh, store.status?.busy ? BUSY_MS : IDLE_MS);
    return isTaken;
  });
  return queue;
}

/**
 * Store a new status, load the overview again if it is out of date, and redraw.
 * @param {Status} status
 */
async function take(status) {
  const before = store.status;
  if (before && before.project !== status.project) {
    store.batch = null;
    store.list = "";
  }
  const isFresh = before && before.news.serial !== status.news.serial;
  // A new batch is shown at once, unless the user is in the middle of something else.
  if (isFresh && status.news.batch !== null && !document.querySelector("#viewer[open]")) {
    store.batch = status.news.batch;
    store.list = "";
  }
  const shown = store.overview;
  const isCurrent =
    shown?.project === status.project &&
    shown.version === status.version &&
    shown.batch === store.batch;
  if (!isCurrent) await loadOverview();
  store.status = status;
  redraw(isCurrent ? "status" : "photos");
}

async function loadOverview() {
  const wanted = store.batch;
  /** @type {import("./types.js").Overview} */
  const overview = await (await call(wanted === null ? "overview" : `overview/${wanted}`)).json();
  store.overview = overview;
  store.photos = new Map(overview.photos.map((photo) => [photo.id, photo]));
  if (store.batch === wanted) store.batch = overview.batch;
}
