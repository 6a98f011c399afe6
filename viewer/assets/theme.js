// Runs before the first paint, so that a chosen theme does not flash.
try {
  document.documentElement.dataset.theme = localStorage.getItem("mcpd-theme") ?? "";
} catch {
  // Storage is off, so the system's theme holds.
}
