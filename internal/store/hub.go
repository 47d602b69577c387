package store

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// silence is how long a subscription may say nothing before it is pinged, and
// then again before it is replaced.
const silence = 2 * time.Second

// refusalPause is the time between tries of a user who may not subscribe.
const refusalPause = 30 * time.Second

// A hub passes the node's wake-ups on to its goroutines, over one connection.
type hub struct {
	store *Store
	once  sync.Once

	mu        sync.Mutex
	listeners map[string][]*Listener
	pubsub    *redis.PubSub
	working   bool // whether to hear of new work too
	// Messages that came before their listener, from this period and the last.
	early, earlier map[string]string
	rotated        time.Time
}

// A Listener hears the messages about one subject.
type Listener struct {
	hub     *hub
	subject string
	hear    func(text string)
}

// Listen has hear called with each message about subject: a hold's or a job's
// ID. It is called with "" when messages may have been missed. It must not block.
func (s *Store) Listen(subject string, hear func(text string)) *Listener {
	h := &s.hub
	h.once.Do(func() {
		h.listeners, h.early = map[string][]*Listener{}, map[string]string{}
		s.Go(h.run)
	})
	l := &Listener{h, subject, hear}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.listeners[subject] = append(h.listeners[subject], l)
	for _, messages := range []map[string]string{h.earlier, h.early} {
		if text, ok := messages[subject]; ok {
			delete(messages, subject)
			hear(text)
		}
	}
	return l
}

// ListenForWork has hear called with a queue that has new jobs in the
// partition, or with "" when the partition should be tended and asked anew.
func (p *Partition) ListenForWork(hear func(queue string)) *Listener {
	l := p.Store.Listen(p.keys[0], hear)
	h := l.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.working && h.pubsub != nil {
		go h.pubsub.Close() // the next subscription has both channels
	}
	h.working = true
	return l
}

// Stop ends the calls of the listener's function.
func (l *Listener) Stop() {
	h := l.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	if rest := slices.DeleteFunc(h.listeners[l.subject], func(other *Listener) bool { return other == l }); len(rest) > 0 {
		h.listeners[l.subject] = rest
	} else {
		delete(h.listeners, l.subject)
	}
}

func (h *hub) run(ctx context.Context) {
	warn := sync.OnceFunc(func() {
		h.store.Log.Warn("The Redis user may not subscribe, so waiters and workers poll: grant it &" + h.store.channels + "*")
	})
	for {
		pause := 100 * time.Millisecond
		if err := h.subscribe(ctx); refused(err, "NOPERM") {
			pause = refusalPause
			warn()
		}
		if !Sleep(ctx, pause) {
			return
		}
	}
}

// subscribe passes messages on until the connection fails or goes silent.
func (h *hub) subscribe(ctx context.Context) error {
	pubsub := h.store.Redis.Subscribe(ctx)
	defer pubsub.Close()
	defer context.AfterFunc(ctx, func() { pubsub.Close() })()
	channels := []string{h.store.channels + h.store.Node}
	h.mu.Lock()
	if h.pubsub = pubsub; h.working {
		channels = append(channels, h.store.channels+"work")
	}
	h.mu.Unlock()
	if err := pubsub.Subscribe(ctx, channels...); err != nil {
		return err
	}
	for pinged := false; ; {
		received, err := pubsub.ReceiveTimeout(ctx, silence)
		if err != nil {
			var failure net.Error
			if pinged || !errors.As(err, &failure) || !failure.Timeout() || pubsub.Ping(ctx) != nil {
				return err
			}
		}
		pinged = err != nil
		switch received := received.(type) {
		case *redis.Message:
			h.pass(received.Payload)
		case *redis.Subscription:
			h.rouse()
		}
	}
}

func (h *hub) pass(payload string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for message := range strings.SplitSeq(payload, "\n") {
		subject, text, _ := strings.Cut(message, " ")
		listeners := h.listeners[subject]
		for _, l := range listeners {
			l.hear(text)
		}
		if len(listeners) > 0 {
			continue
		}
		if now := time.Now(); now.Sub(h.rotated) > time.Second {
			h.earlier, h.early, h.rotated = h.early, map[string]string{}, now
		}
		h.early[subject] = text
	}
}

func (h *hub) rouse() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, listeners := range h.listeners {
		for _, l := range listeners {
			l.hear("")
		}
	}
}
