// Package admin is the HTTP API that manages tables, and a client for it.
package admin

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"time"

	"github.com/gorilla/mux"

	"github.com/frazil-io/frazil/internal/apierror"
	"github.com/frazil-io/frazil/internal/auth"
	"github.com/frazil-io/frazil/internal/storage/store"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/manager"
	"github.com/frazil-io/frazil/registry"
	"github.com/frazil-io/frazil/server/activity"
)

// maxBodyBytes limits a request body. It is large enough for a large pinned schema.
const maxBodyBytes = 8 << 20

// An API serves the routes under /api.
type API struct {
	Manager     *manager.Manager
	Store       *store.Store
	Registry    *registry.Client // nil if none is configured
	LoadTimeout time.Duration
	Now         func() time.Time
	Auth        *auth.Authenticator
	Activity    *activity.Recorder
	// PublicURL returns this server's URL as the request's client sees it.
	PublicURL func(*http.Request) *url.URL
}

// A level is the permission that a route requires. At every level, the client needs read access to the table in the path.
type accessLevel int

const (
	readAccess accessLevel = iota
	// pollAccess is readAccess without [manager.Manager.SyncTables], which reads every table's row.
	// The response may omit recent changes made on other nodes.
	pollAccess
	adminAccess
)

type request struct {
	*http.Request
	principal *auth.Principal
	// managedTable is the table in the path, or nil.
	managedTable *manager.ManagedTable
}

// RegisterRoutes adds the API's routes to r.
func (a *API) RegisterRoutes(r *mux.Router) {
	const tables, oneTable = "/api/tables", "/api/tables/{table}"
	for _, route := range []struct {
		method, path string
		access       accessLevel
		serve        func(request) (any, error)
	}{
		{http.MethodGet, "/api/me", readAccess, a.getSession},
		{http.MethodGet, "/api/overview", pollAccess, a.getOverview},
		{http.MethodGet, tables, readAccess, a.listTables},
		{http.MethodPost, tables, adminAccess, a.addTable},
		{http.MethodGet, oneTable, readAccess, a.getTable},
		{http.MethodPatch, oneTable, adminAccess, a.updateTable},
		{http.MethodDelete, oneTable, adminAccess, a.removeTable},
		{http.MethodGet, oneTable + "/rows", readAccess, a.listRows},
		{http.MethodGet, oneTable + "/schemas", readAccess, a.listSchemaVersions},
		{http.MethodGet, oneTable + "/snippets", readAccess, a.listSnippets},
		{http.MethodGet, oneTable + "/timeline", pollAccess, a.getTimeline},
		{http.MethodGet, oneTable + "/activity", pollAccess, a.getActivity},
		{http.MethodPost, oneTable + "/flush", adminAccess, a.flushTable},
		{http.MethodPost, oneTable + "/rebind", adminAccess, a.rebindTable},
		{http.MethodPut, oneTable + "/tags/{tag}", adminAccess, a.createTag},
		{http.MethodDelete, oneTable + "/tags/{tag}", adminAccess, a.deleteTag},
		{http.MethodPost, "/api/attach", adminAccess, a.attachTable},
		{http.MethodGet, "/api/topics", adminAccess, a.listTopics},
		{http.MethodPost, "/api/preview", adminAccess, a.previewTable},
		{http.MethodGet, "/api/nodes", adminAccess, a.listNodes},
	} {
		r.HandleFunc(route.path, func(w http.ResponseWriter, r *http.Request) {
			r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
			req, err := a.authorizeRequest(r, route.access)
			var response any
			if err == nil {
				response, err = route.serve(req)
			}
			if err != nil {
				apierror.WriteError(w, classifyConflict(err))
				return
			}
			apierror.WriteJSON(w, http.StatusOK, response)
		}).Methods(route.method)
	}
}

// authorizeRequest authenticates r, checks the access level, and resolves the table in the path.
func (a *API) authorizeRequest(r *http.Request, level accessLevel) (req request, err error) {
	req.Request = r
	req.principal, err = a.Auth.AuthenticateRequest(r)
	if err != nil {
		return req, err
	}
	if level == adminAccess && !req.principal.Admin {
		return req, auth.ErrForbidden
	}
	if escaped, ok := mux.Vars(r)["table"]; ok {
		name, err := url.PathUnescape(escaped)
		if err != nil {
			return req, apierror.NewBadRequest(err.Error())
		}
		if level != pollAccess {
			if err := a.Manager.SyncTables(r.Context()); err != nil {
				return req, err
			}
		}
		req.managedTable, err = a.Manager.FindTable(r.Context(), name, req.principal.CanRead)
		// Topic names may differ only in case, so admin routes require an exact match.
		if err == nil && level == adminAccess && !req.managedTable.HasName(name) {
			err = &manager.NotFoundError{Name: name, Reason: "the nearest is " + req.managedTable.Name}
		}
		// Other CheckGuard errors are left to the handler, because removing a table does not need the warehouse.
		if err == nil && level == adminAccess && table.MustReopen(req.managedTable.Table.States.CheckGuard(r.Context())) {
			req.managedTable, err = a.Manager.RecoverTable(r.Context(), req.managedTable.ID)
		}
		return req, err
	}
	return req, nil
}

func (a *API) listTables(r request) (any, error) {
	// If Kafka is unavailable, each table's status still reports its cached state and its problems.
	if err := a.Manager.DiscoverTables(r.Context()); err != nil && len(a.Manager.ListTables()) == 0 {
		return nil, err
	}
	tables, building := a.listReadableTables(r)
	return a.listStatuses(r.Context(), tables, building, 4*a.LoadTimeout), nil
}

// listReadableTables returns the serving tables that the client may read, and the tables that are being reindexed, by name.
func (a *API) listReadableTables(r request) (serving []*manager.ManagedTable, building map[string]*manager.ManagedTable) {
	building = map[string]*manager.ManagedTable{}
	for _, m := range a.Manager.ListTables() {
		switch state := m.GetRow().State; {
		case state == store.Building:
			building[m.Name] = m
		case state == store.Serving && r.principal.CanRead(m.Name, m.Table.Topic.Name):
			serving = append(serving, m)
		}
	}
	return serving, building
}

func (a *API) getTable(r request) (any, error) {
	_, building := a.listReadableTables(r)
	s := a.getStatus(r.Context(), r.managedTable, building[r.managedTable.Name])
	m, err := a.Manager.GetTable(r.Context(), s.UUID) // getStatus may have switched to the table's replacement
	if err != nil {
		return nil, err
	}
	s.Columns = describeColumns(m.Table.Mappings.GetLatestMapping().Columns.ListColumns())
	return s, nil
}

func (r request) decodeBody(body any) error {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(body)
	if err == nil && decoder.More() {
		err = errors.New("there is trailing data after the JSON object")
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge || err == nil {
		return err
	}
	return apierror.NewBadRequest("the body is not valid: " + err.Error())
}

func (a *API) readPatch(r request) (*Patch, func(*table.Settings), error) {
	var body struct {
		Patch
		History *table.HistorySpan `json:"history"` // shadows Patch.History, to apply HistorySpan's stricter syntax
	}
	if err := r.decodeBody(&body); err != nil {
		return nil, nil, err
	}
	p := &body.Patch
	p.History = (*table.Span)(body.History)
	change, err := p.resolveChange(r.Context(), a.Registry, a.Now())
	return p, change, err
}

// readAddRequest reads a patch in which Topic is required.
func (a *API) readAddRequest(r request) (topic string, change func(*table.Settings), err error) {
	p, change, err := a.readPatch(r)
	if err != nil {
		return "", nil, err
	}
	if p.Topic == "" {
		return "", nil, apierror.NewBadRequest("the body names no topic")
	}
	return p.Topic, change, nil
}

func (a *API) addTable(r request) (any, error) {
	topic, change, err := a.readAddRequest(r)
	if err != nil {
		return nil, err
	}
	r.managedTable, err = a.Manager.AddTable(r.Context(), topic, change)
	if err != nil {
		return nil, err
	}
	return a.getTable(r)
}

func (a *API) updateTable(r request) (any, error) {
	p, change, err := a.readPatch(r)
	if err != nil {
		return nil, err
	}
	if p.Topic != "" {
		return nil, apierror.NewBadRequest("a table's topic cannot be changed")
	}
	r.managedTable, err = a.Manager.ChangeSettings(r.Context(), r.managedTable, change, r.isConfirmed())
	if err != nil {
		return nil, err
	}
	return a.getTable(r)
}

// A RemoveResponse is the response to DELETE /api/tables/{table}.
type RemoveResponse struct {
	Name string `json:"name"`
	// History is the warehouse location of the table's retained history, if it has any.
	History string `json:"history,omitempty"`
}

func (a *API) removeTable(r request) (any, error) {
	removed, purge := RemoveResponse{Name: r.managedTable.Name}, r.URL.Query().Get("delete_history") == "true"
	if r.managedTable.Table.GetSettings().History > 0 && !purge {
		removed.History = r.managedTable.Table.Directory.Location
	}
	return removed, a.Manager.RemoveTable(r.Context(), r.managedTable, purge, r.isConfirmed())
}

func (a *API) flushTable(r request) (any, error) {
	if err := r.managedTable.FlushRows(r.Context()); err != nil {
		return nil, err
	}
	return a.getTable(r)
}

func (a *API) rebindTable(r request) (_ any, err error) {
	r.managedTable, err = a.Manager.RebindTable(r.Context(), r.managedTable, r.URL.Query().Get("from_start") == "true")
	if err != nil {
		return nil, err
	}
	return a.getTable(r)
}

// An AttachRequest is the body of POST /api/attach.
type AttachRequest struct {
	// Location is the URL, absolute path or name of a table's directory in the warehouse.
	Location string `json:"location"`
}

func (a *API) attachTable(r request) (_ any, err error) {
	var body AttachRequest
	if err := r.decodeBody(&body); err != nil {
		return nil, err
	}
	r.managedTable, err = a.Manager.AttachTable(r.Context(), body.Location, r.isConfirmed())
	if err != nil {
		return nil, err
	}
	return a.getTable(r)
}

var tagPattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.-]{0,99}$`)

// createTag tags the table's current contents. A table with history is flushed first,
// so that the tagged snapshot does not depend on Kafka.
func (a *API) createTag(r request) (any, error) {
	m, name := r.managedTable, mux.Vars(r.Request)["tag"]
	if !tagPattern.MatchString(name) || name == "main" {
		return nil, apierror.NewBadRequest("a tag starts with a letter, has only letters, digits, dots, dashes and underscores, and is not main")
	}
	if err := m.SaveLatestRows(r.Context()); err != nil {
		return nil, err
	}
	sequence, err := m.Assembly.CreateCheckpoint(r.Context())
	if err == nil {
		err = a.Store.CreateTag(r.Context(), m.ID, name, sequence)
	}
	if errors.Is(err, store.ErrConflict) {
		return nil, &apierror.Error{Status: http.StatusConflict, Type: AlreadyExists, Message: m.Name + " has a tag " + name + " already"}
	}
	if err != nil {
		return nil, err
	}
	return a.getTable(r)
}

func (a *API) deleteTag(r request) (any, error) {
	name := mux.Vars(r.Request)["tag"]
	err := a.Store.DeleteTag(r.Context(), r.managedTable.ID, name)
	if errors.Is(err, store.ErrNotFound) {
		return nil, apierror.NewNotFound(r.managedTable.Name + " has no tag " + strconv.Quote(name))
	}
	if err != nil {
		return nil, err
	}
	return a.getTable(r)
}
