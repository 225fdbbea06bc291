package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/server/admin"
)

const (
	pollInterval = 250 * time.Millisecond
	// lineInterval is the time between progress lines when stderr is not a terminal.
	lineInterval = 10 * time.Second
	// rateWindow is the length of the sliding window of an etaEstimator.
	rateWindow = 30 * time.Second
)

// stallTimeout is how long a table may be failing, or its server unreachable, without progress.
var stallTimeout = 30 * time.Second

// withTimeout returns a copy of s whose context ends after timeout. A timeout of 0 means none.
func (s *session) withTimeout(timeout time.Duration) (*session, context.CancelFunc) {
	derived, cancel := *s, func() {}
	if timeout > 0 {
		derived.ctx, cancel = context.WithTimeout(s.ctx, timeout)
	}
	return &derived, cancel
}

// waitFlags has the flags of the commands that may start a backfill.
type waitFlags struct {
	Wait    *bool      `negatable:"" help:"Wait until the table is indexed, and show the progress. On a terminal that is the default."`
	Timeout table.Span `placeholder:"SPAN" help:"Stop waiting after this long."`
}

var noWait = waitFlags{Wait: new(false)}

// waitIfRequested waits until the table is live if --wait or --timeout is set, or if the command
// is interactive and the table is indexing, unless --no-wait is set. It updates status.
func (w waitFlags) waitIfRequested(s *session, r *remoteFlags, status *admin.Status) error {
	isInteractive := getTerminalWidth(s.stdout) > 0 && getTerminalWidth(s.stderr) > 0 && !r.JSON && isIndexing(status)
	if w.Wait == nil && !isInteractive && w.Timeout == 0 || w.Wait != nil && !*w.Wait {
		return nil
	}
	return waitUntilLive(s, r, status)
}

func isIndexing(t *admin.Status) bool {
	return t.State == admin.Backfilling || t.State == admin.Reindexing || t.State == admin.Converting
}

type tableWait struct {
	tableArgument
	Timeout table.Span `placeholder:"SPAN" help:"Stop waiting after this long."`
}

func (c *tableWait) Run(s *session, parent *tableCommand) error {
	return parent.callAndPrintStatus(s, http.MethodGet, admin.BuildTablePath(c.Name), nil, waitFlags{new(true), c.Timeout})
}

// waitUntilLive polls until the table is live. The server continues indexing if the wait ends early.
func waitUntilLive(s *session, r *remoteFlags, status *admin.Status) error {
	line := statusLine{session: s}
	defer line.clear()
	var estimator etaEstimator
	for lastProgressTime := time.Now(); status.State != admin.Live; {
		estimator.addSample(time.Now(), status.Lag)
		line.draw(func(width int) string { return describeProgress(status, &estimator, width) })
		select {
		case <-time.After(pollInterval):
		case <-s.ctx.Done():
		}
		var next admin.Status
		poll, cancel := s.withTimeout(stallTimeout)
		err := r.callAPI(poll, http.MethodGet, admin.BuildTablePath(status.Name), nil, &next)
		cancel()
		const progressHint = "The server goes on indexing %s; `frazil table wait %[1]s` shows the progress."
		switch isStalled := time.Since(lastProgressTime) > stallTimeout; {
		case errors.Is(s.ctx.Err(), context.Canceled):
			return newExitError(exitInterrupted, "stopped waiting. "+progressHint, status.Name)
		case s.ctx.Err() != nil:
			return newExitError(exitUnavailable, "timed out. "+progressHint, status.Name)
		case err != nil && (isStalled || getExitCode(err) != exitUnavailable):
			return err
		case err != nil:
			continue
		case next.State == admin.Blocked:
			return newExitError(exitFailed, "%s: %s", next.Name, strings.Join(next.Problems, "; "))
		case next.State != admin.Failing || next.Lag > 0 && next.Lag < status.Lag:
			lastProgressTime = time.Now()
		case isStalled || next.Lag == 0 && next.Partitions > 0: // indexing is complete, so waiting cannot resolve the problem
			return newExitError(exitFailed, "%s is failing: %s", next.Name, strings.Join(next.Problems, "; "))
		}
		*status = next
	}
	return nil
}

// An etaEstimator estimates when a decreasing count will reach zero, from its samples within rateWindow.
type etaEstimator struct {
	times     []time.Time
	remaining []int64
}

func (m *etaEstimator) addSample(now time.Time, remaining int64) {
	m.times, m.remaining = append(m.times, now), append(m.remaining, remaining)
	for now.Sub(m.times[0]) > rateWindow {
		m.times, m.remaining = m.times[1:], m.remaining[1:]
	}
}

// String returns the estimate, or "" until the count has decreased and the samples span a second.
func (m *etaEstimator) String() string {
	last := len(m.times) - 1
	if last < 0 || m.remaining[last] >= m.remaining[0] || m.times[last].Sub(m.times[0]) < time.Second {
		return ""
	}
	rate := float64(m.remaining[0]-m.remaining[last]) / m.times[last].Sub(m.times[0]).Seconds()
	const maxETA = 1000 * time.Hour
	eta := time.Duration(min(float64(m.remaining[last])/rate, maxETA.Seconds()) * float64(time.Second))
	return fmt.Sprintf("about %s left at %s/s", max(eta.Round(time.Second), time.Second), humanize.Comma(int64(rate)))
}

func computePercent(done, total int64) int64 { return max(0, min(100, 100*done/max(total, 1))) }

func describeProgress(t *admin.Status, estimator *etaEstimator, width int) string {
	if len(t.Problems) > 0 {
		return t.Name + " is failing: " + t.Problems[0]
	}
	if t.State == admin.Converting {
		return describeState(t) + " of " + t.Name
	}
	return formatProgress(t.State+" "+t.Name, t.Offsets-t.Lag, t.Offsets, estimator, width)
}

// formatProgress returns a progress line. It includes a bar if width is sufficient.
func formatProgress(label string, done, total int64, estimator *etaEstimator, width int) string {
	summary := fmt.Sprintf("%d%% of %s", computePercent(done, total), formatCount(total, "offset"))
	if estimate := estimator.String(); estimate != "" {
		summary += ", " + estimate
	}
	const summaryWidth = 56 // constant, so that the bar's width does not change between updates
	barWidth := min(30, width-len(label)-summaryWidth)
	if barWidth < 5 {
		return label + ": " + summary
	}
	filled := barWidth * int(computePercent(done, total)) / 100
	return label + " " + strings.Repeat("█", filled) + strings.Repeat("░", barWidth-filled) + " " + summary
}

// A statusLine is redrawn in place on a terminal. Otherwise it prints a plain line every lineInterval.
type statusLine struct {
	*session
	lastDrawTime time.Time
}

const eraseLine = "\r\x1b[K"

func (l *statusLine) draw(formatText func(width int) string) {
	switch width := getTerminalWidth(l.stderr); {
	case width > 0 && time.Since(l.lastDrawTime) >= pollInterval/2:
		_, _ = fmt.Fprint(l.stderr, eraseLine+truncateText(sanitizeText(formatText(width)), width-1)) // a failed write must not end the command
	case width == 0 && time.Since(l.lastDrawTime) >= lineInterval:
		l.printMessage("%s", formatText(0))
	default:
		return
	}
	l.lastDrawTime = time.Now()
}

func (l *statusLine) clear() {
	if getTerminalWidth(l.stderr) > 0 && !l.lastDrawTime.IsZero() {
		_, _ = fmt.Fprint(l.stderr, eraseLine)
	}
}
