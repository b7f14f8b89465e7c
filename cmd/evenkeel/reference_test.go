package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var rewriteReference = flag.Bool("rewrite-reference", false, "write the table of flags in the manual")

func TestReferenceListsEveryFlag(t *testing.T) {
	const file, marker = "../../docs/reference.md", "-rewrite-reference -->\n"
	commandsOf := map[string][]string{} // by the row's text
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		name := strings.TrimPrefix(cmd.CommandPath(), "evenkeel ")
		if !cmd.HasParent() {
			name = "all"
		}
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			row := flagRow(f)
			commandsOf[row] = append(commandsOf[row], name)
		})
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(new(app).rootCommand())
	table := "\n| Flag | Meaning | Commands |\n|---|---|---|\n"
	for _, row := range slices.Sorted(maps.Keys(commandsOf)) {
		table += fmt.Sprintf("| %s | %s |\n", row, strings.Join(commandsOf[row], ", "))
	}

	page, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	prose, written, _ := strings.Cut(string(page), marker)
	if *rewriteReference {
		err = os.WriteFile(file, []byte(prose+marker+table), 0o644)
	} else if written != table {
		err = fmt.Errorf("%s is out of date; it says how to write it again", file)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func flagRow(f *pflag.Flag) string {
	value, usage := pflag.UnquoteUsage(f)
	if value != "" {
		value = " " + strings.ReplaceAll(value, "|", `\|`)
	}
	name := "`--" + f.Name + value + "`"
	if f.Shorthand != "" {
		name += ", `-" + f.Shorthand + "`"
	}
	if !slices.Contains([]string{"", "false", "[]", "0s"}, f.DefValue) {
		usage += " (default: `" + f.DefValue + "`)"
	}
	return name + " | " + usage
}
