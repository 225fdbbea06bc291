package registry_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"uuid"

	"github.com/google/go-cmp/cmp"

	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/registry"
)

func startServer(t *testing.T, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

func startFixedResponseServer(t *testing.T, status int, body string) string {
	return startServer(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

// newRegistryHandler returns a fake registry that responds with the body for each escaped path.
func newRegistryHandler(bodies map[string]string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, ok := bodies[r.URL.EscapedPath()]
		if !ok || (strings.Contains(body, `"deleted":true`) && r.URL.Query().Get("deleted") != "true") {
			w.WriteHeader(http.StatusNotFound)
			body = `{"error_code":40403,"message":"Schema not found"}`
		}
		_, _ = io.WriteString(w, body)
	}
}

var singleSchemaHandler = newRegistryHandler(map[string]string{"/schemas/ids/1": `{"schema":"\"int\""}`})

func newTestClient(t *testing.T, config registry.Config) *registry.Client {
	t.Helper()
	c, err := registry.NewClient(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestReferencesResolveTransitivelyAtTheirVersionWithSlashesEscaped(t *testing.T) {
	const (
		unit  = `{"name":"unit.proto","subject":"lib/v1/unit.proto","version":2}`
		price = `{"name":"price.proto","subject":"lib/price ?.proto","version":1}`
		root  = `{"id":7,"version":3,"schemaType":"PROTOBUF","schema":"order","references":[` + price + `,` + unit + `]}`
	)
	guid := uuid.UUID{15: 1}
	c := newTestClient(t, registry.Config{URL: startServer(t, newRegistryHandler(map[string]string{
		"/schemas/ids/7": root, "/schemas/guids/" + guid.String(): root, "/subjects/a%2Fb/versions/latest": root,
		"/subjects/lib%2Fprice%20%3F.proto/versions/1": `{"schema":"price","references":[` + unit + `]}`,
		"/subjects/lib%2Fv1%2Funit.proto/versions/2":   `{"schema":"unit","deleted":true,"references":[` + price + `]}`,
		"/subjects/lib%2Fv1%2Funit.proto/versions/3":   `{"schema":"a newer unit"}`,
		"/subjects/a%2Fb/versions":                     `[3,1]`,
	}))})
	expected := schema.Source{Language: schema.Protobuf, Text: "order", References: []schema.Reference{
		{Name: "unit.proto", Text: "unit"}, {Name: "price.proto", Text: "price"},
	}}
	checkSource := func(actual schema.Source, err error) {
		t.Helper()
		if diff := cmp.Diff(expected, actual); err != nil || diff != "" {
			t.Errorf("%v\n%s", err, diff)
		}
	}
	checkSource(c.GetSchema(t.Context(), registry.Ref{ID: 7}))
	checkSource(c.GetSchema(t.Context(), registry.Ref{GUID: guid}))
	v, err := c.GetVersion(t.Context(), "a/b", registry.LatestVersion)
	if err != nil || v.Number != 3 || v.Ref.ID != 7 {
		t.Fatalf("latest version: %+v, %v", v, err)
	}
	checkSource(c.GetVersionSchema(t.Context(), v))
	if numbers, err := c.ListVersions(t.Context(), "a/b"); err != nil || fmt.Sprint(numbers) != "[1 3]" {
		t.Errorf("versions: %v, %v", numbers, err)
	}
}

func TestOnlyRegistryErrorCodesMeanNotFound(t *testing.T) {
	for _, c := range []struct {
		status   int
		body     string
		notFound bool
	}{
		{404, `{"error_code":40403}`, true},
		{404, `{"error_code":40401}`, true},
		{404, `{"error_code":404}`, false},
		{404, `<html>no such route</html>`, false},
		{401, `{"error_code":40101}`, false},
		{429, ``, false},
		{500, `{"error_code":50001}`, false},
		{200, `<html>please sign in</html>`, false},
		{200, `{}`, false},
	} {
		_, err := newTestClient(t, registry.Config{URL: startFixedResponseServer(t, c.status, c.body)}).GetSchema(t.Context(), registry.Ref{ID: 1})
		var outage *registry.UnavailableError
		if errors.Is(err, registry.ErrNotFound) != c.notFound || errors.As(err, &outage) == c.notFound {
			t.Errorf("%d %s: %v", c.status, c.body, err)
		}
	}
}

// An outage would block the record's partition indefinitely.
func TestUnknownLanguageOrRuleIsNotAnOutage(t *testing.T) {
	for body, expected := range map[string]schema.Language{
		`{"schema":"s","schemaType":"XML"}`:                                             "XML",
		`{"schema":"s","schemaType":"JSON","ruleSet":{"domainRules":[{"kind":"NEW"}]}}`: schema.JSONSchema,
	} {
		c := newTestClient(t, registry.Config{URL: startFixedResponseServer(t, http.StatusOK, body)})
		if src, err := c.GetSchema(t.Context(), registry.Ref{ID: 1}); err != nil || src.Language != expected {
			t.Errorf("%s: GetSchema = %+v, %v, expected language %s", body, src, err, expected)
		}
		if _, err := c.GetVersion(t.Context(), "s", registry.LatestVersion); err != nil {
			t.Errorf("%s: %v", body, err)
		}
	}
}

func TestGetIDByGUIDPrefersTheDefaultContext(t *testing.T) {
	for _, c := range []struct {
		status         int
		body, expected string
	}{
		{200, `[{"context":".a","id":4},{"context":".","id":9}]`, "9 <nil>"},
		{200, `[{"context":".a","id":4},{"context":".b","id":9}]`, "4 <nil>"},
		{200, `[]`, "not in the registry"},
		{404, `{"error_code":404}`, "not in the registry"},
		{503, ``, "unavailable"},
	} {
		id, err := newTestClient(t, registry.Config{URL: startFixedResponseServer(t, c.status, c.body)}).GetIDByGUID(t.Context(), uuid.Max())
		if actual := fmt.Sprint(id, " ", err); !strings.Contains(actual, c.expected) {
			t.Errorf("%d %s: actual %s, expected %s", c.status, c.body, actual, c.expected)
		}
	}
}

func TestOutageWhileFollowingAReferenceIsAnOutage(t *testing.T) {
	url := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/schemas/ids/1" {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, `{"schema":"a","references":[{"name":"b","subject":"b","version":1}]}`)
	})
	_, err := newTestClient(t, registry.Config{URL: url}).GetSchema(t.Context(), registry.Ref{ID: 1})
	if outage := new(registry.UnavailableError); !errors.As(err, &outage) || !strings.Contains(err.Error(), url) {
		t.Errorf("error = %v, expected an UnavailableError with URL %s", err, url)
	}
}

func TestSecondURLIsUsedWhenTheFirstIsUnreachable(t *testing.T) {
	unreachableURL := startServer(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	c := newTestClient(t, registry.Config{URL: unreachableURL + ", " + strings.TrimPrefix(startServer(t, singleSchemaHandler), "http://") + "/"})
	if actual, err := c.GetSchema(t.Context(), registry.Ref{ID: 1}); err != nil || actual.Language != schema.Avro || actual.Text != `"int"` {
		t.Errorf("GetSchema = %+v, %v, expected the Avro schema \"int\"", actual, err)
	}
}

func TestNoRegistryHasNoSchemas(t *testing.T) {
	c := newTestClient(t, registry.Config{})
	_, byID := c.GetSchema(t.Context(), registry.Ref{ID: 1})
	_, bySubject := c.GetVersion(t.Context(), "s", 1)
	_, list := c.ListVersions(t.Context(), "s")
	for _, err := range []error{byID, bySubject, list} {
		if !errors.Is(err, registry.ErrNotFound) {
			t.Errorf("error = %v, expected ErrNotFound", err)
		}
	}
	if err := c.Ping(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestCredentialsAreSentAndNeverQuoted(t *testing.T) {
	sent := make(chan string, 1)
	url := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		sent <- r.Header.Get("Authorization")
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(w, `{"error_code":401,"message":"s3cret is wrong"}`)
	})
	for config, expected := range map[registry.Config]string{
		{URL: url, User: "me", Password: "s3cret"}:           "Basic bWU6czNjcmV0",
		{URL: strings.Replace(url, "//", "//me:s3cret@", 1)}: "Basic bWU6czNjcmV0",
		{URL: url, Token: "s3cret"}:                          "Bearer s3cret",
	} {
		err := newTestClient(t, config).Ping(t.Context())
		if err == nil || !strings.Contains(err.Error(), "401") || strings.Contains(err.Error(), "s3cret") {
			t.Fatalf("error = %v, expected status 401 without the password", err)
		}
		if actual := <-sent; actual != expected {
			t.Errorf("sent %q, expected %q", actual, expected)
		}
	}
}

func TestMalformedURLIsRejectedWithoutQuotingItsPassword(t *testing.T) {
	for _, url := range []string{
		"ftp://me:s3cret@host", "http://me:s3cret%@host", "http://me:1/s3cret@host", "http://me:#s3cret@host", "http://host?token=s3cret",
	} {
		if _, err := registry.NewClient(registry.Config{URL: url}); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestCustomCAAndClientCertificateAreUsed(t *testing.T) {
	server := httptest.NewUnstartedServer(singleSchemaHandler)
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	for i, config := range []*tls.Config{{RootCAs: roots, Certificates: server.TLS.Certificates}, {RootCAs: roots}, {Certificates: server.TLS.Certificates}} {
		if _, err := newTestClient(t, registry.Config{URL: server.URL, TLS: config}).GetSchema(t.Context(), registry.Ref{ID: 1}); (err == nil) != (i == 0) {
			t.Errorf("configuration %d: %v", i, err)
		}
	}
}

func TestListSubjectsSendsThePrefixAndFiltersTheResponse(t *testing.T) {
	c := newTestClient(t, registry.Config{URL: startServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/subjects" || r.URL.Query().Get("subjectPrefix") != "a&b-" {
			t.Errorf("request for %s, expected /subjects with the subjectPrefix a&b-", r.URL)
		}
		_, _ = io.WriteString(w, `["a&b-Voided","other-a&b-value","a&b-Placed","a&b"]`)
	})})
	subjects, err := c.ListSubjects(t.Context(), "a&b-")
	if diff := cmp.Diff([]string{"a&b-Placed", "a&b-Voided"}, subjects); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}

	c = newTestClient(t, registry.Config{URL: startFixedResponseServer(t, http.StatusBadGateway, "")})
	if _, err := c.ListSubjects(t.Context(), "a"); !errors.As(err, new(*registry.UnavailableError)) {
		t.Errorf("error %v for status 502, expected an UnavailableError", err)
	}
	if subjects, err := newTestClient(t, registry.Config{}).ListSubjects(t.Context(), "a"); subjects != nil || err != nil {
		t.Errorf("a nil client lists %v, %v", subjects, err)
	}
}

func TestEncryptRulesSelectTagsAndMetadataPaths(t *testing.T) {
	const metadata = `"metadata":{"tags":{"**.ssn":["PII"],"R.card":["other","PCI"],"R.id":["other"]},"properties":{"owner":"x"}}`
	for rules, expected := range map[string]*schema.Encryption{
		`[{"type":"ENCRYPT","mode":"WRITEREAD","tags":["PII"]},{"type":"ENCRYPT","tags":["PCI","PII"]},{"type":"CEL_FIELD","tags":["other"]}]`: {
			Tags: []string{"PCI", "PII"}, Paths: []string{"**.ssn", "R.card"},
		},
		`[{"type":"ENCRYPT"}]`: {Paths: []string{"**"}},
		`[{"type":"ENCRYPT","tags":["PII"],"disabled":true},{"type":"ENCRYPT","tags":["PII"],"mode":"READ"}]`: nil,
		`"not a list"`: nil,
	} {
		body := `{"schema":"\"int\"",` + metadata + `,"ruleSet":{"domainRules":` + rules + `}}`
		c := newTestClient(t, registry.Config{URL: startFixedResponseServer(t, http.StatusOK, body)})
		src, err := c.GetSchema(t.Context(), registry.Ref{ID: 1})
		if diff := cmp.Diff(expected, src.Encryption); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", rules, err, diff)
		}
	}
}
