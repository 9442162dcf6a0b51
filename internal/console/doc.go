// Package console is the approver's web page: waiting requests, history, jobs,
// grants and freeze. It also serves /metrics.
//
// It decides nothing. Each page and each button is a call to the gate with the
// signed-in operator, and the gate checks the token, the nodes and whose request it
// is. What this package must get right is in three places: server.go admits a
// request by its Host and origin, session.go ties a cookie to an operator and a
// form to its session, and package markup keeps others' text from being read as HTML.
//
// Pages are plain forms and links, with no script. [Console.Serve] has the
// goroutines of net/http and no others. Sessions are in memory under one mutex, so
// a restart signs everyone out.
package console
