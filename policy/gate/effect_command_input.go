package gate

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/policy"
	"xops/policy/mask"
	"xops/sshx"
	"xops/sshx/command"
	"xops/sshx/job"
)

const (
	// maxInputBytes is just under what a terminal takes in one line.
	maxInputBytes = 4000

	keyInterrupt = "\x03"
	keyEndOfFile = "\x04"

	passwordLabel = "The answer, which is not logged"
	// passwordCommand stands in the summary for what is typed at a password prompt.
	passwordCommand = "(the answer to a password prompt)"
	// shellSigns are what a word needs to be more than the name of a program.
	shellSigns = "$`|;&<>()/\\"
)

// Input is the effect of typing into the terminal of one of the caller's jobs.
type Input struct {
	JobID string
	Text  string
	Enter bool // follows the text, unless that ends a line itself
}

// A terminal is that of a running command. Only the gate can type into it.
type terminal struct {
	process *command.Process
	node    *sshx.Node
	outlet  *outlet // has the command, its rating and the permit that started it

	mu    sync.Mutex // is held while typing
	typed transcript
}

// A typing is an input as it was rated.
type typing struct {
	job      *job.Job
	terminal *terminal
	state    string // see [terminal.state]
	input    typedInput
	secrets  []mask.Secret // to keep out of the output, which may echo them
}

func (e Input) propose(_ context.Context, look *Look) (*proposal, error) {
	input, err := e.keys()
	if err != nil {
		return nil, err
	}
	j, t, err := look.terminalOf(e.JobID)
	if err != nil {
		return nil, err
	}
	n, err := look.target(Node{t.node.ID})
	if err != nil {
		return nil, err
	}
	if targetOf(n) != targetOf(t.node) {
		return nil, errStale
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.typed.checkRoom(input); err != nil {
		return nil, err
	}
	output := j.Runs()[0].Output.LastLines()
	open := &typing{job: j, terminal: t, state: t.state(input, j.Runs()[0].Output), input: input}
	t.describe(look, output)
	isPassword := t.typed.expectsPassword(output) && !input.isControl()
	if isPassword {
		err = open.asPassword(look, n)
	} else {
		err = open.asText(look)
	}
	if err != nil {
		return nil, err
	}
	look.summary.addFact("Then", input.ending())

	started := t.outlet.step
	rated := t.typed.rate(look.snapshot.Rules, started.command, input).Max(started.rating.Rating)
	if (isPassword || t.typed.hasPassword) && rated.Risk > policy.Moderate {
		rated.Reason = "could do harm as input to this command" // the true reason may quote the password
	}
	return &proposal{ratings: []rating{{Rating: rated, node: n}}, states: []string{open.state}, open: open}, nil
}

// keys refuses those by which a terminal or a shell would edit the line or call
// up another, since what ran could then not be told from what was typed.
func (e Input) keys() (typedInput, error) {
	keys := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(e.Text)
	input := typedInput{keys: keys}
	switch {
	case input.isControl():
		return input, nil
	case len(keys) > maxInputBytes:
		return input, fault.New(fault.InvalidArguments, "text has %d bytes, and %d is the limit; type it in parts", len(keys), maxInputBytes)
	case strings.ContainsFunc(keys, func(c rune) bool { return c != '\n' && unicode.IsControl(c) }):
		return input, fault.New(fault.InvalidArguments,
			`text has a control character, such as a tab or an escape; only line breaks can be typed, and Ctrl-C or Ctrl-D alone ("\u0003", "\u0004")`)
	case e.Enter && !strings.HasSuffix(keys, "\n"):
		return typedInput{keys: keys + "\n", addedEnter: true}, nil
	case keys == "":
		return input, fault.New(fault.InvalidArguments, "there is nothing to type; give text, or leave enter out")
	}
	return input, nil
}

func (l *Look) terminalOf(jobID string) (*job.Job, *terminal, error) {
	j, err := l.ownJob(jobID)
	if err != nil {
		return nil, nil, err
	}
	t, isOpen := l.gate.terminals.Load(j.ID)
	why := "it has not started yet, or another XOps process has its terminal"
	switch {
	case isOpen:
		return j, t.(*terminal), nil
	case job.StatusOf(j.Runs()).Ended():
		why = "it has ended"
	case !j.Terminal:
		why = "it was not started with tty"
	}
	return nil, nil, fault.New(fault.NoTerminal, "nothing was typed into job %s: %s", j.ID, why)
}

// state is what an answer depends on: all that was typed before, and the
// question. An interrupt depends on nothing. The lock is held.
func (t *terminal) state(input typedInput, output *job.Output) string {
	if input.keys == keyInterrupt {
		return ""
	}
	return strconv.Itoa(len(t.typed.inputs)) + "\x00" + job.Question(output.SinceAnswer())
}

// describe tells the approver who reads the input, and with what rights. The lock is held.
func (t *terminal) describe(look *Look, output string) {
	started := t.outlet.permit.trail
	summary := &look.summary
	summary.Effect = policy.EffectChange.String()
	summary.Does = "types into a running command, which may do with it all that it can do"
	summary.Sudo = started.entry.Sudo
	summary.RunAs = started.entry.RunAs
	summary.onTerminal = true
	summary.addFact("Into the command", text.Clip(started.entry.Command, maxRepeatedCommand))
	if t.outlet.revealed {
		look.reveal("the command's output is not masked")
	}
	// What is typed could use the secrets that the command was given.
	summary.needsPerson = summary.needsPerson || len(t.outlet.step.command.Env) > 0

	shown := started.maskAlways(output)
	summary.Facts = append(summary.Facts, Fact{Label: "Its last lines of output", Value: shown, Content: true, ofState: true})
	if question := job.Question(shown); question != "" {
		summary.Facts = append(summary.Facts, Fact{Label: "In answer to", Value: question, ofState: true})
	}
	if begun := t.typed.unfinishedLine(); begun != "" {
		summary.addFact("Already typed on this line", t.addTyped(look, begun))
	}
}

// addTyped returns typed text as the log may have it. If that hides an earlier
// password, the approver gets the text itself too, since it may be a command.
func (t *terminal) addTyped(look *Look, typed string) (logged string) {
	if !t.typed.hasPassword {
		return typed
	}
	logged = t.typed.withoutPasswords(typed, look.snapshot.Masks.withAnyKey(nil).Of)
	if logged != typed {
		look.summary.addContent(passwordLabel, typed)
	}
	return logged
}

// asText shows and logs the input as a command.
func (open *typing) asText(look *Look) error {
	look.summary.Command = open.terminal.addTyped(look, strings.TrimSuffix(open.input.keys, "\n"))
	return refuseMasks(policy.Command{Text: open.input.keys})
}

// asPassword keeps the input out of the log and the output. Any program can print
// a password prompt, so the approver is spared the answer only if it is one bare word.
func (open *typing) asPassword(look *Look, n *sshx.Node) error {
	look.summary.Command = passwordCommand
	open.input.isPassword = true
	answer := strings.TrimSuffix(open.input.keys, "\n")
	isMask := slices.Equal(masksIn(answer), []string{answer})
	if isMask || strings.ContainsAny(answer, shellSigns) || strings.ContainsFunc(answer, unicode.IsSpace) {
		look.summary.addContent(passwordLabel, answer)
	}
	if !isMask {
		masked := look.snapshot.Masks.withAnyKey(nil).Of(answer)
		open.secrets = []mask.Secret{{Mask: masked, Value: answer}}
		return refuseMasks(policy.Command{Text: answer})
	}

	secret, err := look.snapshot.Masks.shown.find(look.call.Caller, n, answer)
	if err != nil {
		return err
	}
	if strings.ContainsFunc(secret.value, unicode.IsControl) {
		return fault.New(fault.InvalidArguments, "nothing was typed: %s stands for more than one line of text", answer)
	}
	look.summary.needsPerson = true
	look.summary.addFact("That mask stands for a secret from", secret.origin)
	open.input.keys = strings.Replace(open.input.keys, answer, secret.value, 1)
	open.secrets = []mask.Secret{{Mask: answer, Value: secret.value}}
	return nil
}

// hide keeps the echo of a password out of the output, which is kept with the
// log. Output that was not masked is from now on. The lock is held.
func (t *terminal) hide(secrets []mask.Secret) {
	o := t.outlet
	if o.step.masker == nil && !t.typed.hasPassword {
		o.masked = o.permit.sourceOn(t.node).maskInto(o.sink, o.permit.snapshot.Masks.withAnyKey(nil), nil)
	}
	o.learn(secrets...)
}

// An Answered is a job that was typed into.
type Answered struct {
	*job.Job
	Offset int64 // of the output that follows the input
}

// Type carries out an admitted [Input].
func (p *Permit) Type(ctx context.Context) (Answered, error) {
	open, err := spend[*typing](p)
	if err != nil {
		return Answered{}, err
	}
	ctx, cancel := p.snapshot.limited(ctx)
	defer cancel()
	answered, err := open.send(ctx, p)
	p.finish(p.trail.closingLine(outcomeOf(err), err, ""))
	return answered, p.trail.mask.error(err)
}

func (open *typing) send(ctx context.Context, p *Permit) (Answered, error) {
	t := open.terminal
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := p.checkCurrent(p.nodes...); err != nil {
		return Answered{}, err
	}
	if t.state(open.input, open.job.Runs()[0].Output) != open.state {
		return Answered{}, fault.New(fault.PromptChanged, "nothing was typed: the command no longer asks what it did; read its output, then answer again")
	}
	if len(open.secrets) > 0 {
		t.hide(open.secrets)
	}
	echo := open.input.keys
	if open.input.isPassword {
		echo = "" // it would come masked, and the job outlasts the terminal
	}
	answered := Answered{Job: open.job, Offset: t.outlet.sink.Answering(echo)}
	t.typed.add(open.input)
	return answered, t.process.Type(ctx, open.input.keys)
}
