// Package chaos is the fault harness. It consists of tests: worker processes run
// locks, jobs, schedules, workflows and transactions while they, their
// connections and their servers are broken, and the recorded history is checked
// against the promises in docs/guarantees.md.
//
//	go test ./internal/chaos -v -run Faults -topology cluster -duration 1m -seed 7
//
// A seed fixes the order of the faults and of each worker's requests, but not their timing.
package chaos
