// Package webhook tells a chat channel of each new request.
//
// A [Poster] sends each message on a goroutine of its own, so that no call waits
// for it. [Poster.Close] ends them. The webhook's URL is a secret: no error holds
// any part of it.
package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"xops/internal/base/text"
	"xops/sshx/secret"
)

const (
	maxUnsent   = 256 // further messages are dropped
	maxAtOnce   = 4
	postTimeout = 10 * time.Second
	maxAttempts = 3 // where the server asks for another
	// closeGrace lets a stdio server whose client leaves at once still send its message.
	closeGrace = 2 * time.Second
)

// A Poster posts messages in the background.
type Poster struct {
	address    atomic.Pointer[secret.Secret]
	unsent     *semaphore.Weighted
	sending    *semaphore.Weighted
	retryDelay time.Duration

	open   context.Context
	cancel context.CancelFunc
}

// NewPoster reads no secret and connects nowhere.
func NewPoster() *Poster {
	p := &Poster{
		unsent:     semaphore.NewWeighted(maxUnsent),
		sending:    semaphore.NewWeighted(maxAtOnce),
		retryDelay: 3 * time.Second,
	}
	p.open, p.cancel = context.WithCancel(context.Background())
	return p
}

// Use names the secret that holds the URL. With nil, nothing is posted.
func (p *Poster) Use(address *secret.Secret) { p.address.Store(address) }

// Post returns at once. A failure goes to the process's log.
func (p *Poster) Post(n Notice) {
	address := p.address.Load()
	if address == nil {
		return
	}
	if !p.unsent.TryAcquire(1) {
		logFailure(n, errors.New("too many earlier messages are unsent"))
		return
	}
	go func() {
		defer p.unsent.Release(1)
		if err := p.deliver(address, n.Text()); err != nil {
			logFailure(n, err)
		}
	}()
}

func logFailure(n Notice, cause error) {
	log.Printf("xops: the webhook was not told of request %s, which still waits: %v", n.ID, cause)
}

// Close gives the unsent messages a moment, and then drops them.
func (p *Poster) Close() {
	defer p.cancel()
	grace, cancel := context.WithTimeout(p.open, closeGrace)
	defer cancel()
	p.unsent.Acquire(grace, maxUnsent) // succeeds once none is left
}

func (p *Poster) deliver(address *secret.Secret, message string) error {
	if err := p.sending.Acquire(p.open, 1); err != nil {
		return withoutAddress(err)
	}
	defer p.sending.Release(1)
	target, err := ReadURL(p.open, address)
	if err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		status, err := post(p.open, target, message)
		if err != nil {
			return withoutAddress(err)
		}
		if status/100 == 2 {
			return nil
		}
		isBusy := status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
		if !isBusy || attempt == maxAttempts {
			return fmt.Errorf("it answered %d %s; check console.notify_url_ref", status, http.StatusText(status))
		}
		select {
		case <-time.After(p.retryDelay):
		case <-p.open.Done():
		}
	}
}

// ReadURL fetches the webhook's URL, and checks its form.
func ReadURL(ctx context.Context, address *secret.Secret) (string, error) {
	value, err := address.Read(ctx)
	if err != nil {
		return "", err
	}
	target := strings.TrimSpace(string(value))
	parsed, err := url.Parse(target)
	if err != nil || parsed.Host == "" || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return "", errors.New("the secret that console.notify_url_ref names is not a URL; store the whole of it, from https:// on")
	}
	return target, nil
}

// post follows no redirect, which would take the message to where nobody chose.
func post(ctx context.Context, target, message string) (status int, err error) {
	body, err := text.JSON(struct {
		Text string `json:"text"`
	}{message})
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Close = true
	client := http.Client{
		Timeout:       postTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	response.Body.Close()
	return response.StatusCode, nil
}

// withoutAddress names a cause in our own words, since those of net/http repeat the URL.
func withoutAddress(err error) error {
	_, unknownName := errors.AsType[*net.DNSError](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	errno, hasErrno := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, context.Canceled):
		return errors.New("xops ended first")
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("it did not answer in %s", postTimeout)
	case unknownName:
		return errors.New("its host name was not found")
	case badCertificate:
		return errors.New("its certificate is not trusted; name a private authority with SSL_CERT_FILE")
	case hasErrno:
		return errno
	}
	return errors.New("the connection failed")
}
