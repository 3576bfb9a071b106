// Saves text, and tables as CSV.
function downloadText(text, fileName, type) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  createHtml("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Text is quoted, and gets a leading apostrophe if a spreadsheet would evaluate it.
function formatCsvCell(value) {
  if (typeof value !== "string") return String(value ?? "");
  const prefix = data.formulaPrefixes.some((start) => value.startsWith(start)) ? "'" : "";
  return `"${prefix}${value.replaceAll('"', '""')}"`;
}

// The byte order mark tells Excel that the encoding is UTF-8.
function downloadCsv(rows, fileName) {
  downloadText(`\uFEFF${rows.map((row) => `${row.map(formatCsvCell).join(",")}\r\n`).join("")}`, fileName, "text/csv");
}
