// Package config turns the YAML file into each package's own options. It reads
// no secret, and creates and connects to nothing.
//
// [Load] works in three steps:
//
//  1. The decoder (decode.go) fills the types of file.go, which mirror the file,
//     and notes the line of every key.
//  2. The loader builds what the other packages want: nodes.go, stores.go,
//     endpoints.go, rules.go and paths.go.
//  3. Those packages check their own options. [Config.Locate] adds the file and
//     line to a *fault.BadSetting that they return.
//
// Problems are collected, so that one run reports many. A [Config] never changes:
// a reload makes a new one. The package has no goroutine and no lock.
//
// [ImportHosts] (openssh*.go) is apart from that. It asks ssh what the user's
// OpenSSH configuration means, and writes nodes for `xops init`.
package config
