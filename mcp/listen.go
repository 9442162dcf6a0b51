package mcp

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"xops/internal/base/strictjson"
)

// acceptListen opens a subscription. Changes to the tool list are all there is
// to hear of.
func (s *Server) acceptListen(l *link, m *Message, p peer) task {
	var wanted strictjson.Value
	if err := m.params.notifications.Pick([]string{"toolsListChanged"}, &wanted); err != nil || !m.params.notifications.IsObject() {
		return refused(m, failed(codeInvalidParams, `params.notifications must be an object such as {"toolsListChanged":true}`))
	}
	if l.send == nil {
		return refused(m, malformed(codeInvalidRequest, "a subscription is a stream; add text/event-stream to Accept"))
	}
	ctx, done, err := s.track(l, m, p)
	if err != nil {
		return refused(m, err)
	}
	release, ok := l.subscribe()
	if !ok {
		done()
		return refused(m, failed(codeInternal, "Subscription limit reached"))
	}
	return func() response {
		defer release()
		defer done()
		id := fmt.Sprintf(`"%ssubscriptionId":%s`, metaPrefix, m.id)
		if !s.listen(ctx, l, id, wanted.IsTrue()) {
			return response{}
		}
		last := resultFrame(m.id, fmt.Appendf(nil, `{"resultType":"complete","_meta":{%s,"%sserverInfo":%s}}`, id, metaPrefix, s.serverInfo))
		if l.header == nil { // stdio has no stream whose end would tell
			l.send(last)
			last = cancelFrame(m.id)
		}
		return response{last, http.StatusOK}
	}
}

// listen reports whether it was the server that ended the subscription.
func (s *Server) listen(ctx context.Context, l *link, id string, tools bool) bool {
	granted, replaced := "{}", chan struct{}(nil)
	if tools {
		granted, replaced = `{"toolsListChanged":true}`, s.catalog.Load().replaced
	}
	keepAlive := time.NewTicker(keepAliveInterval)
	defer keepAlive.Stop()
	next := notificationFrame("notifications/subscriptions/acknowledged", fmt.Appendf(nil, `{"notifications":%s,"_meta":{%s}}`, granted, id))
	for l.send(next) == nil {
		select {
		case <-replaced:
			replaced = s.catalog.Load().replaced
			next = notificationFrame("notifications/tools/list_changed", fmt.Appendf(nil, `{"_meta":{%s}}`, id))
		case <-keepAlive.C:
			next = nil
		case <-l.revoked:
			return true
		case <-ctx.Done():
			return context.Cause(ctx) != ErrCancelled
		}
	}
	return false
}
