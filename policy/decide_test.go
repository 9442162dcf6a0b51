package policy

import "testing"

func TestANodeRuleReachesIDsWithASlash(t *testing.T) {
	rules := DefaultRules()
	rules.Nodes = []NodeRule{{Glob: "prod*", Approver: "operator"}}
	if got := rules.Decide("prod/db", Rating{Risk: Moderate}, nil); got != AskOperator {
		t.Errorf("got %v", got)
	}
}

func TestAllowedCommandsDoNotTrustTheCallersDialect(t *testing.T) {
	rules := DefaultRules()
	rules.AllowedCommands = []string{"app restart *"}
	if got := rules.Decide("web", Rating{Risk: Moderate}, &Command{Text: "app restart %X%", Dialect: "posix"}); got != Ask {
		t.Errorf("got %v", got)
	}
}
