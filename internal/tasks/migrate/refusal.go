package migrate

import (
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/fields"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

var (
	errLoss       = errors.New("would lose")
	errCannotMove = errors.New("cannot move")
)

// overValues reports whether err is a refusal over the values of objects.
func overValues(err error) bool { return errors.Is(err, errLoss) || errors.Is(err, errCannotMove) }

// refusal is the error for moves that cannot be made or losses that are not allowed,
// or nil if there are none.
func (f *findings) refusal(r *route) error {
	if faults := f.unmovable.fields(); len(faults) > 0 {
		var lines []string
		for _, fault := range faults {
			lines = append(lines, fmt.Sprintf("%s, in %s\n  %s", fault, f.share(f.unmovable[fault]), f.unmovable[fault]))
		}
		text := strings.Join(append([]string{strings.Join(lines, "\n  nor ")}, r.leftBehind()...), "\n  ")
		return problem.Hint(fmt.Errorf("%w %s", errCannotMove, text),
			"correct those objects, or that entry of the bundle's moves")
	}
	lost := f.lost.fields()
	if len(lost) == 0 {
		return nil
	}
	what := lost[0]
	lines := []string{f.losing.String()}
	if len(lost) > 1 {
		what = fmt.Sprintf("%d fields", len(lost))
		lines = nil
		for _, field := range lost {
			lines = append(lines, field+": "+f.lost[field].String())
		}
	}
	lines = append(lines, r.leftBehind()...)
	err := fmt.Errorf("%s %w %s in %s\n  %s", r.cause(), errLoss, what, f.share(&f.losing), strings.Join(lines, "\n  "))
	err = problem.Hint(err, "move those values first, or pass %s (a backup is taken)", allowFlag(r.live.Name, lost))
	for _, field := range slices.Backward(lost) {
		if entry := r.suggestion(field); entry != "" {
			err = problem.Hint(err, "if %s was renamed, give the bundle in %s this entry under moves: %s", field, config.FileName, entry)
		}
	}
	return err
}

// leftBehind says what a refusal leaves changed.
func (r *route) leftBehind() []string {
	m := r.live.mark
	if m == nil {
		return nil
	}
	if m.Incoming {
		return []string{"the incoming operator was started to convert the objects, and is left running"}
	}
	read := slices.DeleteFunc(slices.Clone(m.Served), func(version string) bool { return !slices.Contains(r.sources, version) })
	if len(read) == 0 {
		return nil
	}
	return []string{strings.Join(read, " and ") + " is left served, so that the values can be read"}
}

// suggestion returns an entry of moves for a lost field, or "".
func (r *route) suggestion(field string) string {
	path, err := fields.ParsePattern(field)
	if err != nil || r.inPlace {
		return ""
	}
	m, found := r.likelyMove(path)
	if !found {
		return ""
	}
	return fmt.Sprintf("{crd: %s, from: %s, to: %s}", r.live.Name, yamlWord(m.From.String()), yamlWord(m.To.String()))
}

// plainWord is text that means nothing more to a shell, or in YAML's flow style.
var plainWord = regexp.MustCompile(`^[\w.:,=-]+$`)

func yamlWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}

// allowFlag returns the flag that allows just the given fields, ready for a shell.
func allowFlag(crdName string, lost []string) string {
	var entries []string
	for _, field := range lost {
		entries = append(entries, crdName+":"+field)
	}
	if slices.Contains(lost, otherFields) {
		entries = []string{crdName}
	}
	// The flag's value is a line of CSV.
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{entries}) // A Builder cannot fail.
	value := strings.TrimSuffix(line.String(), "\n")
	if !plainWord.MatchString(value) {
		value = "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
	}
	return "--allow-data-loss=" + value
}

// rejection is the error for rewrites that the new schema is expected to refuse, or nil.
func (f *findings) rejection() error {
	var lines []string
	for _, faults := range f.rejected.fields() {
		lines = append(lines, fmt.Sprintf("%s: the new schema rejects %s\n  %s", f.share(f.rejected[faults]), faults, f.rejected[faults]))
	}
	if len(lines) == 0 {
		return nil
	}
	return problem.Hint(fmt.Errorf("cannot rewrite %s", strings.Join(lines, "\n  nor ")), mendHint)
}
