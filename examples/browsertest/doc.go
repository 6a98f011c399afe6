// Package browsertest drives the viewer in Chromium, which it looks for on PATH.
// Without one its tests are skipped, unless CI is set.
package browsertest
