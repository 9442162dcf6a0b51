// Package traced compares the tables of package readonly with the real programs.
// It has only tests; .ci/traced installs the programs and runs the long one.
//
// For each row, the test starts its own binary again as process 1 of new
// namespaces (sandbox_linux_test.go). That process builds commands from the row
// (commands_linux_test.go), runs their scripts under strace (run_linux_test.go)
// and reads from the trace what they did besides reading (trace_linux_test.go).
// The test then takes away what known_linux_test.go lists, fails on the rest,
// and can write docs/traced.md (report_linux_test.go).
//
// A sandbox runs one command at a time. Its only other goroutines are those of
// the servers that probes ask, which share nothing with it.
package traced
