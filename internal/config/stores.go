package config

import (
	"cmp"
	"slices"
	"strings"

	"xops/sshx/secret"
)

var readableStoreTypes = []string{secret.TypeHelper, secret.TypePass, secret.TypeEnv, secret.TypeDirectory}

// storesByName holds nil for a store of the original XOps that we cannot read.
// That is harmless until a node refers to it.
type storesByName map[string]*secret.Store

func (stores storesByName) readable() []*secret.Store {
	var list []*secret.Store
	for _, name := range sortedKeys(stores) {
		if stores[name] != nil {
			list = append(list, stores[name])
		}
	}
	return list
}

func (l *loader) stores() storesByName {
	stores := storesByName{}
	for _, name := range sortedKeys(l.Credential.Stores) {
		stores[name] = l.store(name)
	}
	_, defined := stores[l.Credential.DefaultStore]
	if l.Credential.DefaultStore != "" && !defined {
		l.inert = append(l.inert, "credential.default_store")
	}
	return stores
}

func (l *loader) store(name string) *secret.Store {
	keys := l.Credential.Stores[name]
	at := l.at("credential", "stores", name)
	switch {
	case keys.Type == "":
		l.fail(at, "needs a type: helper, pass, env or directory")
	case keys.Type == secret.TypeHelper && keys.Command == "":
		l.fail(at, "a helper store needs a command")
	case keys.Type == secret.TypeDirectory && keys.Path == "":
		l.fail(at, "a directory store needs a path")
	case !slices.Contains(readableStoreTypes, keys.Type):
		l.inert = append(l.inert, at.path)
		return nil
	}

	command := keys.Command
	if strings.Contains(command, "/") { // a bare name is looked up in PATH
		command = l.path(command)
	}
	return &secret.Store{
		Name:     name,
		Type:     keys.Type,
		Command:  command,
		Args:     keys.Args,
		Prefix:   keys.Prefix,
		Path:     l.path(keys.Path),
		Timeout:  keys.Timeout,
		CacheTTL: keys.CacheTTL,
	}
}

// secret returns nil for a reference that is not set.
func (l *loader) secret(ref secretRef, stores storesByName, at key) *secret.Secret {
	if ref == (secretRef{}) {
		return nil
	}
	name := cmp.Or(ref.Store, l.Credential.DefaultStore)
	store, defined := stores[name]
	switch {
	case ref.Item == "":
		l.fail(at, "needs an item_id")
	case !defined:
		l.fail(at, "store_id must name a store under credential.stores: %s", listKeys(stores))
	case store == nil:
		l.fail(at, "store %s is of type %s, which cannot be read; "+
			"move the secret to a helper, pass, env or directory store", name, l.Credential.Stores[name].Type)
	}
	return &secret.Secret{Store: store, Item: ref.Item}
}
