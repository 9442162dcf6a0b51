package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"xops/internal/base/text"
)

const columnGap = 2

// isTerminal reports whether a person is likely to be reading w.
func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

// A table aligns rows whose cells may hold anybody's text. Flush prints it.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer, header ...string) table {
	t := table{Writer: tabwriter.NewWriter(w, 0, 0, columnGap, ' ', 0)}
	t.row(header...)
	return t
}

func (t table) row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = text.Visible(cell)
	}
	fmt.Fprintln(t, strings.Join(shown, "\t"))
}

// nodeList fits a fleet into a table cell.
func nodeList(nodes []string) string {
	if len(nodes) > 2 {
		return fmt.Sprintf("%s +%d", nodes[0], len(nodes)-1)
	}
	return strings.Join(nodes, ",")
}

// printJSON writes v on one line.
func printJSON(w io.Writer, v any) error {
	line, err := text.JSON(v)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s\n", line)
	return err
}

// printNote tells the user something beside the command's output.
func printNote(env *Env, format string, args ...any) {
	fmt.Fprintln(env.Stderr, "note:", text.Visible(fmt.Sprintf(format, args...)))
}
