package generated

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
)

// maxLength keeps a random string from filling the Secret that stores it.
const maxLength = 64 << 10

// Funcs returns replacements for every template function whose result differs
// from one render to the next.
func (s *Session) Funcs() template.FuncMap {
	lib := sprig.TxtFuncMap()
	funcs := template.FuncMap{}
	s.addRandom(funcs, lib)
	s.addSalted(funcs, lib)
	s.addClock(funcs, lib)
	s.addCertificates(funcs)
	return funcs
}

// text answers a call whose value is one string.
func (s *Session) text(function, inputs, placeholder, other string, fresh func() (string, error)) (string, error) {
	v, err := s.answer(function, recipe{
		inputs: inputs, placeholder: value{Text: placeholder}, other: value{Text: other},
		make: func(value) (value, error) {
			text, err := fresh()
			return value{Text: text}, err
		},
	})
	return v.Text, err
}

func (s *Session) addRandom(funcs, lib template.FuncMap) {
	for name, word := range map[string][2]string{
		"randAlphaNum": {"generated", "z"}, "randAlpha": {"generated", "z"}, "randAscii": {"generated", "z"}, "randNumeric": {"1", "2"},
	} {
		funcs[name] = func(n int) (string, error) {
			if n <= 0 || n > maxLength {
				return "", checkLength(max(n, 0))
			}
			fill := func(word string) string { return strings.Repeat(word, n/len(word)+1)[:n] }
			return s.text(fmt.Sprint(name, " ", n), "", fill(word[0]), fill(word[1]),
				func() (string, error) { return lib[name].(func(int) string)(n), nil })
		}
	}
	funcs["randBytes"] = func(n int) (string, error) {
		if err := checkLength(n); err != nil {
			return "", err
		}
		fill := func(b byte) string { return base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{b}, n)) }
		return s.text(fmt.Sprint("randBytes ", n), "", fill('g'), fill('z'),
			func() (string, error) { return lib["randBytes"].(func(int) (string, error))(n) })
	}
	funcs["randInt"] = func(low, high int) (int, error) {
		if high <= low {
			return 0, errors.New("the range is empty")
		}
		text, err := s.text(fmt.Sprint("randInt ", low, high), "", strconv.Itoa(low), strconv.Itoa(high-1),
			func() (string, error) { return strconv.Itoa(lib["randInt"].(func(int, int) int)(low, high)), nil })
		if err != nil {
			return 0, err
		}
		return strconv.Atoi(text)
	}
	funcs["uuidv4"] = func() (string, error) {
		return s.text("uuidv4", "", "00000000-0000-4000-8000-000000000000", "ffffffff-ffff-4fff-bfff-ffffffffffff",
			func() (string, error) { return lib["uuidv4"].(func() string)(), nil })
	}
	funcs["shuffle"] = func(text string) (string, error) {
		return s.text("shuffle", digest(text), text, strings.Repeat("z", len(text)),
			func() (string, error) { return lib["shuffle"].(func(string) string)(text), nil })
	}
	funcs["genPrivateKey"] = func(kind string) (string, error) {
		return s.text("genPrivateKey "+kind, "", fakePEM("PRIVATE KEY", "generated"), fakePEM("PRIVATE KEY", "other"),
			func() (string, error) { return lib["genPrivateKey"].(func(string) string)(kind), nil })
	}
}

func checkLength(n int) error {
	if n < 0 || n > maxLength {
		return fmt.Errorf("the length must be from 0 to %d", maxLength)
	}
	return nil
}

// addSalted covers the functions that mix their input with a random salt. Their
// placeholders depend on the input, so that a new input shows as a change.
func (s *Session) addSalted(funcs, lib template.FuncMap) {
	salted := func(function, prefix, inputs string, fresh func() (string, error)) (string, error) {
		return s.text(function, inputs, prefix+"generated"+inputs[:7], prefix+"zzzzzzzzz"+inputs[:7], fresh)
	}
	funcs["bcrypt"] = func(password string) (string, error) {
		return salted("bcrypt", "", digest(password),
			func() (string, error) { return lib["bcrypt"].(func(string) string)(password), nil })
	}
	funcs["htpasswd"] = func(user, password string) (string, error) {
		return salted("htpasswd", user+":", digest(user, password),
			func() (string, error) { return lib["htpasswd"].(func(string, string) string)(user, password), nil })
	}
	funcs["encryptAES"] = func(password, text string) (string, error) {
		if text == "" {
			return "", nil
		}
		return salted("encryptAES", "", digest(password, text),
			func() (string, error) {
				return lib["encryptAES"].(func(string, string) (string, error))(password, text)
			})
	}
}

// addClock covers now, and the functions that read the clock on the side. Local
// time is UTC, so that a laptop and a pod render alike.
func (s *Session) addClock(funcs, lib template.FuncMap) {
	now := func() (time.Time, error) {
		// The two stand-ins differ in every part that a layout can print.
		text, err := s.text("now", "", "2000-01-01T00:00:00Z", "2011-12-22T13:47:58.987654321Z",
			func() (string, error) { return s.store.now.UTC().Format(time.RFC3339Nano), nil })
		if err != nil {
			return time.Time{}, err
		}
		return time.Parse(time.RFC3339Nano, text)
	}
	// The library takes anything that is no time to mean the present.
	moment := func(v any) (time.Time, error) {
		switch v := v.(type) {
		case time.Time:
			return v, nil
		case *time.Time:
			return *v, nil
		case int:
			return time.Unix(int64(v), 0), nil
		case int32:
			return time.Unix(int64(v), 0), nil
		case int64:
			return time.Unix(v, 0), nil
		}
		return now()
	}
	since := func(v any) (time.Duration, error) {
		then, err := moment(v)
		if err != nil {
			return 0, err
		}
		present, err := now()
		return present.Sub(then), err
	}
	inZone := func(layout string, v any, zone string) (string, error) {
		if zone == "Local" {
			zone = "UTC"
		}
		t, err := moment(v)
		return lib["dateInZone"].(func(string, any, string) string)(layout, t, zone), err
	}
	funcs["now"] = now
	funcs["dateInZone"] = inZone
	funcs["date_in_zone"] = inZone
	funcs["date"] = func(layout string, v any) (string, error) { return inZone(layout, v, "UTC") }
	funcs["htmlDate"] = func(v any) (string, error) { return inZone(time.DateOnly, v, "UTC") }
	funcs["htmlDateInZone"] = func(v any, zone string) (string, error) { return inZone(time.DateOnly, v, zone) }
	funcs["mustToDate"] = func(layout, text string) (time.Time, error) { return time.ParseInLocation(layout, text, time.UTC) }
	funcs["toDate"] = func(layout, text string) time.Time {
		t, _ := time.ParseInLocation(layout, text, time.UTC)
		return t
	}
	funcs["ago"] = func(v any) (string, error) {
		d, err := since(v)
		return d.Round(time.Second).String(), err
	}
	funcs["durationRound"] = func(v any) (string, error) {
		if t, ok := v.(time.Time); ok {
			d, err := since(t)
			if err != nil {
				return "", err
			}
			v = int64(d)
		}
		return lib["durationRound"].(func(any) string)(v), nil
	}
}

func fakePEM(kind, body string) string {
	return fmt.Sprintf("-----BEGIN %s-----\n%s\n-----END %[1]s-----\n", kind, body)
}
