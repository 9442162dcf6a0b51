package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"xops/internal/base/strictjson"
)

type toggle bool

func (toggle) JSONSchema() string { return `{"type":"boolean"}` }

func (v *toggle) UnmarshalJSON(data []byte) error {
	if *v = string(data) == `"enabled"`; *v {
		return nil
	}
	return json.Unmarshal(data, (*bool)(v))
}

type where struct {
	Node string   `json:"nodeID" doc:"Which \"node\"" required:"true" min:"1"`
	Tags []string `json:"tags,omitempty" max:"2"`
}

type allArgs struct {
	where
	Wait      *int32 `json:"wait,omitempty" min:"0" max:"60"`
	Size      int64  `json:"size,omitempty"`
	Sudo      bool   `json:"sudo,omitempty"`
	Execution *struct {
		Shell string  `json:"shell,omitempty" enum:"sh,fish"`
		Old   string  `json:"old_shell,omitempty" hidden:"true"`
		Login *toggle `json:"login,omitempty" doc:"Log in"`
	} `json:"execution,omitempty"`
}

var allTool = NewTool("all", "Takes all.", Hints{Destructive: true}, func(_ context.Context, _ *Call, in allArgs) (any, error) { return in, nil })

const fullArguments = `{"nodeID":"a\u0000\"é","tags":["x",""],"wait":0,"size":9007199254740993,"sudo":true,"execution":{"shell":"sh","old_shell":"x","login":true}}`

func TestListing(t *testing.T) {
	equal(t, string(encode(allTool.listing)), `{"name":"all","description":"Takes all.","inputSchema":{"type":"object","properties":{`+
		`"nodeID":{"type":"string","description":"Which \"node\""},"tags":{"type":"array","items":{"type":"string"}},`+
		`"wait":{"type":"integer","minimum":0,"maximum":60},"size":{"type":"integer"},"sudo":{"type":"boolean"},`+
		`"execution":{"type":"object","properties":{"shell":{"type":"string","enum":["sh","fish"]},"login":{"type":"boolean","description":"Log in"}},"additionalProperties":false}},`+
		`"required":["nodeID"],"additionalProperties":false},"annotations":{"readOnlyHint":false,"destructiveHint":true}}`)
	bare := NewTool("bare", "", Hints{ReadOnly: true}, func(context.Context, *Call, struct{}) (any, error) { return nil, nil })
	contains(t, string(encode(bare.listing)), `{"type":"object","properties":{},"additionalProperties":false},"annotations":{"readOnlyHint":true}}`)
}

func TestArguments(t *testing.T) {
	for arguments, want := range map[string]string{
		fullArguments: fullArguments,
		`{"nodeID":"a","wait_for_previous":true,"wait":null,"execution":{"shell":"","login":"enabled"}}`: `{"nodeID":"a","execution":{"login":true}}`,
		`{"nodeID":"a","wait":5.0,"size":1e3}`: `{"nodeID":"a","wait":5,"size":1000}`,

		// As some clients send them.
		`{"nodeID":"a","sudo":"true","wait":"30","size":"30.0"}`:                  `{"nodeID":"a","wait":30,"size":30,"sudo":true}`,
		`{"nodeID":"a","sudo":"False","wait":"null","tags":"[\"x\"]"}`:            `{"nodeID":"a","tags":["x"]}`,
		`{"nodeID":"a","execution":"{\"shell\":\"sh\",\"login\":\"true\"}"}`:      `{"nodeID":"a","execution":{"shell":"sh","login":true}}`,
		`{"nodeID":"a","toolCallId":"c1","sessionId":"s","action":"sendMessage"}`: `{"nodeID":"a"}`,
		// Text stays text.
		`{"nodeID":"null","tags":["[1]","\"x\""]}`: `{"nodeID":"null","tags":["[1]","\"x\""]}`,
		// Without one meaning.
		`{"sudo":"1"}`:                     "sudo must be of JSON type boolean",
		`{"sudo":1}`:                       "sudo must be of JSON type boolean",
		`{"sudo":""}`:                      "sudo must be of JSON type boolean",
		`{"wait":"030"}`:                   "wait must be of JSON type integer",
		`{"wait":"61"}`:                    "wait must be at most 60",
		`{"tags":"[1]"}`:                   "tags[0] must be of JSON type string",
		`{"nodeID":"a","action":"append"}`: `unknown argument "action"`,
		`{"nodeID":"a","sudoo":true,"toolCallId":"c1"}`:         `unknown argument "sudoo"`,
		`{"execution":"{\"Shell\":\"sh\"}"}`:                    `unknown argument "execution.Shell"`,
		`{"execution":"{\"shell\":\"sh\",\"shell\":\"fish\"}"}`: "execution must be of JSON type object",

		`null`:            "nodeID is required",
		`{"nodeID":null}`: "nodeID is required",
		`{"nodeID":""}`:   "nodeID must be at least 1 bytes long",
		`{"nodeId":"a"}`:  `unknown argument "nodeId"; the known ones are: nodeID, tags, wait, size, sudo, execution`,
		`{"execution":{"wait_for_previous":true}}`: `unknown argument "execution.wait_for_previous"; the known ones are: shell, login`,
		`{"nodeID":7}`:                               "nodeID must be of JSON type string, not 7",
		`{"sudo":"no"}`:                              `sudo must be of JSON type boolean, not "no"`,
		`{"wait":"5s"}`:                              "wait must be of JSON type integer",
		`{"wait":1.5}`:                               "wait must be of JSON type integer",
		`{"wait":4294967297}`:                        "wait must be of JSON type integer",
		`{"size":9223372036854775808}`:               "size must be of JSON type integer",
		`{"wait":-1}`:                                "wait must be at least 0",
		`{"wait":61}`:                                "wait must be at most 60",
		`{"tags":"x"}`:                               "tags must be of JSON type array",
		`{"tags":["x",null]}`:                        "tags[1] must be of JSON type string",
		`{"tags":["a","b","c","d"]}`:                 "tags must be at most 2 items long",
		`{"execution":[]}`:                           "execution must be of JSON type object",
		`{"execution":{"shell":"csh"}}`:              `execution.shell cannot be "csh"; use one of sh, fish`,
		`{"nodeID":"a","execution":{"login":"yes"}}`: "execution.login: ",
	} {
		v, err := strictjson.Parse([]byte(arguments))
		must(err)
		if got, err := allTool.run(t.Context(), nil, v); strings.HasPrefix(want, "{") {
			equal(t, err, nil)
			equal(t, string(encode(got)), want)
		} else if err == nil || !strings.HasPrefix(err.Error(), "invalid_arguments: "+want) {
			t.Errorf("%s: got %v, want %s", arguments, err, want)
		}
	}
}

func TestArgumentsMayComeAsOneString(t *testing.T) {
	inEra(t, bothEras, func(t *testing.T, p *pipe) {
		p.request(1, "tools/call", `"name":"echo","arguments":"{\"text\":\"30\"}",`)
		equal(t, p.read().text(), "30")
	})
}

func TestToolHearsOfRefusedArguments(t *testing.T) {
	inEra(t, bothEras, func(t *testing.T, p *pipe) {
		p.tools[0].BadArguments = func(c *Call, err error) error { return fmt.Errorf("%w (from %s)", err, c.Client) }
		p.request(1, "tools/call", `"name":"echo","arguments":{"txet":""},`)
		equal(t, p.read().text(), `invalid_arguments: unknown argument "txet"; the known ones are: text (from c 1)`)
		equal(t, p.call("echo", "fine").text(), "fine")
	})
}
