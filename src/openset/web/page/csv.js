// Writing a table as openset's own CSV files are written.

/**
 * @param {string[]} columns
 * @param {Record<string, unknown>[]} rows
 */
export function csvFile(columns, rows) {
  const lines = [columns, ...rows.map((row) => columns.map((name) => cell(row[name])))];
  return new Blob(
    lines.map((cells) => `${cells.join(",")}\r\n`),
    { type: "text/csv" },
  );
}

/**
 * Quote text, with an apostrophe before any that a spreadsheet would run as a formula.
 * @param {unknown} value
 */
function cell(value) {
  if (typeof value !== "string") return String(value ?? "");
  const guard = /^'*\s*[=+\-@]/.test(value) ? "'" : "";
  return `"${guard}${value.replaceAll('"', '""')}"`;
}
