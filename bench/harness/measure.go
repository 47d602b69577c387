package harness

import (
	"context"
	"errors"
	"maps"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// Usage is what a stretch of work took.
type Usage struct {
	Wall     time.Duration
	RedisCPU time.Duration
	OwnCPU   time.Duration // of the cell's process
}

// Measure runs the part of a cell that counts. Profiles and statistics cover
// only that part, and profiles only the last such part.
func (c *Cell) Measure(ctx context.Context, work func() error) (_ Usage, err error) {
	if err := c.Admin.ConfigResetStat(ctx).Err(); err != nil {
		return Usage{}, err
	}
	runtime.GC() // the set-up's garbage is not the work's
	stop, err := c.order.Options.startProfiles()
	if err != nil {
		return Usage{}, err
	}
	defer func() { err = errors.Join(err, stop()) }()

	var heapBefore, heapAfter runtime.MemStats
	runtime.ReadMemStats(&heapBefore)
	before, err := c.cpuSoFar(ctx)
	if err != nil {
		return Usage{}, err
	}
	start := time.Now()
	if err := work(); err != nil {
		return Usage{}, err
	}
	wall := time.Since(start)
	after, err := c.cpuSoFar(ctx)
	if err != nil {
		return Usage{}, err
	}
	runtime.ReadMemStats(&heapAfter)

	used := Usage{wall, after.RedisCPU - before.RedisCPU, after.OwnCPU - before.OwnCPU}
	c.Logf("%.2f s: Redis used %.0f%% of a core; Go used %.0f%% and made %d allocations, %d MB",
		wall.Seconds(), 100*used.RedisCPU.Seconds()/wall.Seconds(), 100*used.OwnCPU.Seconds()/wall.Seconds(),
		heapAfter.Mallocs-heapBefore.Mallocs, (heapAfter.TotalAlloc-heapBefore.TotalAlloc)/1e6)
	commands := c.Admin.InfoMap(ctx, "commandstats")
	for _, name := range slices.Sorted(maps.Keys(commands.Val()["Commandstats"])) {
		c.Logf("  %-28s %s", name, commands.Item("Commandstats", name))
	}
	return used, commands.Err()
}

func (c *Cell) cpuSoFar(ctx context.Context) (Usage, error) {
	var own syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &own); err != nil {
		return Usage{}, err
	}
	seconds, err := c.info(ctx, "CPU", "used_cpu_user", "used_cpu_sys")
	if err != nil {
		return Usage{}, err
	}
	return Usage{
		RedisCPU: time.Duration((seconds[0] + seconds[1]) * float64(time.Second)),
		OwnCPU:   time.Duration(own.Utime.Nano() + own.Stime.Nano()),
	}, nil
}

// RedisBytes returns the memory that Redis uses.
func (c *Cell) RedisBytes(ctx context.Context) (float64, error) {
	bytes, err := c.info(ctx, "Memory", "used_memory")
	if err != nil {
		return 0, err
	}
	return bytes[0], nil
}

func (c *Cell) info(ctx context.Context, section string, fields ...string) (values []float64, err error) {
	info := c.Admin.InfoMap(ctx, section)
	if info.Err() != nil {
		return nil, info.Err()
	}
	for _, field := range fields {
		value, err := strconv.ParseFloat(info.Item(section, field), 64)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

func (o Options) startProfiles() (stop func() error, err error) {
	var cpu *os.File
	if o.CPUProfile != "" {
		if cpu, err = os.Create(o.CPUProfile); err != nil {
			return nil, err
		}
		if err := pprof.StartCPUProfile(cpu); err != nil {
			return nil, errors.Join(err, cpu.Close())
		}
	}
	if o.MemProfile != "" {
		runtime.MemProfileRate = 64 << 10
	}
	return func() (err error) {
		if cpu != nil {
			pprof.StopCPUProfile()
			err = cpu.Close()
		}
		if o.MemProfile != "" {
			err = errors.Join(err, writeAllocations(o.MemProfile))
		}
		return err
	}, nil
}

func writeAllocations(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	runtime.GC() // the profile is as of the last collection
	return errors.Join(pprof.Lookup("allocs").WriteTo(file, 0), file.Close())
}
