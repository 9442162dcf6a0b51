package mcp

import (
	"context"
	"reflect"

	"xops/internal/base/strictjson"
)

// Hints tell a client how careful to be with a tool.
type Hints struct {
	ReadOnly, Destructive, Idempotent bool

	// Stops marks a tool that only ends other work. Up to [StopReserve] such calls
	// get through when the limit on requests is reached. Clients are not told of it.
	Stops bool
}

// A Tool is something that clients can call.
type Tool struct {
	// BadArguments, if set, is called in place of the tool when the arguments are
	// refused. The caller gets its result, or err if that is nil.
	BadArguments func(c *Call, err error) error

	listing toolListing
	stops   bool
	run     func(ctx context.Context, c *Call, arguments strictjson.Value) (any, error)
}

// A toolListing is an entry in tools/list.
type toolListing struct {
	Name        string       `json:"name"`
	Description string       `json:"description"`
	InputSchema *schema      `json:"inputSchema"`
	Annotations *annotations `json:"annotations,omitempty"`
}

type annotations struct {
	ReadOnly    bool  `json:"readOnlyHint"`
	Destructive *bool `json:"destructiveHint,omitempty"` // absent means true, unless ReadOnly
	Idempotent  bool  `json:"idempotentHint,omitempty"`
}

func (h Hints) annotations() *annotations {
	listed := &annotations{ReadOnly: h.ReadOnly, Idempotent: h.Idempotent}
	if !h.ReadOnly {
		listed.Destructive = &h.Destructive
	}
	return listed
}

// NewTool makes a tool. The tags of the struct In give both the schema and the
// checks that arguments have passed before run sees them:
//
//	json:"name" doc:"..." required:"true" enum:"a,b" min:"0" max:"100" hidden:"true"
//
// Fields are strings, booleans, signed integers, slices, structs, pointers to
// those, or a [SchemaProvider]. Embedded structs are flattened. For a string min
// and max count bytes, for a slice items. A hidden field is taken but not listed.
//
// The value of run must encode as a JSON object; it becomes both the structured
// content and the text. An error becomes a tool error of text alone. The context
// ends when run returns.
func NewTool[In any](name, description string, hints Hints, run func(context.Context, *Call, In) (any, error)) *Tool {
	input := newSchema(reflect.TypeFor[In](), "")
	tool := &Tool{
		listing: toolListing{Name: name, Description: description, InputSchema: input, Annotations: hints.annotations()},
		stops:   hints.Stops,
	}
	tool.run = func(ctx context.Context, c *Call, arguments strictjson.Value) (any, error) {
		var in In
		if err := input.decodeArguments(arguments, reflect.ValueOf(&in).Elem()); err != nil {
			return nil, tool.refuseArguments(c, err)
		}
		return run(ctx, c, in)
	}
	return tool
}

func (t *Tool) refuseArguments(c *Call, err error) error {
	if t.BadArguments == nil {
		return err
	}
	if replaced := t.BadArguments(c, err); replaced != nil {
		return replaced
	}
	return err
}
