package chaos

import (
	"flag"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

var (
	topology = flag.String("topology", "single,sentinel,cluster", "the deployments to try")
	duration = flag.Duration("duration", 12*time.Second, "how long to break each, at least")
	seed     = flag.Uint64("seed", 1, "of the faults and the load")
	load     = flag.Int("load", 2, "the scale of the load: each step adds up to 480 operations a second")
	soak     = flag.Duration("soak", 0, "how long to soak")
)

func TestMain(m *testing.M) {
	logging.Disable()
	testenv.Main(m)
}

func TestPromisesHoldUnderFaults(t *testing.T) {
	for name := range strings.SplitSeq(*topology, ",") {
		if topologies[name] == nil {
			t.Fatalf("topology %q is not one of %v", name, slices.Sorted(maps.Keys(topologies)))
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			t.Logf("seed %d", *seed)
			tr := startTrial(t, plan{Topology: name, Seed: *seed, Load: *load})
			tr.breakThings(*duration)
			tr.finish()
		})
	}
}

func TestMemoryStaysFlat(t *testing.T) {
	if *soak == 0 {
		t.Skip("`make soak` runs it")
	}
	const readings = 120
	tr := startTrial(t, plan{Topology: "single", Seed: *seed, Load: *load, Sample: *soak / readings})
	server := tr.servers[0].Client(t)
	for range readings {
		time.Sleep(tr.plan.Sample)
		info, err := store.Info(t.Context(), server, "memory")
		testenv.Check(t, err)
		for _, gauge := range []string{"used_memory", "used_memory_vm_total"} { // the second is Lua's, from Redis 7 on
			if bytes, err := strconv.ParseInt(info[gauge], 10, 64); err == nil {
				tr.history.add(event{Kind: sampled, Name: "Redis " + gauge, Value: bytes})
			}
		}
	}
	tr.finish()
	levels := tr.history.levels()
	for _, name := range slices.Sorted(maps.Keys(levels)) {
		t.Logf("%s: %d, then %d", name, levels[name][0], levels[name][1])
	}
}
