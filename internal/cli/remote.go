package cli

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/server"
	"github.com/frazil-io/frazil/server/admin"
)

// requestTimeout limits one request, including reading the response body.
var requestTimeout = time.Minute

// remoteFlags has the flags of the commands that call a running server.
type remoteFlags struct {
	Server       string `env:"FRAZIL_SERVER" default:"http://127.0.0.1:8181" placeholder:"URL" help:"URL of the running server."`
	ClientID     string `env:"FRAZIL_CLIENT_ID" placeholder:"NAME" help:"Client id, if the server has --auth."`
	ClientSecret string `env:"FRAZIL_CLIENT_SECRET" placeholder:"SECRET" help:"Client secret."`
	ServerCA     string `env:"FRAZIL_SERVER_CA" name:"server-ca" placeholder:"FILE" predictor:"file" help:"CA certificates for verifying the server."`
	outputFlags

	// isTimeoutDisabled disables requestTimeout, for a request that returns only when a long operation has finished.
	isTimeoutDisabled bool
}

func (r *remoteFlags) newClient() (*admin.Client, error) {
	tlsConfig, err := server.TLSFiles{CA: r.ServerCA}.Load()
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = tlsConfig
	httpClient := &http.Client{Transport: transport}
	if !r.isTimeoutDisabled {
		httpClient.Timeout = requestTimeout
	}
	return &admin.Client{URL: r.Server, ID: r.ClientID, Secret: r.ClientSecret, HTTP: httpClient}, nil
}

func (r *remoteFlags) callAPI(s *session, method, path string, request, response any) error {
	client, err := r.newClient()
	if err != nil {
		return err
	}
	defer client.HTTP.CloseIdleConnections()
	return client.Call(s.ctx, method, path, request, response)
}

func (r *remoteFlags) listTables(s *session) (tables []admin.Status, err error) {
	err = r.callAPI(s, http.MethodGet, admin.BuildTablePath(), nil, &tables)
	return tables, err
}

// liveNamespace is the namespace that has every record.
var liveNamespace = table.Namespaces[table.Live]

// findTable resolves a path such as kafka.orders as namespace.table, as engines do. If there is
// no such table, it resolves the whole path as a topic name.
func (r *remoteFlags) findTable(s *session, path string) (namespace string, status admin.Status, err error) {
	namespace, name, _ := strings.Cut(path, ".")
	if name == "" || !slices.Contains(table.Namespaces, namespace) {
		namespace, name = liveNamespace, path
	}
	err = r.callAPI(s, http.MethodGet, admin.BuildTablePath(name), nil, &status)
	if err != nil && name != path && getExitCode(err) == exitNotFound && r.callAPI(s, http.MethodGet, admin.BuildTablePath(path), nil, &status) == nil {
		return liveNamespace, status, nil
	}
	return namespace, status, err
}

// findCurrentTable returns a table's name, and whether path is in the namespace latest, for the commands that do not read committed.
func (r *remoteFlags) findCurrentTable(s *session, path string) (name string, isLatest bool, err error) {
	namespace, status, err := r.findTable(s, path)
	isLatest = namespace == table.Namespaces[table.Latest]
	if err == nil && namespace != liveNamespace && !isLatest {
		err = newExitError(exitUsage, "this command reads only %s.%s and latest.%[2]s; to query %s, see `frazil connect --help`", liveNamespace, status.Name, path)
	}
	return status.Name, isLatest, err
}

type tableArgument struct {
	Name string `arg:"" name:"table" predictor:"table" help:"The table's name, or its topic's."`
}
