package servertest

import (
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A PausedFetch is a fetch request to which the broker does not respond until Resume is called or the test ends.
type PausedFetch struct {
	Resume func()

	t        testing.TB
	received chan struct{}
}

// PauseFetch pauses the next fetch from offset of partition.
func (env *Environment) PauseFetch(partition int32, offset int64) *PausedFetch {
	resumed := make(chan struct{})
	p := &PausedFetch{Resume: sync.OnceFunc(func() { close(resumed) }), t: env.t, received: make(chan struct{})}
	env.t.Cleanup(p.Resume)
	env.Kafka.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		for _, topic := range request.(*kmsg.FetchRequest).Topics {
			if first := topic.Partitions[0]; first.Partition == partition && first.FetchOffset == offset && !p.isReceived() {
				env.Kafka.DropControl()
				close(p.received)
				env.Kafka.SleepControl(func() { <-resumed })
			}
		}
		return nil, nil, false
	})
	return p
}

func (p *PausedFetch) isReceived() bool {
	select {
	case <-p.received:
		return true
	default:
		return false
	}
}

// WaitUntilReceived returns when the broker has the request.
func (p *PausedFetch) WaitUntilReceived() {
	p.t.Helper()
	select {
	case <-p.received:
	case <-time.After(DefaultTimeout):
		p.t.Fatalf("the broker received no matching fetch within %s", DefaultTimeout)
	}
}
