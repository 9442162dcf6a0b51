// Package layout has only tests. They hold the shape of the repository: which
// package may import which, and that the manual agrees with the code.
package layout
