package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
)

// console is a command's standard streams.
type console struct {
	in       io.Reader
	out, err io.Writer
}

// remark tells the person something that is not part of the result.
func (c *console) remark(format string, args ...any) {
	_, _ = fmt.Fprintln(c.err, printable(fmt.Sprintf(format, args...))) // there is nowhere to report that this failed
}

// printable spells out control characters, so that text from other people can
// neither drive the terminal nor forge a row.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// listing is the flags of a command that prints a list.
type listing struct {
	JSON bool `help:"Print the API's JSON instead of a table."`
}

// printList shows a JSON array from the API, whole or as one row for each element.
func printList[T any](out io.Writer, l listing, list json.RawMessage, header []string, row func(T) []string) error {
	if l.JSON {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(list)
	}
	var items []T
	if err := json.Unmarshal(list, &items); err != nil {
		return fmt.Errorf("the broker's answer is not the expected list: %w", err)
	}
	lines := []string{strings.Join(header, "\t")}
	for _, item := range items {
		cells := row(item)
		for i, cell := range cells {
			if cells[i] = printable(cell); cell == "" {
				cells[i] = "-"
			}
		}
		lines = append(lines, strings.Join(cells, "\t"))
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := fmt.Fprintln(table, strings.Join(lines, "\n")); err != nil {
		return err
	}
	return table.Flush()
}
