// Package hosts is one suite of behaviours, run through the real binary against
// each kind of SSH server and login shell. It has only tests, which need Linux,
// root and XOPS_HOSTS=1.
//
// table_test.go says, for each feature and server, whether the feature works or
// which refusal it shows; docs/hosts.md must hold the same table. A feature is
// a list of behaviours, each written once. A behaviour gets a folder of its own
// on the node, and looks at files and processes from outside, not through XOps.
package hosts
