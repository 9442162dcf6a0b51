package mcp

import (
	"context"
	"encoding/json"
	"time"
)

// keepAliveInterval keeps proxies from closing a subscription that has no news.
const keepAliveInterval = 15 * time.Second

// A notificationFilter says what a subscription hears of. Changes to the list of
// tools are all that this server announces.
type notificationFilter struct {
	ToolsListChanged bool `json:"toolsListChanged,omitempty"`
}

type subscriptionParams struct {
	Notifications *notificationFilter `json:"notifications,omitempty"` // in the acknowledgement
	Meta          serverMeta          `json:"_meta"`
}

type subscriptionResult struct {
	ResultType string     `json:"resultType"`
	Meta       serverMeta `json:"_meta"`
}

func (s *Server) acceptListen(conn *clientConn, m *Message, profile clientProfile) responder {
	filter, err := readFilter(m)
	if err != nil {
		return refused(m, err)
	}
	if conn.stream == nil {
		return refused(m, malformed(codeInvalidRequest, "a subscription is a stream; add text/event-stream to Accept"))
	}
	ctx, finish, err := s.requestContext(conn, m, profile)
	if err != nil {
		return refused(m, err)
	}
	release, ok := conn.subscribe()
	if !ok {
		finish()
		return refused(m, failed(codeInternal, "Subscription limit reached"))
	}
	m.releaseInput()
	return func() response {
		defer release()
		defer finish()
		if endedByServer := s.listen(ctx, conn, m.id, filter); !endedByServer {
			return response{}
		}
		return s.endSubscription(conn, m.id)
	}
}

func readFilter(m *Message) (notificationFilter, *rpcError) {
	wanted := m.params["notifications"].Members()
	if wanted == nil || wanted.CheckSpelling("toolsListChanged") != nil {
		err := failed(codeInvalidParams, `params.notifications must be an object such as {"toolsListChanged":true}`)
		return notificationFilter{}, err
	}
	return notificationFilter{ToolsListChanged: wanted["toolsListChanged"].IsTrue()}, nil
}

// listen sends notifications until either side ends the subscription.
func (s *Server) listen(
	ctx context.Context, conn *clientConn, id json.RawMessage, filter notificationFilter,
) (endedByServer bool) {
	var listChanged <-chan struct{}
	if filter.ToolsListChanged {
		listChanged = s.catalog.Load().replaced
	}
	keepAlive := time.NewTicker(keepAliveInterval)
	defer keepAlive.Stop()

	meta := serverMeta{SubscriptionID: id}
	granted := subscriptionParams{Notifications: &filter, Meta: meta}
	err := conn.stream.send(notificationMessage("notifications/subscriptions/acknowledged", granted))
	for err == nil {
		select {
		case <-listChanged:
			listChanged = s.catalog.Load().replaced
			err = conn.stream.send(notificationMessage("notifications/tools/list_changed", subscriptionParams{Meta: meta}))
		case <-keepAlive.C:
			err = conn.stream.keepAlive()
		case <-conn.revoked:
			return true
		case <-ctx.Done():
			return context.Cause(ctx) != ErrCancelled
		}
	}
	return false
}

func (s *Server) endSubscription(conn *clientConn, id json.RawMessage) response {
	meta := serverMeta{SubscriptionID: id, ServerInfo: s.serverInfo}
	result := resultResponse(id, encode(subscriptionResult{ResultType: resultComplete, Meta: meta}))
	if conn.isHTTP() {
		return result
	}
	// On stdio no stream ends, so a cancellation has to follow the result.
	conn.stream.send(result.message)
	return response{message: cancelMessage(id)}
}
