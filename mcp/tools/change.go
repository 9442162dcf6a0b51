package tools

import (
	"strconv"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/mcp"
	"xops/mcp/tools/tool"
	"xops/policy/gate"
	"xops/transfer/change"
)

const maskInChange = "A mask such as [secret:1a2b3c4d] read from this same file stands for its value."

func changeTools() []tool.Tool {
	harmless := mcp.Hints{Idempotent: true}
	destructive := mcp.Hints{Destructive: true}
	writes := func(name string, hints mcp.Hints, description ...string) tool.Spec {
		return tool.Spec{Name: name, Package: "files", Access: gate.Write, Hints: hints, Description: description}
	}
	write := writes("write_file", destructive,
		"Create or replace a text file on a node in one step, keeping its mode and owner.",
		"To change part of a file use xops_edit_file.",
		preferApply,
		maskInChange)
	write.Advice = tool.Advice{fault.NotFound: {"xops_fs_mkdir makes a directory."}}
	return []tool.Tool{
		tool.Define(write, planWrite),
		tool.Define(writes("edit_file", destructive,
			"Replace the one occurrence of oldText in a file on a node. Line ends follow the file's; all other bytes stay as they are.",
			preferApply,
			maskInChange), planEdit),
		tool.Define(writes("fs_mkdir", harmless, "Make a directory and any missing parents on a node."), planMakeDir),
		tool.Define(writes("fs_touch", harmless, "Create an empty file on a node, or update the times of an existing one."), planTouch),
		tool.Define(writes("fs_mv", destructive, "Rename a file or directory within one file system of a node."), planMove),
		tool.Define(writes("fs_cp", destructive, "Copy a file or directory tree on a node. If destPath is a directory, the copy goes inside it."), planCopy),
		tool.Define(writes("fs_rm", destructive, "Remove a file, a link, or a directory and all in it, on a node. Links are never followed."), planRemove),
	}
}

// fileText is an argument that can run to megabytes. An approval is bound to the
// JSON of the arguments, where its digest stands in for it to spare the copies.
type fileText string

func (t fileText) MarshalJSON() ([]byte, error) {
	return []byte(strconv.Quote(digest.SumString(string(t)))), nil
}

// oneStep makes a file tool a change set of its own.
func oneStep(step change.Step) func(gate.Account) gate.Effect {
	return func(account gate.Account) gate.Effect { return gate.ChangeFile{Account: account, Step: step} }
}

type inPlaceInput struct {
	InPlace bool `json:"inPlace" doc:"Not atomic; only when an error offers it."`
}

type writeInput struct {
	pathInput
	Content fileText `json:"content" required:"true"`
	Append  bool     `json:"append"`
	inPlaceInput
}

type writeResult struct {
	BytesWritten int    `json:"bytesWritten"`
	SHA256       string `json:"sha256,omitempty"` // of the whole file
	pathResult
}

func planWrite(r tool.Request, in writeInput) (gate.Operation, error) {
	effect := oneStep(change.Write{Path: in.Path, Content: string(in.Content), InPlace: in.InPlace})
	if in.Append {
		effect = oneStep(change.Append{Path: in.Path, Content: string(in.Content)})
	}
	return fileOperation(r, in.accountInput, effect, func(done gate.Done) writeResult {
		return writeResult{BytesWritten: done.Size, SHA256: done.SHA256, pathResult: resultAt(done)}
	})
}

type editInput struct {
	pathInput
	OldText        fileText `json:"oldText" required:"true" doc:"Exact, and long enough to occur once."`
	NewText        fileText `json:"newText" required:"true"`
	ExpectedSHA256 string   `json:"expectedSHA256" doc:"Refuse unless the file has this digest."`
	inPlaceInput
}

type editResult struct {
	Line   int    `json:"line"`
	Size   int    `json:"size"`
	SHA256 string `json:"sha256"`
	pathResult
}

func planEdit(r tool.Request, in editInput) (gate.Operation, error) {
	effect := oneStep(change.Edit{
		Path:           in.Path,
		OldText:        string(in.OldText),
		NewText:        string(in.NewText),
		ExpectedSHA256: in.ExpectedSHA256,
		InPlace:        in.InPlace,
	})
	return fileOperation(r, in.accountInput, effect, func(done gate.Done) editResult {
		return editResult{Line: done.Line, Size: done.Size, SHA256: done.SHA256, pathResult: resultAt(done)}
	})
}

func planMakeDir(r tool.Request, in pathInput) (gate.Operation, error) {
	effect := oneStep(change.MakeDir{Path: in.Path})
	return fileOperation(r, in.accountInput, effect, resultAt)
}

func planTouch(r tool.Request, in pathInput) (gate.Operation, error) {
	effect := func(account gate.Account) gate.Effect { return gate.Touch{Account: account, Path: in.Path} }
	return fileOperation(r, in.accountInput, effect, resultAt)
}

type overwriteInput struct {
	Overwrite bool `json:"overwrite" doc:"Replace an existing file."`
}

type moveInput struct {
	accountInput
	OldPath string `json:"oldPath" required:"true"`
	NewPath string `json:"newPath" required:"true" doc:"The full new name."`
	overwriteInput
}

func planMove(r tool.Request, in moveInput) (gate.Operation, error) {
	effect := oneStep(change.Move{From: in.OldPath, To: in.NewPath, Overwrite: in.Overwrite})
	return fileOperation(r, in.accountInput, effect, resultAt)
}

type copyInput struct {
	accountInput
	SrcPath  string `json:"srcPath" required:"true"`
	DestPath string `json:"destPath" required:"true"`
	overwriteInput
	inPlaceInput
}

// treeResult counts the files, links and directories that were copied or removed.
type treeResult struct {
	Entries int `json:"entries"`
	pathResult
}

func countEntries(done gate.Done) treeResult {
	return treeResult{Entries: done.Entries, pathResult: resultAt(done)}
}

func planCopy(r tool.Request, in copyInput) (gate.Operation, error) {
	effect := oneStep(change.Copy{From: in.SrcPath, To: in.DestPath, Overwrite: in.Overwrite, InPlace: in.InPlace})
	return fileOperation(r, in.accountInput, effect, countEntries)
}

func planRemove(r tool.Request, in pathInput) (gate.Operation, error) {
	effect := oneStep(change.Remove{Path: in.Path})
	return fileOperation(r, in.accountInput, effect, countEntries)
}
