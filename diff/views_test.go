package diff

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"
)

// foreign is text from a manifest, with all that could break out of a view.
var foreign = rapid.Custom(func(t *rapid.T) string {
	pieces := []string{
		"`", "``", "```", "````diff", "~~~", "\n", "\n\n", "\r", " ", "\\", "|", "é", "\x1b[2J", "\u009b", "\u202e",
		"@FOREIGN", "<img src=FOREIGN>", "</code></summary></details>FOREIGN", "[a](FOREIGN)", "\n/FOREIGN",
	}
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 8).Draw(t, "pieces"), "")
})

func anyPlan(t *rapid.T) *Plan {
	p := &Plan{Version: Version, Mode: ModeDryRun}
	text := func() string { return foreign.Draw(t, "text") }
	for range rapid.IntRange(1, 2).Draw(t, "bundles") {
		b := Bundle{Name: text(), Revision: text(), Refusals: []Refusal{{text(), []string{text()}}}}
		b.Tasks = []Task{{Kind: text(), Object: Object{Name: text()}, Summary: text(), Details: []string{text()}}}
		for range rapid.IntRange(0, 3).Draw(t, "kinds of change") {
			c := Change{
				Object: Object{Kind: text(), Name: text() + strings.Repeat("n", rapid.SampledFrom([]int{0, 595}).Draw(t, "padding")) + text()},
				Action: Update, Source: text(), Drift: true, Fields: []string{text()}, ChangedBy: []string{text()},
				Diff: strings.Repeat(" "+strings.ReplaceAll(text(), "\n", "\n ")+"\n", rapid.SampledFrom([]int{1, 40, 2000}).Draw(t, "lines")),
			}
			for range rapid.SampledFrom([]int{1, 1, 5, 150}).Draw(t, "copies") {
				b.Changes = append(b.Changes, c)
				b.Warnings = append(b.Warnings, c.Object.Name)
				c.Diff = c.Diff[:min(len(c.Diff), 2)] + "\n"
			}
		}
		p.Bundles = append(p.Bundles, b)
	}
	return p
}

var summaryLine = regexp.MustCompile(`^<details( open)?><summary>\w+ <code>[^<>]*</code> \(\+\d+ −\d+\)</summary>$`)

// prose returns what CommonMark does not set as code, and whether every block is closed.
func prose(markdown string) (text string, closed bool) {
	var out strings.Builder
	fence := ""
	depth := 0
	for line := range strings.SplitSeq(markdown, "\n") {
		bare := strings.TrimSpace(line)
		switch {
		case fence != "":
			if strings.HasPrefix(bare, fence) && strings.Trim(bare, "`") == "" {
				fence = ""
			}
		case strings.HasPrefix(line, "```") && strings.TrimLeft(line, "`") == "diff":
			fence = strings.TrimSuffix(line, "diff")
		case summaryLine.MatchString(line):
			depth++
		case line == "</details>":
			depth--
		default:
			out.WriteString(withoutSpans(line) + "\n")
		}
	}
	return out.String(), fence == "" && depth == 0
}

var tickRun = regexp.MustCompile("`+")

func withoutSpans(line string) string {
	runs := tickRun.FindAllStringIndex(line, -1)
	for i := 1; i < len(runs); i++ {
		if runs[i][1]-runs[i][0] == runs[0][1]-runs[0][0] {
			return line[:runs[0][0]] + withoutSpans(line[runs[i][1]:])
		}
	}
	return line
}

func TestForeignTextStaysTextAndFits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := anyPlan(t)
		text, markdown, data := views(t, p)
		for _, view := range []string{text, markdown, data} {
			if i := strings.IndexFunc(view, func(r rune) bool { return r != '\n' && unicode.IsControl(r) || r == '\u202e' }); i >= 0 {
				t.Fatalf("a control character in %q", view[i:min(i+20, len(view))])
			}
		}
		if len(markdown) > markdownLimit {
			t.Fatalf("%d bytes", len(markdown))
		}
		if rest, closed := prose(markdown); !closed || strings.Contains(rest, "FOREIGN") || strings.ContainsAny(rest, "`<@") {
			t.Fatalf("broke out:\n%.2000s", rest)
		}
		diffs := 0
		for _, b := range p.Bundles {
			diffs += len(b.Changes)
		}
		if cut := diffs - strings.Count(markdown, "\n<details"); cut > 0 && !strings.Contains(markdown, fmt.Sprintf("**Cut to fit:** %d diff", cut)) {
			t.Fatalf("%d diffs were cut in silence", cut)
		}
	})
}

func TestColourIsOnlyAnAddition(t *testing.T) {
	p := between(t, deployment("", "", "image: a"), deployment("", "", "image: b"))
	var coloured strings.Builder
	if err := p.WriteText(&coloured, TextOptions{Color: true}); err != nil {
		t.Fatal(err)
	}
	plain, _, _ := views(t, p)
	if !strings.Contains(coloured.String(), "\x1b[32m+      - image: b\x1b[0m\n") || regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(coloured.String(), "") != plain {
		t.Errorf("%q", coloured.String())
	}
}
