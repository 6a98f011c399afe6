// Package oteltest tests the receiver against OpenTelemetry's own exporters, and
// the exporter against the Collector's receiver. It is here so that they stay out
// of the library's dependencies.
package oteltest
