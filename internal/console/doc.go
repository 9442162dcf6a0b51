// Package console is the approver's web page.
//
// [Options] are the console section of the configuration.
package console
