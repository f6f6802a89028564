// Finding files by a part of their path.

/**
 * Give one spelling of a path, however it was typed, or pasted from a table or a file manager.
 * @param {string} text
 */
export function searchable(text) {
  const unquoted = text.trim().replace(/^["']|["']$/g, "");
  return unquoted.replaceAll("\\", "/").replace(/^\.\//, "").normalize("NFC").toLowerCase();
}

/**
 * Tell whether a path matches a search. Both must have been through `searchable`.
 * @param {string} path
 * @param {string} words  A part of the path, or the path with more folders before it.
 */
export function matches(path, words) {
  return path.includes(words) || words.endsWith(`/${path}`);
}
