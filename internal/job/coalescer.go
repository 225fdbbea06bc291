package job

import (
	"context"
	"sync"
)

// A Coalescer shares the runs of one function among concurrent callers. A caller never joins a
// run that has started, because that run may have read its input before the caller's last
// write. All calls that arrive during one run share the next.
type Coalescer[T any] struct {
	ctx      context.Context
	function func(context.Context) (T, error)

	mutex   sync.Mutex
	next    *sharedRun[T]
	running chan struct{} // closed when the goroutine ends; nil if there is none
}

type sharedRun[T any] struct {
	done  chan struct{}
	value T
	err   error
}

// NewCoalescer returns a coalescer that calls function with ctx, so a run outlives callers that cancel.
func NewCoalescer[T any](ctx context.Context, function func(context.Context) (T, error)) *Coalescer[T] {
	return &Coalescer[T]{ctx: ctx, function: function}
}

// NewActionCoalescer is [NewCoalescer] for a function that returns only an error.
func NewActionCoalescer(ctx context.Context, action func(context.Context) error) *Coalescer[struct{}] {
	return NewCoalescer(ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, action(ctx) })
}

// Do returns the result of a run that starts after the call.
func (c *Coalescer[T]) Do(ctx context.Context) (T, error) {
	joined := c.joinNextRun()
	select {
	case <-joined.done:
		return joined.value, joined.err
	case <-ctx.Done():
		var zero T
		return zero, ctx.Err()
	}
}

// Start is Do without waiting for the result.
func (c *Coalescer[T]) Start() { c.joinNextRun() }

func (c *Coalescer[T]) joinNextRun() *sharedRun[T] {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.next == nil {
		c.next = &sharedRun[T]{done: make(chan struct{})}
	}
	if c.running == nil {
		c.running = make(chan struct{})
		go c.runQueued()
	}
	return c.next
}

func (c *Coalescer[T]) runQueued() {
	for {
		c.mutex.Lock()
		current := c.next
		c.next = nil
		if current == nil {
			close(c.running)
			c.running = nil
			c.mutex.Unlock()
			return
		}
		c.mutex.Unlock()
		current.err = c.ctx.Err()
		if current.err == nil {
			current.value, current.err = c.function(c.ctx)
		}
		close(current.done)
	}
}

// Wait returns when no run is in progress.
func (c *Coalescer[T]) Wait() {
	c.mutex.Lock()
	running := c.running
	c.mutex.Unlock()
	if running != nil {
		<-running
	}
}
