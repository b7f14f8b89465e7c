package helm

import (
	"strings"
	"testing"
	"text/template"

	"pgregory.net/rapid"
)

// Instrumentation sits next to trim markers and comments, and must not move a space.
func TestInstrumentationChangesNoOutput(t *testing.T) {
	blank := rapid.SampledFrom([]string{"", " ", "\n", " \n  ", "a", " b\n"})
	action := func(t *rapid.T, body string) string {
		return blank.Draw(t, "before") + rapid.SampledFrom([]string{"{{", "{{- "}).Draw(t, "open") + body +
			rapid.SampledFrom([]string{"}}", " -}}"}).Draw(t, "close") + blank.Draw(t, "after")
	}
	var list func(t *rapid.T, depth int) string
	list = func(t *rapid.T, depth int) string {
		var text string
		for range rapid.IntRange(0, 3).Draw(t, "nodes") {
			if depth < 2 && rapid.Bool().Draw(t, "nested") {
				text += action(t, rapid.SampledFrom([]string{"range 2", "if 1", "with 1", "range 0"}).Draw(t, "block")) + list(t, depth+1)
				if rapid.Bool().Draw(t, "else") {
					text += action(t, "else") + list(t, depth+1)
				}
				text += action(t, "end")
				continue
			}
			text += action(t, rapid.SampledFrom([]string{
				"/* note */", "-1", `tpl "a \" ) }}" 1`, "1 | tpl `)`", `1|tpl (print "x" ')' (tpl "y" 2))`, `(1 | tpl "z")`, `1 | tpl "q"|print`,
			}).Draw(t, "action"))
		}
		return text
	}
	run := func(t *rapid.T, text string) string {
		nothing := func(...any) string { return "" }
		funcs := template.FuncMap{
			tickFunc: nothing, enterFunc: nothing, leaveFunc: nothing,
			textFunc: func(s string) string { return s }, "tpl": func(s string, _ any) string { return "<" + s + ">" },
		}
		parsed, err := template.New("t").Funcs(funcs).Parse(text)
		var out strings.Builder
		if err != nil || parsed.Execute(&out, nil) != nil {
			t.Fatalf("%q: %v", text, err)
		}
		return out.String()
	}
	rapid.Check(t, func(t *rapid.T) {
		text := list(t, 0) + action(t, `define "d"`) + list(t, 0) + action(t, "end") + action(t, `template "d"`)
		changed := instrumentFile("a.yaml", text)
		if got, want := run(t, changed), run(t, text); got != want || strings.Count(changed, "\n") != strings.Count(text, "\n") {
			t.Fatalf("%q became %q, which prints %q, not %q", text, changed, got, want)
		}
	})
}
