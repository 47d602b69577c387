package chaos

import (
	"crypto/sha256"
	"encoding/hex"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

// A fault strikes, heals, and reports whether it had found anything to strike.
type fault struct {
	name   string
	strike func(*rand.Rand) bool
}

const longestOutage = 3 * lease / 2

// outage returns how long a fault lasts: less than a lease or more.
func outage(random *rand.Rand) time.Duration { return between(random, lease/10, longestOutage) }

// breakThings deals faults to the workers and to the servers side by side, for
// some time and until each kind has had its turn.
func (tr *trial) breakThings(d time.Duration) {
	end := time.Now().Add(d)
	var dealers sync.WaitGroup
	dealers.Go(func() { tr.deal(tr.workerFaults(), 1, end, min(d/50, 2*time.Second)) })
	dealers.Go(func() { tr.deal(tr.serverFaults, 2, end, min(d/10, 12*time.Second)) })
	dealers.Wait()
	if tr.Failed() {
		tr.FailNow()
	}
}

func (tr *trial) deal(deck []fault, stream uint64, end time.Time, longestGap time.Duration) {
	random := rand.New(rand.NewPCG(tr.plan.Seed, stream))
	for round := 0; ; round++ {
		for _, i := range random.Perm(len(deck)) {
			if tr.Failed() || round > 0 && time.Now().After(end) {
				return
			}
			time.Sleep(between(random, longestGap/4, longestGap))
			if deck[i].strike(rand.New(rand.NewPCG(random.Uint64(), 0))) {
				tr.mu.Lock()
				tr.faults[deck[i].name]++
				tr.mu.Unlock()
			}
		}
	}
}

func (tr *trial) workerFaults() []fault {
	onWorker := func(name string, strike func(*worker, *rand.Rand) bool) fault {
		return fault{name, func(random *rand.Rand) bool {
			w := tr.workers[random.IntN(len(tr.workers))]
			tr.checkAlive(w)
			return strike(w, random)
		}}
	}
	// A trap that is not sprung at once may strike later, uncounted.
	onRequest := func(name string, set func(*testenv.Proxy, *rand.Rand) <-chan struct{}) fault {
		return onWorker(name, func(w *worker, random *rand.Rand) bool {
			var traps []<-chan struct{}
			for _, server := range tr.servers {
				traps = append(traps, set(w.proxies[server.Addr], random))
			}
			return sprung(traps...)
		})
	}
	operation := func(random *rand.Rand) string {
		return []string{"holds.acquire", "holds.release", "holds.renew", "intake.", "attempts.finish", "claims.", "agenda.due"}[random.IntN(7)]
	}
	return []fault{
		onWorker("worker killed", func(w *worker, _ *rand.Rand) bool {
			time.Sleep(beat - now()%beat + 5*time.Millisecond) // in the thick of a beat
			w.Kill()
			tr.start(w)
			return true
		}),
		onWorker("worker shut down", func(w *worker, _ *rand.Rand) bool {
			w.Signal(syscall.SIGTERM)
			testenv.Receive(tr, w.Done())
			testenv.Check(tr, w.Wait())
			tr.start(w)
			return true
		}),
		onWorker("worker paused", func(w *worker, random *rand.Rand) bool {
			time.Sleep(beat - now()%beat + 5*time.Millisecond)
			w.Pause()
			time.Sleep(outage(random))
			w.Resume()
			return true
		}),
		onWorker("worker cut off", func(w *worker, random *rand.Rand) bool {
			w.eachProxy((*testenv.Proxy).BlackHole)
			time.Sleep(outage(random))
			w.eachProxy((*testenv.Proxy).Heal)
			return true
		}),
		onWorker("connections cut", func(w *worker, _ *rand.Rand) bool {
			w.eachProxy((*testenv.Proxy).Cut)
			return true
		}),
		onWorker("subscriptions cut", func(w *worker, _ *rand.Rand) bool {
			cut := 0
			w.eachProxy(func(p *testenv.Proxy) { cut += p.CutSubscribers() })
			return cut > 0
		}),
		onWorker("reply to COMMIT dropped", func(w *worker, _ *rand.Rand) bool {
			digest := sha256.Sum256([]byte("COMMIT")) // by which pgx names a prepared statement
			return sprung(w.sql.DropReply(hex.EncodeToString(digest[:8])))
		}),
		onRequest("request dropped", func(p *testenv.Proxy, random *rand.Rand) <-chan struct{} {
			return p.DropRequest(operation(random))
		}),
		onRequest("reply dropped", func(p *testenv.Proxy, random *rand.Rand) <-chan struct{} {
			return p.DropReply(operation(random))
		}),
		onRequest("reply delayed", func(p *testenv.Proxy, random *rand.Rand) <-chan struct{} {
			return p.DelayReply(operation(random), outage(random))
		}),
	}
}

func (w *worker) eachProxy(do func(*testenv.Proxy)) {
	for _, proxy := range w.proxies {
		do(proxy)
	}
}

// sprung reports whether any of some traps strikes within a second.
func sprung(traps ...<-chan struct{}) bool {
	for range 20 {
		time.Sleep(50 * time.Millisecond)
		for _, trap := range traps {
			select {
			case <-trap:
				return true
			default:
			}
		}
	}
	return false
}
