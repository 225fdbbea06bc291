package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"uuid"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/frazil-io/frazil/internal/schema"
)

const (
	requestTimeout = 5 * time.Second
	maxReferences  = 2000
)

// ErrNotFound means that the registry responded that it has no such schema or subject.
var ErrNotFound = errors.New("not in the registry")

// An UnavailableError means that the registry was unreachable or returned an unusable response.
type UnavailableError struct {
	URL string
	Err error
}

func (e *UnavailableError) Error() string {
	return fmt.Sprintf("the Schema Registry at %s is unavailable: %v; %s", e.URL, e.Err, e.GetHint())
}

func (e *UnavailableError) Unwrap() error { return e.Err }

// GetHint returns a hint that names the setting to check.
func (e *UnavailableError) GetHint() string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](e.Err)
	switch status, _ := errors.AsType[statusError](e.Err); {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return "check --registry-user and --registry-password, or --registry-token, and that they may read subjects"
	case status >= http.StatusInternalServerError:
		return "see the registry's own log"
	case untrusted:
		return "give the authority of its certificate in --registry-ca, and use a host name that the certificate has"
	}
	return "check that it is running, and that --registry has its scheme, host and port"
}

// A statusError is an HTTP status code. It omits the response body, which may echo a password.
type statusError int

func (s statusError) Error() string {
	return fmt.Sprintf("it responded with %d %s", int(s), http.StatusText(int(s)))
}

// Config is the address and credentials of a registry.
type Config struct {
	// URL is a comma-separated list. A user and password in it are used for basic auth.
	URL            string
	User, Password string
	Token          string
	TLS            *tls.Config
}

// A Client reads from a registry. A nil Client is a registry with no schemas.
type Client struct {
	sr        *sr.Client
	url       string
	transport *http.Transport
}

// NewClient returns a client without connecting, or nil if there is no URL.
func NewClient(config Config) (*Client, error) {
	if config.URL == "" {
		return nil, nil
	}
	var urls []string
	for text := range strings.SplitSeq(config.URL, ",") {
		text = strings.TrimSpace(text)
		if !strings.Contains(text, "://") {
			text = "http://" + text
		}
		u, err := url.Parse(text)
		if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
			return nil, errors.New("the registry's URL must look like http://host:8081") // err may quote a password
		}
		if u.User != nil && config.User == "" {
			config.User = u.User.Username()
			config.Password, _ = u.User.Password()
		}
		u.User = nil
		// An unescaped / ? or # in a password leaves the password where errors would quote it.
		if strings.ContainsAny(u.String(), "@?#") {
			return nil, errors.New("the registry's URL cannot have a query, and a password in it must be percent-encoded")
		}
		urls = append(urls, strings.TrimRight(u.String(), "/"))
	}
	c := &Client{url: strings.Join(urls, ","), transport: http.DefaultTransport.(*http.Transport).Clone()}
	c.transport.TLSClientConfig, c.transport.MaxIdleConnsPerHost = config.TLS, 16
	options := []sr.ClientOpt{
		sr.URLs(urls...), sr.UserAgent("frazil"),
		sr.HTTPClient(&http.Client{Transport: c.transport, Timeout: requestTimeout}),
	}
	if config.Token != "" {
		options = append(options, sr.BearerToken(config.Token))
	} else if config.User != "" {
		options = append(options, sr.BasicAuth(config.User, config.Password))
	}
	var err error
	c.sr, err = sr.NewClient(options...)
	return c, err
}

// Close closes idle connections.
func (c *Client) Close() {
	if c != nil {
		c.transport.CloseIdleConnections()
	}
}

// classifyError converts err to ErrNotFound or an UnavailableError. A bare 404 may come
// from a proxy or a wrong URL, so only the registry's 404xx error codes mean ErrNotFound.
func (c *Client) classifyError(err error) error {
	var response *sr.ResponseError
	switch {
	case err == nil:
		return nil
	case !errors.As(err, &response):
	case response.StatusCode == http.StatusNotFound && response.ErrorCode/100 == 404:
		return ErrNotFound
	default:
		err = statusError(response.StatusCode)
	}
	return &UnavailableError{URL: c.url, Err: err}
}

// Ping checks that the registry responds.
func (c *Client) Ping(ctx context.Context) error {
	if c == nil {
		return nil
	}
	_, err := c.sr.Subjects(sr.WithParams(ctx, sr.Limit(1)))
	return c.classifyError(err)
}

// String returns the registry's URL, without its password.
func (c *Client) String() string { return c.url }

// GetServerTime returns the registry's clock, truncated to the second, from the Date header of a response of any status.
func (c *Client) GetServerTime(ctx context.Context) (time.Time, error) {
	firstURL, _, _ := strings.Cut(c.url, ",")
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, firstURL, nil)
	if err != nil {
		return time.Time{}, err
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return time.Time{}, c.classifyError(err)
	}
	serverTime, err := http.ParseTime(resp.Header.Get("Date"))
	return serverTime, errors.Join(err, resp.Body.Close())
}

// GetSchema returns a schema with its references.
func (c *Client) GetSchema(ctx context.Context, ref Ref) (schema.Source, error) {
	if c == nil || ref.ID > math.MaxInt32 {
		return schema.Source{}, ErrNotFound
	}
	path := fmt.Sprintf("/schemas/ids/%d", ref.ID)
	if ref.GUID != uuid.Nil() {
		path = "/schemas/guids/" + ref.GUID.String()
	}
	response, err := c.fetchSchema(ctx, path)
	switch {
	case ref.GUID != uuid.Nil() && isEndpointMissing(err):
		return schema.Source{}, ErrNotFound
	case err != nil:
		return schema.Source{}, c.classifyError(err)
	}
	return c.resolveReferences(ctx, response)
}

// A schemaResponse has the fields that Frazil reads from a schema in the registry. The library's
// type fails to decode an unknown language or rule, which would be classified as an outage.
type schemaResponse struct {
	ID         uint32               `json:"id"`
	Version    int                  `json:"version"`
	Type       string               `json:"schemaType"`
	Text       string               `json:"schema"`
	References []sr.SchemaReference `json:"references"`
	RuleSet    json.RawMessage      `json:"ruleSet"`
	Metadata   json.RawMessage      `json:"metadata"`
}

func (c *Client) fetchSchema(ctx context.Context, path string) (response schemaResponse, err error) {
	err = c.sr.Do(ctx, http.MethodGet, path, nil, &response)
	return response, err
}

// isEndpointMissing reports whether err is the response of a registry that predates the GUID endpoints.
func isEndpointMissing(err error) bool {
	var response *sr.ResponseError
	return errors.As(err, &response) && response.ErrorCode == http.StatusNotFound
}

// GetIDByGUID returns the id of the schema with a GUID: the one in the default context, if there are several.
func (c *Client) GetIDByGUID(ctx context.Context, guid uuid.UUID) (uint32, error) {
	if c == nil {
		return 0, ErrNotFound
	}
	ids, err := c.sr.SchemaIDsByGUID(ctx, guid.String())
	if isEndpointMissing(err) || (err == nil && len(ids) == 0) {
		return 0, ErrNotFound
	}
	if err != nil {
		return 0, c.classifyError(err)
	}
	i := slices.IndexFunc(ids, func(id sr.ContextID) bool { return id.Context == "." })
	return uint32(ids[max(i, 0)].ID), nil
}

// A Version is one schema of a subject.
type Version struct {
	Number   int
	Ref      Ref
	response schemaResponse
}

// LatestVersion is the version number that selects a subject's newest version.
const LatestVersion = -1

// GetVersion returns one version of a subject.
func (c *Client) GetVersion(ctx context.Context, subject string, number int) (Version, error) {
	if c == nil {
		return Version{}, ErrNotFound
	}
	name := "latest"
	if number != LatestVersion {
		name = strconv.Itoa(number)
	}
	response, err := c.fetchSchema(ctx, "/subjects/"+url.PathEscape(subject)+"/versions/"+name)
	return Version{response.Version, Ref{ID: response.ID}, response}, c.classifyError(err)
}

// ListSubjects returns the sorted names of the subjects that start with prefix.
func (c *Client) ListSubjects(ctx context.Context, prefix string) ([]string, error) {
	if c == nil {
		return nil, nil
	}
	subjects, err := c.sr.Subjects(sr.WithParams(ctx, sr.SubjectPrefix(prefix)))
	// Some registries ignore the parameter subjectPrefix.
	subjects = slices.DeleteFunc(subjects, func(subject string) bool { return !strings.HasPrefix(subject, prefix) })
	slices.Sort(subjects)
	return subjects, c.classifyError(err)
}

// ListVersions lists the numbers of a subject's versions, oldest first.
func (c *Client) ListVersions(ctx context.Context, subject string) ([]int, error) {
	if c == nil {
		return nil, ErrNotFound
	}
	numbers, err := c.sr.SubjectVersions(ctx, subject)
	slices.Sort(numbers)
	return numbers, c.classifyError(err)
}

// GetVersionSchema returns a version's schema with its references.
func (c *Client) GetVersionSchema(ctx context.Context, v Version) (schema.Source, error) {
	return c.resolveReferences(ctx, v.response)
}

var languages = map[string]schema.Language{
	"": schema.Avro, "AVRO": schema.Avro, "PROTOBUF": schema.Protobuf, "JSON": schema.JSONSchema,
}

// resolveReferences fetches a schema's references transitively. A language that is not in languages
// gets the registry's name for it in upper case, so that it equals no supported schema.Language.
func (c *Client) resolveReferences(ctx context.Context, root schemaResponse) (schema.Source, error) {
	typ := strings.ToUpper(root.Type)
	src := schema.Source{Language: cmp.Or(languages[typ], schema.Language(typ)), Text: root.Text, Encryption: root.findEncryption()}
	if root.Text == "" {
		return src, &UnavailableError{URL: c.url, Err: errors.New("its response contains no schema")}
	}
	// A soft-deleted version still serves the schemas that refer to it.
	ctx = sr.WithParams(ctx, sr.ShowDeleted)
	seen := map[string]bool{}
	var fetchReferences func(refs []sr.SchemaReference) error
	fetchReferences = func(refs []sr.SchemaReference) error {
		for _, ref := range refs {
			if seen[ref.Name] || len(seen) == maxReferences {
				continue
			}
			seen[ref.Name] = true
			version, err := c.GetVersion(ctx, ref.Subject, ref.Version)
			if err != nil {
				return err
			}
			if err := fetchReferences(version.response.References); err != nil {
				return err
			}
			src.References = append(src.References, schema.Reference{Name: ref.Name, Text: version.response.Text})
		}
		return nil
	}
	err := fetchReferences(root.References)
	return src, err
}
