// Package formats keeps a sample of all that a release stores, in testdata: its
// Redis keys, its SQL tables and an embedded engine's folder. The tests open each
// and finish the work in it, as a node does after an upgrade.
//
// If one fails, running installations would too. Once a format is released,
// keep its sample and raise store.Format. This writes the current format's sample:
//
//	go test ./internal/formats -run TestWriteSample -update
package formats
