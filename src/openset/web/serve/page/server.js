// Asking the server, and saying in plain words why it gave no answer.

/** @typedef {import("./uploads.js").Row} Row */

/** @typedef {{rows: Row[], model?: string, warning?: string | null}} Answer */

/**
 * @typedef {object} Refusal
 * @property {string} problem
 * @property {boolean} [isOfThisFile]  Otherwise every other file would be refused too.
 * @property {boolean} [needsKey]
 */

// The page waits this long for a file's verdict, plus the time that a slow upload would take.
const PATIENCE_SECONDS = 60;
const SLOWEST_BYTES_A_SECOND = 50_000;
const STATUS = { unauthorized: 401, tooLarge: 413, unreadable: 422 };

/**
 * Have one file judged.
 * @param {File} file
 * @param {string} path
 * @param {string} key
 * @returns {Promise<Answer | Refusal>}
 */
export async function judge(file, path, key) {
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    return { rows: [{ path, error: "This file cannot be opened. It may have been moved." }] };
  }
  const sentName = path.replace(/["\\\r\n]/g, "_"); // a form would change these characters
  const body = new FormData();
  body.append("files", file, sentName);
  const seconds = Math.ceil(PATIENCE_SECONDS + file.size / SLOWEST_BYTES_A_SECOND);
  const signal = AbortSignal.timeout(1000 * seconds);
  try {
    const options = { method: "POST", body, signal, headers: headersWith(key) };
    const response = await fetch("predict?pictures=true", options);
    if (!response.ok) {
      const refusal = await refusalOf(response, key);
      const isUnreadable = response.status === STATUS.unreadable;
      return isUnreadable ? { rows: [{ path, error: refusal.problem }] } : refusal;
    }
    /** @type {Row[]} */
    const rows = await response.json();
    return {
      // A table's rows are named FILE#ID.
      rows: rows.map((row) => ({ ...row, path: path + row.path.slice(sentName.length) })),
      model: decodeURIComponent(response.headers.get("Openset-Model") ?? ""),
      warning: response.headers.get("Openset-Warning"),
    };
  } catch (error) {
    return { problem: causeOf(error) };
  }
}

/**
 * Try a key, and say in a sentence what came of it.
 * @param {string} key
 */
export async function tryKey(key) {
  try {
    const response = await fetch("drift", { headers: headersWith(key) });
    return response.ok ? "The key is right." : (await refusalOf(response, key)).problem;
  } catch (error) {
    return causeOf(error);
  }
}

/**
 * A header holds bytes, so the key goes as UTF-8.
 * @param {string} key
 */
function headersWith(key) {
  return { "X-API-Key": String.fromCharCode(...new TextEncoder().encode(key)) };
}

/**
 * @param {Response} response
 * @param {string} key
 * @returns {Promise<Refusal>}
 */
async function refusalOf(response, key) {
  const { status } = response;
  if (status === STATUS.unauthorized) {
    const problem = key ? "The API key is wrong. Type it again." : "Type the API key above.";
    return { problem, needsKey: true };
  }
  const detail = (await response.json().catch(() => null))?.detail;
  const fromElsewhere = `Something between here and the server answered with error ${status}.`;
  return {
    problem: typeof detail === "string" ? detail : fromElsewhere,
    isOfThisFile: status === STATUS.tooLarge,
  };
}

/** @param {unknown} error */
function causeOf(error) {
  if (error instanceof DOMException && error.name === "TimeoutError") {
    return "The server did not answer in time.";
  }
  if (error instanceof SyntaxError) {
    return "The answer did not come from openset. A proxy or a sign-in page may be in the way.";
  }
  return "The server cannot be reached. Check that it is running.";
}
