// Package flags says how the binary is compiled for a release. The tests and the
// benchmark compile it in the same way, so that they use what users get.
package flags

// Build are the flags of `go build`, but for those of the linker.
var Build = []string{
	"-trimpath",
	"-buildvcs=false",

	// XOps speaks HTTP/1.1 only. Without HTTP/2 it is 0.5 MB smaller.
	"-tags=nethttpomithttp2",

	// Inlining costs 0.7 MB, and helps only the packages that loop over bytes.
	"-gcflags=xops/...=-l",
	"-gcflags=xops/policy/mask=",
	"-gcflags=xops/internal/base/...=",
}
