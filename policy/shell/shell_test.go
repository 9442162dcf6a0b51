package shell

import (
	"reflect"
	"testing"
)

func TestParseGivesWordsAndOperators(t *testing.T) {
	got, err := Parse(" cd /a&&ls -l 2>&1|wc ||id 2> /dev/null -u ;")
	want := []Step{
		{Words: []string{"cd", "/a"}, Then: And},
		{Words: []string{"ls", "-l"}, Redirects: true, Then: Pipe},
		{Words: []string{"wc"}, Then: Or},
		{Words: []string{"id", "-u"}, Redirects: true, Then: Sequence},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}

func TestParseRefusesAllElse(t *testing.T) {
	texts := []string{"", " ", ";", "ls;;", "ls |", "ls &&", "| ls", "ls &", "ls |& wc", "ls ''", "2>&1", "ls 2>&12", "ls a2>&1",
		"ls 2>/dev/nullx", "ls >/dev/null", "ls =a", "ls a==b", "ls a:=b", "ls é", "ls \xff"}
	for _, c := range "\x00\t\n\r!\"#$&'()*<>?[\\]^`{}~" {
		texts = append(texts, "ls a"+string(c)+"b")
	}
	for _, text := range texts {
		if steps, err := Parse(text); err == nil {
			t.Errorf("%q: got %+v, want an error", text, steps)
		}
	}
}
