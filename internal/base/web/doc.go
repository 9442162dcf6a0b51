// Package web holds what the HTTP door, the transfer plane and the transfer client
// must do alike: read a bearer token, spell an origin, and refuse a request in
// such a way that the refusal reaches a client that is still sending its body.
//
// It starts no goroutine. Its only state is the count of bodies being discarded, and
// the [Connections] that the door and the console each have.
package web
