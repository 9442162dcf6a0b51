package gate

import "testing"

func TestTheBindingOfVariablesCannotBeMadeWithoutTheKey(t *testing.T) {
	b := newBench(t)
	bindingUnder := func(key string) string {
		g := b.open()
		g.snapshot.Masks = NewMasks(func() ([]byte, error) { return []byte(key), nil })
		env := map[string]string{"PIN": "1234"}
		look := g.newLook(Call{Caller: Caller{Endpoint: "default"}, Arguments: env})
		f, err := look.newFleet(Targets{Nodes: []Node{{id: "web"}}})
		b.check(err)
		_, err = f.newVariables(env)
		b.check(err)
		return look.bindings(&proposal{})[0]
	}
	first, other := bindingUnder("one"), bindingUnder("two")
	if again := bindingUnder("one"); again != first {
		t.Errorf("after a restart the binding is %s, want %s", again, first)
	}
	if first[:bindingDigits] == other[:bindingDigits] {
		t.Errorf("a request's ID starts with %s under any key", first[:bindingDigits])
	}
	if first[bindingDigits:] == other[bindingDigits:] {
		t.Errorf("the binding ends with %s under any key", first[bindingDigits:])
	}
}

func TestVariablesThatChooseCodeAreRefused(t *testing.T) {
	for name, refused := range map[string]bool{
		"GIT_SSH_COMMAND": true, "GIT_CONFIG_VALUE_0": true, "NODE_OPTIONS": true, "PERL5OPT": true,
		"HOME": true, "SYSTEMD_PAGER": true, "TAR_OPTIONS": true, "JAVA_TOOL_OPTIONS": true, "PATH": true,
		"PGPASSWORD": false, "GIT_TOKEN": false, "PAGERDUTY_KEY": false, "NODE_ENV": false, "APP_HOME": false,
	} {
		err := variables{given: map[string]string{name: "x"}}.checkNames()
		if got := err != nil; got != refused {
			t.Errorf("%s is refused: %t, want %t", name, got, refused)
		}
	}
}
