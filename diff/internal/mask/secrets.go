package mask

import (
	"cmp"
	"crypto/md5"  //nolint:gosec // To recognise such digests, not to make them.
	"crypto/sha1" //nolint:gosec // Likewise.
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
)

const hidden = "(hidden)"

// Secrets removes the values of known Secrets from text, in the spellings and
// digests in which templates and servers repeat them.
type Secrets struct{ replacer *strings.Replacer }

// NewSecrets learns those values of the Secrets among objects that wanted accepts.
func NewSecrets(objects []*unstructured.Unstructured, wanted func(value string) bool) Secrets {
	forms := map[string]bool{}
	for _, u := range objects {
		for _, value := range secretValues(u) {
			for _, v := range []string{value, strings.TrimSpace(value)} {
				if v == "" || !wanted(v) {
					continue
				}
				quoted := strconv.Quote(v)
				data := []byte(v)
				for _, form := range []string{
					v, quoted[1 : len(quoted)-1], base64.StdEncoding.EncodeToString(data),
					fmt.Sprintf("%x", sha256.Sum256(data)), fmt.Sprintf("%x", sha1.Sum(data)), fmt.Sprintf("%x", md5.Sum(data)), //nolint:gosec // As above.
				} {
					forms[form] = true
				}
			}
		}
	}
	var pairs []string
	// Longest first, or a value that starts with another would be left half shown.
	for _, form := range slices.SortedFunc(maps.Keys(forms), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		pairs = append(pairs, form, hidden)
	}
	return Secrets{strings.NewReplacer(pairs...)}
}

// Scrub returns text with each known value replaced by "(hidden)".
func (s Secrets) Scrub(text string) string { return s.replacer.Replace(text) }

// Distinctive reports whether finding value in another object means that it was
// copied there. Hiding each "postgres" would spoil a diff and give the word away.
func Distinctive(value string) bool {
	return len(value) >= 16 || len(value) >= 8 && strings.Trim(value, "abcdefghijklmnopqrstuvwxyz") != ""
}

// Quotable reports whether value is hidden in a message about its own Secret,
// where only the shortest would match by chance.
func Quotable(value string) bool { return len(value) >= 3 }

func isSecret(u *unstructured.Unstructured) bool { return u != nil && object.IDOf(u).Is(object.Secret) }

func secretValues(u *unstructured.Unstructured) []string {
	if !isSecret(u) {
		return nil
	}
	var values []string
	for _, value := range object.MapAt(u.Object, "stringData") {
		values = append(values, fmt.Sprint(value))
	}
	for _, value := range object.MapAt(u.Object, "data") {
		text := fmt.Sprint(value)
		if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
			text = string(decoded)
		}
		values = append(values, text)
	}
	return values
}
