package front

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"xops/mcp"
)

// smallBody is the size up to which a body is read before it is known which quota
// the request is for. Answers to forms, cancellations and stops are all smaller.
const smallBody = 64 << 10

// admit reads the message of an authenticated request, and takes the leases that
// the request holds until it ends.
func (x *exchange) admit(mount *activeMount) *refusal {
	limit := x.door.options.MaxBodyBytes
	if x.r.ContentLength > limit {
		return errBodyTooLarge
	}
	var body bytes.Buffer
	if x.r.ContentLength <= smallBody { // or unknown
		if !x.switchSlot(x.door.quotas.reading, mount.Name) {
			return errTooManyBodies
		}
		if refused := x.readBody(&body, min(smallBody, limit)); refused != nil {
			return refused
		}
		if body.Len() <= smallBody {
			return x.admitSmall(mount, body.Bytes())
		}
	}
	return x.admitLarge(mount, &body)
}

func (x *exchange) admitSmall(mount *activeMount, body []byte) *refusal {
	x.message = mcp.Parse(body)
	if !x.message.Control() {
		return x.takeRequestSlot(mount.Name, mount.Server.Stops(x.message))
	}
	if !x.switchSlot(x.door.quotas.control, mount.Name) {
		return errTooManyControls
	}
	return nil
}

// admitLarge gets room for the whole body before it reads the rest.
func (x *exchange) admitLarge(mount *activeMount, body *bytes.Buffer) *refusal {
	size := x.r.ContentLength
	if size < 0 {
		size = x.door.options.MaxBodyBytes
	}
	if refused := x.awaitBytes(mount.Name, size); refused != nil {
		return refused
	}
	if !x.switchSlot(x.door.quotas.ordinary, mount.Name) {
		return errTooManyRequests
	}
	if refused := x.readBody(body, size); refused != nil {
		return refused
	}
	x.bytes.shrinkTo(int64(body.Len()))
	x.message = mcp.Parse(body.Bytes())
	return nil
}

// awaitBytes waits for up to body_timeout, in a slot that no small request needs.
func (x *exchange) awaitBytes(endpoint string, size int64) *refusal {
	if !x.switchSlot(x.door.quotas.waiting, endpoint) {
		return errTooManyBytes
	}
	ctx, cancel := context.WithTimeout(x.door.stop, x.door.options.BodyTimeout)
	defer cancel()
	x.bytes = x.door.quotas.largeBytes.await(ctx, endpoint, size)
	if x.door.stop.Err() != nil {
		return errStopping
	}
	if x.bytes == nil {
		return errTooManyBytes
	}
	return nil
}

// readBody reads until the body ends, or until body holds one byte more than most.
func (x *exchange) readBody(body *bytes.Buffer, most int64) *refusal {
	if x.r.ContentLength != 0 { // net/http lifts the deadline at the body's end
		http.NewResponseController(x.w).SetReadDeadline(time.Now().Add(x.door.options.BodyTimeout))
	}
	if x.r.ContentLength > 0 { // one allocation, with the room that ReadFrom wants for its last read
		body.Grow(int(x.r.ContentLength) + bytes.MinRead)
	}
	_, err := body.ReadFrom(io.LimitReader(x.r.Body, most+1-int64(body.Len())))
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errSlowBody
	case err != nil:
		return errShortBody
	case int64(body.Len()) > x.door.options.MaxBodyBytes:
		return errBodyTooLarge
	}
	return nil
}

// takeRequestSlot takes an ordinary slot. If there is none, a request that stops
// other work may use the reserve.
func (x *exchange) takeRequestSlot(holder string, stops bool) *refusal {
	taken := x.switchSlot(x.door.quotas.ordinary, holder)
	if !taken && stops {
		taken = x.switchSlot(x.door.quotas.stops, holder)
	}
	if !taken {
		return errTooManyRequests
	}
	return nil
}

// switchSlot gives up the slot that x has for one of q, if q has room.
func (x *exchange) switchSlot(q *quota, holder string) bool {
	slot := q.take(holder, 1)
	if slot == nil {
		return false
	}
	x.slot.release()
	x.slot = slot
	return true
}

func (x *exchange) releaseLeases() {
	x.slot.release()
	x.bytes.release()
}
