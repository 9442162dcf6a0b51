package console

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"xops/internal/console/markup"
	"xops/policy/gate"
)

// An approval is bound to the summary, so a field that is added to it must reach the page.
func TestEveryTextOfASummaryIsShown(t *testing.T) {
	notShown := []string{"OperationID"} // which only names it
	for field := range reflect.TypeFor[gate.Summary]().Fields() {
		if !field.IsExported() || slices.Contains(notShown, field.Name) {
			continue
		}
		r := gate.Request{Summary: gate.Summary{Nodes: []string{"web-1"}}}
		if field.Name == "Role" {
			r.Person = "alice"
		}
		value := reflect.ValueOf(&r.Summary).Elem().FieldByIndex(field.Index)
		switch {
		case field.Type.Kind() == reflect.String:
			value.SetString("<wanted>")
		case field.Type == reflect.TypeFor[[]string]():
			value.Set(reflect.ValueOf([]string{"<wanted>"}))
		case field.Name == "Facts":
			r.Facts = []gate.Fact{{Label: gate.ReasonLabel, Value: "first"}, {Label: gate.ReasonLabel, Value: "<wanted>"}}
		default:
			continue
		}
		var page strings.Builder
		markup.Fill("{}{}{}", requestTags(r), requestFacts(r), requestTexts(r)).Send(&page)
		if !strings.Contains(page.String(), "&lt;wanted&gt;") {
			t.Errorf("the page of a request does not show %s:\n%s", field.Name, &page)
		}
	}
}
