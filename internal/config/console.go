package config

import (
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
