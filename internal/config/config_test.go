package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"xops/policy"
)

const oneNode = "nodes:\n  web: {address: 192.0.2.1, user: u, tags: [front]}\n"

func parse(t *testing.T, yaml string, flags Flags) (*Config, error) {
	t.Setenv("HOME", "/nonexistent/me")
	return Parse("/nonexistent/etc/x.yaml", []byte(yaml), flags)
}

func mustParse(t *testing.T, yaml string) *Config {
	t.Helper()
	c, err := parse(t, yaml, Flags{})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestErrorsNameLineKeyAndWhatIsAllowed(t *testing.T) {
	for yaml, want := range map[string]string{
		"nodez: {}":                                                            "x.yaml:1: nodez: unknown key; allowed here: schema_version, known_hosts",
		"schema_version: 3":                                                    ":1: schema_version: use a whole number from 2 to 2",
		"mcp:\n  transport: sse":                                               ":2: mcp.transport: use one of: stdio, http",
		"mcp:\n  tool_timeout: 30":                                             ":2: mcp.tool_timeout: use a positive time with its unit",
		"mcp:\n  max_requests: 5000":                                           ":2: mcp.max_requests: use a whole number from 1 to 4096",
		"mcp:\n  max_subscriptions: -1":                                        ":2: mcp.max_subscriptions: use a whole number from 0 to 4096",
		"mcp:\n  max_body_bytes: 0":                                            ":2: mcp.max_body_bytes: use a whole number from 1 to 1073741824",
		"mcp:\n  max_transfers_per_target: 0":                                  ":2: mcp.max_transfers_per_target: use a whole number from 1 to 1024",
		"mcp:\n  max_ready_transfers: 0":                                       ":2: mcp.max_ready_transfers: use a whole number from 1 to 65536",
		"mcp:\n  body_timeout: 0s":                                             ":2: mcp.body_timeout: use a positive time",
		"mcp:\n  cors: {origin: '*', max_age: -1}":                             ":2: mcp.cors.max_age: use a whole number from 0",
		"mcp:\n  max_file_bytes: 0":                                            ":2: mcp.max_file_bytes: use a whole number from 1",
		"mcp:\n\n  transfer_retention: 1h":                                     ":3: mcp.transfer_retention: must be above",
		"mcp:\n  public_url: https://a.example/mcp":                            ":2: mcp.public_url: give only scheme, host and port",
		"mcp: {token_file: a, token_env: B}":                                   "mcp.token_env: set token_file or token_env, not both",
		"mcp:\n  debug: true\n  debug: false":                                  ":3: mcp.debug: already set on line 2",
		"mcp: {}\n---\nguardrail: {}":                                          "a second document would be ignored",
		"mcp:\n\tdebug: true":                                                  "line 2",
		"guardrail: {no_elicit_fallback: yes}":                                 "use one of: deny, downgrade, allow",
		"guardrail: {nodes: {'*': {approver: me}}}":                            "use one of: client, operator",
		"guardrail: {nodes: {'*': {approval_threshold: blocked}}}":             "use one of: safe, moderate, dangerous",
		"guardrail:\n  enabled: maybe":                                         ":2: guardrail.enabled: use true or false",
		"guardrail:\n  approval_threshold: high":                               ":2: guardrail.approval_threshold: use one of: safe, moderate, dangerous",
		"guardrail:\n  protected_paths: /a, /b":                                ":2: guardrail.protected_paths: expected a list",
		"guardrail:\n  protected_paths: [srv]":                                 ":2: guardrail.protected_paths: must be absolute",
		"guardrail:\n  nodes:\n    'db[': {}":                                  ":3: guardrail.nodes.db[: must be a glob",
		"execution: {interpreter: perl}":                                       `:1: execution: unknown interpreter "perl"; use one of bash`,
		"nodes:\n  a: {user: u}":                                               ":2: nodes.a.address: give a host name",
		"nodes:\n  a: {user: u, address: 'h:22'}":                              ":2: nodes.a.address: give a host name",
		"nodes:\n  a: {address: h, user: u, port: 70000}":                      ":2: nodes.a.port: use a whole number from 0 to 65535",
		"nodes:\n  a: {host_ref: h, user: u}":                                  ":2: nodes.a.host_ref: must name an entry under hosts",
		"nodes:\n  a: {address: h, user: u, proxy_jump: b}":                    ":2: nodes.a.proxy_jump: must name one node",
		"nodes:\n  a: {address: h, user: u, proxy_jump: a}":                    ":2: nodes.a.proxy_jump: the chain loops",
		"nodes:\n  a: {address: h, user: u, proxy_command: 'nc %x'}":           `:2: nodes.a.proxy_command: "%x" is not a token`,
		"nodes:\n  a: {address: h, user: 'a;b', proxy_command: 'to %r'}":       "the value of %r",
		"nodes:\n  a: {address: h, user: u, proxy_command: nc, proxy_jump: b}": "proxy_command or proxy_jump, not both",
		"nodes:\n  a: {address: h, user: u, key_path: ['', k]}":                ":2: nodes.a.key_path: an item is empty",
		"nodes:\n  a: {address: h, user: u, sudo_mode: please}":                ":2: nodes.a.sudo_mode: use one of: auto",
		"nodes:\n  a: {address: h, user: u, auth_type: password}":              "password needs a login_password_ref",
		"nodes:\n  a: {address: h, user: u, passphrase_ref: {item_id: i}}":     "store_id must name a store",
		"credential: {stores: {v: {type: encrypted-file}}}\nidentities:\n  i: {user: u, login_password_ref: {store_id: v, item_id: i}}\nnodes: {a: {address: h, identity_ref: i}}": ":3: identities.i.login_password_ref: store v is of type encrypted-file",

		"endpoints:\n  e: {packages: [ssh, 'files:write']}":                                        ":2: endpoints.e.packages: read and write never mix",
		"endpoints:\n  e: {packages: [shell]}":                                                     "endpoints.e.packages: use one of: ssh, files",
		"endpoints:\n  e: {}":                                                                      "endpoints.e.packages: list some of",
		"endpoints:\n  default: {packages: [ssh]}":                                                 "default is taken",
		"endpoints:\n  a/b: {packages: [ssh]}":                                                     "a name has up to 64",
		"endpoints:\n  e: {packages: [ssh], exclude: {ssh: [ssh_run]}}":                            `endpoints.e.exclude.ssh: "ssh_run" is not a tool of this package here`,
		"endpoints:\n  e: {packages: [ssh], include: {ssh: [xops_inspect]}}":                       `"xops_inspect" is not a tool`,
		"endpoints:\n  e: {packages: [ssh], include: {ssh: []}}":                                   "the list is empty",
		"endpoints:\n  e: {packages: [ssh], include: {files: [fs_ls]}}":                            "not a package of this endpoint",
		"endpoints:\n  e: {packages: [ssh], include: {ssh: [inspect]}, exclude: {ssh: [inspect]}}": "include or exclude, not both",
		"endpoints:\n  e: {packages: [ssh], nodes: []}":                                            "endpoints.e.nodes: list globs",
		"endpoints:\n  e:\n    packages: [ssh]\n    nodes:\n    # - web":                           ":4: endpoints.e.nodes: list globs",
		"endpoints:\n  e: {packages: [ssh], auth: none, token_env: A_TOKEN}":                       "none would ignore the token",
	} {
		if _, err := parse(t, yaml, Flags{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", yaml, err, want)
		}
	}
}

func TestARestrictionThatWouldNotApplyIsRefused(t *testing.T) {
	const node = "nodes: {db-1: {address: 192.0.2.1, user: u, alias: [main-db], tags: [prod]}}\n"
	for yaml, want := range map[string]string{
		"guardrail: {nodes: {'tag:prod': {approver: operator}}}":       "tags, lists and ! would match no node",
		"guardrail: {nodes: {'db-*, web-*': {approver: operator}}}":    "tags, lists and ! would match no node",
		"guardrail: {nodes: {db_1: {approver: operator}}}":             ":2: guardrail.nodes.db_1: matches no node's ID",
		"guardrail: {nodes: {'main-*': {approver: operator}}}":         "matches no node's ID",
		"guardrail: {nodes: {'192.0.2.*': {approver: operator}}}":      "matches no node's ID",
		"guardrail: {protected_paths: ['/srv/**/private']}":            "without **/ and braces",
		"guardrail: {protected_paths: ['/srv/{a,b}']}":                 "without **/ and braces",
		"guardrail: {blocked_patterns: ['^docker rm .*']}":             "must be globs",
		"guardrail:\n  blocked_patterns:\n  - !docker rm *":            "quote the value",
		"endpoints: {e: {packages: [ssh], nodes: ['*', '!db-*']}}":     "list the nodes to allow",
		"endpoints:\n  e:\n    packages: [ssh]\n    include:\n    # x": "endpoints.e.include: name a package",
	} {
		if _, err := parse(t, node+yaml, Flags{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", yaml, err, want)
		}
	}
	c := mustParse(t, node+"guardrail: {nodes: {'dev-*': {}, 'db-*': {}}}\nmcp:\n  local_roots:\n  # - /srv")
	if !slices.Equal(c.Inert, []string{"guardrail.nodes.dev-*"}) || c.Limits.LocalRoots != nil {
		t.Errorf("without effect: %q; local roots: %q", c.Inert, c.Limits.LocalRoots)
	}
}

func TestOwnFilesAreSecretBehindALink(t *testing.T) {
	real, _ := filepath.EvalSymlinks(t.TempDir())
	link := filepath.Join(t.TempDir(), "conf")
	if err := os.Symlink(real, link); err != nil {
		t.Skip(err)
	}
	c, err := Parse(filepath.Join(link, "x.yaml"), nil, Flags{})
	if err != nil || !c.Rules.Secret(filepath.Join(real, "approvals", "ab.json")) || c.Rules.Secret(filepath.Join(real, "notes")) {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestASnapshotLacksAnEndpointThatIsNotServed(t *testing.T) {
	c := mustParse(t, oneNode+"endpoints: {e: {packages: [ssh]}}")
	s := c.Snapshot(c.HTTPEndpoints())
	if s.Endpoints["e"].Nodes.Get("web") == nil {
		t.Error("the served endpoint lacks its node")
	}
	if s.Endpoints[DefaultEndpoint] != nil {
		t.Error("the snapshot has the default endpoint, which is not served")
	}
}

func TestErrorsNeverRepeatASecret(t *testing.T) {
	for _, yaml := range []string{
		"identities: {i: {password: hunter2}}",
		"identities: {i: {login_password_ref: hunter2}}",
		"mcp: {token: hunter2}",
		"endpoints: {e: {packages: [ssh], token_env: hunter2}}",
		"endpoints: {e: {packages: [ssh], auth: hunter2}}",
		"nodes: {a: {address: 'u:hunter2@h', user: u}}",
	} {
		if _, err := parse(t, yaml, Flags{}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", yaml, err)
		}
	}
}

func TestBothFormsOfANodeAgree(t *testing.T) {
	short := mustParse(t, "nodes: {web: {address: h, port: 2222, alias: [w], user: u, key_path: ~/.ssh/k}}").Nodes.Get("web")
	long := mustParse(t, "\ufeff# saved on Windows\r\nschema_version: 2\r\nhosts: {x: {address: h, port: 2222, alias: [w]}}\r\n"+
		"identities: {i: {user: u, auth_type: key, key_path: ../me/.ssh/k}}\r\nnodes: {web: {host_ref: x, identity_ref: i}}\r\n").Nodes.Get("web")
	merged := mustParse(t, "nodes:\n  a: &base {address: other, port: 2222, alias: [w], user: u, key_path: ~/.ssh/k}\n  web: {<<: *base, address: h}").Nodes.Get("web")
	if short.Digest() != long.Digest() || short.Digest() != merged.Digest() || short.KeyPath != "/nonexistent/me/.ssh/k" || !slices.Equal(long.Aliases, []string{"w"}) {
		t.Errorf("got %+v\nand %+v\nand %+v", short, long, merged)
	}
}

func TestAPartialGuardrailKeepsTheSafeDefaults(t *testing.T) {
	for _, yaml := range []string{"", "guardrail:", "guardrail: {blocked_patterns: [x]}", "guardrail: {enabled: , approval_threshold: '', audit_log: ''}"} {
		c := mustParse(t, yaml)
		if r := c.Rules; !r.Enabled || r.Threshold != policy.Moderate || r.Fallback != "deny" || c.AuditLog != "/nonexistent/etc/audit.log" {
			t.Errorf("%q gave %+v and %s", yaml, r, c.AuditLog)
		}
	}
}

func TestFlagsBeatTheFile(t *testing.T) {
	c, err := parse(t, "mcp: {listen: '127.0.0.1:1', token_file: t, tool_timeout: 1m}", Flags{Listen: "127.0.0.1:2", TokenEnv: "T"})
	if err != nil || c.HTTP.Listen != "127.0.0.1:2" || c.Endpoints[0].TokenFile != "" || c.Endpoints[0].TokenEnv != "T" || c.Limits.ToolTimeout != time.Minute {
		t.Errorf("got %+v, %v", c, err)
	}
	if _, err := parse(t, "", Flags{PublicURL: "nonsense"}); err == nil || !strings.HasPrefix(err.Error(), "--public-url: ") {
		t.Errorf("got %v", err)
	}
}

func TestOwnFilesAreSecret(t *testing.T) {
	c := mustParse(t, "mcp: {token_file: t}\nnodes: {a: {address: h, user: u, key_path: [/srv/k, /srv/second], proxy_command: /srv/proxy %h}}")
	for _, p := range []string{"x.yaml", "t", "audit.log", "audit.log.000000000007", "audit.log.lock", "audit.log-20270131.gz", "audit.1.log", "locks/ab", "../../srv/second", "../../srv/proxy", "approvals/ab.json", "mcp-transfers/ab.json", "../../srv/k"} {
		if p = filepath.Join("/nonexistent/etc", p); !c.Rules.Secret(p) {
			t.Errorf("%s is not secret", p)
		}
	}
}

func TestLocalRootsNeverDefaultToHomeOrAbove(t *testing.T) {
	top := t.TempDir()
	home, project := filepath.Join(top, "me"), filepath.Join(top, "me", "project")
	os.MkdirAll(project, 0o700)
	os.Symlink(home, filepath.Join(top, "link"))
	t.Setenv("HOME", home)
	for cwd, want := range map[string][]string{project: {project}, home: nil, top: nil, "/": nil, filepath.Join(top, "link"): nil} {
		t.Chdir(cwd)
		if c, err := Parse("/nonexistent/x.yaml", nil, Flags{}); err != nil || !slices.Equal(c.Limits.LocalRoots, want) {
			t.Errorf("in %s: %v, %v", cwd, c.Limits.LocalRoots, err)
		}
	}
}

func TestNeedsRestartNamesOnlyWhatAReloadCannotChange(t *testing.T) {
	next := mustParse(t, oneNode+"mcp: {listen: '127.0.0.1:9', tool_timeout: 1m, token_env: T, max_file_bytes: 5}\nguardrail: {audit_log: b}")
	if got := next.NeedsRestart(mustParse(t, "")); !slices.Equal(got, []string{"mcp.listen", "mcp.max_file_bytes", "guardrail.audit_log"}) {
		t.Errorf("got %q", got)
	}
}

func TestAliasesCannotBlowUpASmallFile(t *testing.T) {
	yaml := "nodes:\n  n0: &a0 {address: h, user: u}\n"
	for i := 1; i < 15; i++ {
		yaml += fmt.Sprintf("  n%d: &a%[1]d {<<: [%s]}\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	if _, err := parse(t, yaml, Flags{}); err == nil || !strings.Contains(err.Error(), "fewer aliases") {
		t.Errorf("got %v", err)
	}
	if _, err := parse(t, "mcp: &a {<<: *a}", Flags{}); err == nil {
		t.Error("a mapping that merges itself loaded")
	}
}

func BenchmarkParseAThousandNodes(b *testing.B) {
	yaml := []byte("nodes:\n")
	for i := range 1000 {
		yaml = fmt.Appendf(yaml, "  web-%d:\n    address: 192.0.2.1\n    user: deploy\n    key_path: /k\n    tags: [web]\n", i)
	}
	for b.Loop() {
		if _, err := Parse("/nonexistent/x.yaml", yaml, Flags{}); err != nil {
			b.Fatal(err)
		}
	}
}

func TestEmptyValuesOfTheOriginalsFilesLoad(t *testing.T) {
	c := mustParse(t, `
known_hosts: ""
identities:
  i: {user: u, key_path: "", passphrase: "", password: , passphrase_ref: {store_id: "", item_id: ""}}
nodes:
  web: {address: h, port: "", identity_ref: i, su_pwd: "", sudo_mode: "", proxy_jump: "", privilege_password_ref: {}}
`)
	want := mustParse(t, "nodes: {web: {address: h, user: u}}").Nodes.Get("web")
	if got := c.Nodes.Get("web"); got.Digest() != want.Digest() || !slices.Equal(got.KnownHosts, want.KnownHosts) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if !slices.Contains(c.Inert, "identities.i.passphrase") {
		t.Errorf("the keys without effect are %q, want the empty passphrase among them", c.Inert)
	}
}
