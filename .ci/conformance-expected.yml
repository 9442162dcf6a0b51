# The checks that XOps is expected to fail. The run also fails if one of them passes.
server:
  # XOps has no prompts and no resources to list.
  - caching:sep-2549-prompts-list-caching-hints
  - caching:sep-2549-resources-list-caching-hints
  - caching:sep-2549-resources-templates-list-caching-hints
  # These call sample tools that the suite expects a server to add for it.
  - server-stateless:sep-2575-http-server-no-independent-requests-on-stream
  - server-stateless:sep-2575-missing-capability-http-400
  - server-stateless:sep-2575-server-no-log-without-loglevel
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-server-sends-tools-list-changed-on-subscription
