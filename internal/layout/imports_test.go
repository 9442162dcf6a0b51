package layout

import (
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"xops/mcp/tools"
	"xops/policy/gate"
)

// repository is the top of the module.
var repository = os.DirFS("../..")

// allowedImports has every package of the binary, lowest first, and what it may
// import of this module. All may also import the leaves under internal/base.
var allowedImports = []struct{ pkg, imports string }{
	{"store", ""},
	{"store/team", "store"},

	{"sshx/hostkey", ""},
	{"sshx/secret", ""},
	{"sshx", "sshx/hostkey sshx/secret"},
	{"sshx/command", "sshx sshx/secret"},
	{"sshx/job", "sshx/command store"},
	{"sshx/files/edit", ""},
	{"sshx/files", "sshx sshx/command store"},
	{"transfer/local", "store"},

	{"policy/internal/pathname", ""},
	{"policy/internal/show", ""},
	{"policy/internal/cursor", "policy/internal/show"},
	{"policy/mask", ""},
	{"policy/shell", "policy/internal/show"},
	{"policy/harm", "policy/internal/pathname policy/internal/show"},
	{"policy/readonly/awk", "policy/internal/cursor policy/internal/show"},
	{"policy/readonly/jq", "policy/internal/cursor policy/internal/show"},
	{"policy/readonly/sed", "policy/internal/cursor"},
	{"policy/readonly", "policy/internal/pathname policy/internal/show policy/readonly/awk policy/readonly/jq policy/readonly/sed policy/shell"},
	{"policy", "policy/harm policy/internal/pathname policy/internal/show policy/mask policy/readonly policy/shell"},
	{"policy/inspect", "policy policy/readonly"},
	{"policy/describe", "policy policy/shell"},
	{"transfer/change", "policy sshx/command sshx/files sshx/files/edit store"},
	{"transfer/tree", "policy sshx/files transfer/change transfer/local"},
	{"policy/gate", "policy policy/describe policy/inspect policy/mask policy/readonly sshx sshx/command sshx/files sshx/files/edit sshx/job store store/team transfer/change transfer/local transfer/tree"},

	{"transfer/meter", ""},
	{"transfer", "policy/gate sshx sshx/files store transfer/local transfer/meter"},
	{"transfer/client", "transfer transfer/local transfer/meter"},

	{"mcp", ""},
	{"mcp/front", "mcp"},
	{"mcp/tools/tool", "mcp policy/gate transfer"},
	// Without sshx itself there is no pool and no node, and so no way around the gate.
	{"mcp/tools", "mcp mcp/tools/tool policy/gate policy/inspect sshx/command sshx/files sshx/job transfer transfer/change transfer/local transfer/tree"},

	{"internal/clientsetup", ""},
	{"internal/history", "mcp/tools policy/gate store"},
	{"internal/console/markup", ""},
	{"internal/console/webhook", "sshx/secret"},
	{"internal/console", "internal/console/markup internal/history mcp/front policy/gate sshx/job store store/team"},
	{"internal/config", "internal/console mcp/front mcp/tools policy policy/gate sshx sshx/command sshx/hostkey sshx/secret store store/team transfer"},
	{"internal/doctor", "internal/config internal/console/webhook mcp/front sshx sshx/command sshx/files sshx/secret store store/team store/team transfer"},
	{"internal/serve", "internal/config internal/console internal/console/webhook mcp mcp/front mcp/tools mcp/tools/tool policy/gate sshx sshx/command sshx/files sshx/job store store/team transfer transfer/change transfer/tree"},
	{"internal/cli", "internal/clientsetup internal/config internal/console internal/doctor internal/history internal/serve mcp/front policy policy/gate " +
		"sshx sshx/command sshx/job store store/team transfer transfer/change transfer/client transfer/local"},
	{".", "internal/cli"},
}

const leaves = "internal/base/"

// notInBinary are the directories that serve tests, the demo and releases.
var notInBinary = []string{
	"sshx/sshtest", "policy/shell/shelltest", "policy/readonly/languagetest",
	"internal/e2e", "internal/demo", "internal/interop", "internal/layout", "internal/release",
}

var allowedModules = []string{"golang.org/x/crypto/", "golang.org/x/sync/", "golang.org/x/sys/", "go.yaml.in/yaml/v3"}

// sourceFiles lists the Go files of the binary, for every system.
func sourceFiles(t *testing.T) (names []string) {
	t.Helper()
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (slices.Contains(notInBinary, name) || entry.Name() == "testdata" || entry.Name() == ".git"):
			return fs.SkipDir
		case strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go"):
			names = append(names, name)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := fs.ReadFile(repository, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// importsByPackage gives what each package of the binary imports.
func importsByPackage(t *testing.T) map[string][]string {
	imports := map[string][]string{}
	for _, name := range sourceFiles(t) {
		file, err := parser.ParseFile(token.NewFileSet(), name, read(t, name), parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		all := imports[path.Dir(name)]
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			all = append(all, imported)
		}
		imports[path.Dir(name)] = slices.Compact(slices.Sorted(slices.Values(all)))
	}
	return imports
}

func TestImportsPointOneWay(t *testing.T) {
	allowed := map[string][]string{}
	for _, row := range allowedImports {
		for imported := range strings.FieldsSeq(row.imports) {
			if _, lower := allowed[imported]; !lower {
				t.Errorf("%s may import %s, which is not listed before it", row.pkg, imported)
			}
		}
		allowed[row.pkg] = strings.Fields(row.imports)
	}
	for pkg, imports := range importsByPackage(t) {
		if _, listed := allowed[pkg]; !listed && !strings.HasPrefix(pkg, leaves) {
			t.Errorf("%s is a new package; add it to allowedImports", pkg)
		}
		for _, imported := range imports {
			own, isOwn := strings.CutPrefix(imported, "xops/")
			if isOwn && !strings.HasPrefix(own, leaves) && !slices.Contains(allowed[pkg], own) {
				t.Errorf("%s imports %s, which allowedImports does not let it", pkg, own)
			}
			host, _, _ := strings.Cut(imported, "/")
			isNamed := slices.ContainsFunc(allowedModules, func(module string) bool { return strings.HasPrefix(imported, module) })
			if strings.Contains(host, ".") && !isNamed {
				t.Errorf("%s imports %s, which is not one of the binary's modules", pkg, imported)
			}
		}
	}
}

// The rating is pure, and a tool reaches the world only through its permit.
func TestToolsAndRatingsHaveNoIOOfTheirOwn(t *testing.T) {
	world := []string{"net", "net/http", "os", "os/exec", "syscall", "unsafe", "reflect", "plugin", "golang.org/x/crypto/ssh", "xops/" + leaves + "subprocess"}
	imports := importsByPackage(t)
	for _, pkg := range slices.Sorted(maps.Keys(imports)) {
		isRating := strings.HasPrefix(pkg, "policy") && pkg != "policy/gate"
		for _, imported := range imports[pkg] {
			if (isRating || pkg == "mcp/tools") && slices.Contains(world, imported) {
				t.Errorf("%s imports %s", pkg, imported)
			}
		}
	}
}

func TestOnlyTheToolsNameTools(t *testing.T) {
	var all []string
	for _, tool := range slices.Concat(tools.Catalog(true), tools.Catalog(false)) {
		all = append(all, gate.ToolPrefix+tool.Name)
	}
	toolName := regexp.MustCompile(`\b(` + strings.Join(all, "|") + `)\b`)
	for _, name := range sourceFiles(t) {
		below := strings.HasPrefix(name, "sshx/") || strings.HasPrefix(name, "store/") || strings.HasPrefix(name, "policy/")
		if tool := toolName.FindString(read(t, name)); below && tool != "" {
			t.Errorf("%s names %s, which the caller's endpoint may lack", name, tool)
		}
	}
}

func TestEveryPackageOpensWithAnOverview(t *testing.T) {
	documented := map[string]bool{}
	for _, name := range sourceFiles(t) {
		file, err := parser.ParseFile(token.NewFileSet(), name, read(t, name), parser.PackageClauseOnly|parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		documented[path.Dir(name)] = documented[path.Dir(name)] || file.Doc != nil
	}
	for pkg, has := range documented {
		if !has {
			t.Errorf("%s has no package comment", pkg)
		}
	}
}
