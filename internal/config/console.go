package config

import (
	"context"
	"fmt"

	"xops/internal/console"
	"xops/sshx/secret"
)

type consoleKeys struct {
	console.Options
	NotifyURL    secretRef `yaml:"notify_url_ref"`
	MetricsToken secretRef `yaml:"metrics_token_ref"`
}

// Console is the console section.
type Console struct {
	console.Options
	NotifyURL    *secret.Secret // of the webhook, or nil
	MetricsToken *secret.Secret // or nil
}

func (l *loader) console(stores storesByName) Console {
	keys := l.Console
	return Console{
		Options:      keys.Options,
		NotifyURL:    l.secret(keys.NotifyURL, stores, l.at("console", "notify_url_ref")),
		MetricsToken: l.secret(keys.MetricsToken, stores, l.at("console", "metrics_token_ref")),
	}
}

// minMetricsTokenBytes is as for the tokens of endpoints.
const minMetricsTokenBytes = 32

// ReadMetricsToken returns "" if none is configured.
func (c Console) ReadMetricsToken(ctx context.Context) (string, error) {
	if c.MetricsToken == nil {
		return "", nil
	}
	token, err := c.MetricsToken.Read(ctx)
	if err != nil {
		return "", err
	}
	if len(token) < minMetricsTokenBytes {
		return "", fmt.Errorf("the secret that console.metrics_token_ref names is under %d bytes; make one with `openssl rand -hex 32`",
			minMetricsTokenBytes)
	}
	return string(token), nil
}
