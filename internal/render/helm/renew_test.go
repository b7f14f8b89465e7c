package helm

import (
	"crypto/tls"
	"crypto/x509"
	"testing"
	"time"
)

func TestCertificatesAreRenewedWithoutBreakingTrust(t *testing.T) {
	const issue = `{{ $ca := genCA "ca" 30 }}{{ $c := genSignedCert "web" nil (list "web.shop.svc") 30 $ca }}`
	fresh := issue + "\n" + secret("s", "ca: {{ quote $ca.Cert }}", "crt: {{ quote $c.Cert }}", "key: {{ quote $c.Key }}")
	kept := secret("s", "ca: {{ b64dec $old.data.ca | quote }}", "crt: {{ b64dec $old.data.crt | quote }}", "key: {{ b64dec $old.data.key | quote }}")
	for name, text := range map[string]string{"called every time": fresh, "reused through lookup": reuse + "{{ if $old }}\n" + kept + "{{ else }}" + fresh + "{{ end }}"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			chart := files{"templates/a.yaml": text}
			start := s.now
			day := 24 * time.Hour
			first := s.save(chart)
			s.apply(first)
			s.now = start.Add(19 * day)
			s.wantStable(chart, first)
			if stale := s.save(chart).Expires; stale.Sub(start.Add(20*day)).Abs() > time.Minute {
				t.Errorf("stale after %s, want 20 days", stale.Sub(start))
			}

			s.now = start.Add(21 * day)
			second := s.save(chart)
			s.wantStable(chart, second) // Before the Secret is written, too.
			old := data(first)
			renewed := data(second)
			verify(t, old["s.ca"], renewed, s.now)
			verify(t, renewed["s.ca"], old, s.now)
			verify(t, renewed["s.ca"], renewed, start.Add(50*day))
			s.apply(second)
			s.wantStable(chart, second)
		})
	}
}

func TestNewNameKeepsTheCA(t *testing.T) {
	s := newSite(t)
	chart := func(name string) files {
		return files{"templates/a.yaml": `{{ $ca := genCA "ca" 30 }}{{ $c := genSignedCert "web" nil (list "` + name + `") 30 $ca }}` + "\n" +
			secret("s", "ca: {{ quote $ca.Cert }}", "crt: {{ quote $c.Cert }}", "key: {{ quote $c.Key }}")}
	}
	before := data(s.save(chart("old.shop.svc")))
	after := data(s.save(chart("web.shop.svc")))
	if before["s.ca"] != after["s.ca"] {
		t.Error("the CA changed")
	}
	verify(t, before["s.ca"], after, s.now)
}

func verify(t *testing.T, ca string, serving map[string]string, at time.Time) {
	t.Helper()
	pair, err := tls.X509KeyPair([]byte(serving["s.crt"]), []byte(serving["s.key"]))
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ca))
	if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "web.shop.svc", CurrentTime: at}); err != nil {
		t.Error(err)
	}
}
