package front

const (
	// connectionsPerRequest covers the quotas that grow with max_requests: two
	// readers, and one each of ordinary, control and waiting requests.
	connectionsPerRequest = 5
	// extraConnections may be open beyond those.
	extraConnections = 1024
)

func maxConnections(o Options) int { return connectionsPerRequest*o.MaxRequests + extraConnections }
