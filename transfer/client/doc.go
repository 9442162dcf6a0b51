// Package client runs a prepared task from the machine that has the local file.
// It trusts the task file with nothing: the credential goes only to the server
// that the user named, and success is what that server's status confirms.
//
// [ReadTask] checks a task file, and a [Client] runs the [Task] once.
//
// A transfer runs on the caller's goroutine. Until it returns, one more watches
// for a stall, one asks for the status while no bytes move, and an upload has one
// each for its request and for hashing the file. There are no locks.
package client
