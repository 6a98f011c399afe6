// Package sdktest holds the tests that drive the providers' real SDKs through
// package provider, against servers on loopback. They share one package, since
// the SDKs are slow to link.
package sdktest
