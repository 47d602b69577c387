package harness

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

// Machine describes the hardware, the servers, and the versions of the given modules.
func Machine(modules ...string) string {
	parts := []string{fmt.Sprintf("%d cores", runtime.NumCPU())}
	cpus, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if model := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(cpus); model != nil {
		parts[0] += " of " + string(model[1])
	}
	parts = append(parts, runtime.GOOS+"/"+runtime.GOARCH, runtime.Version())
	for _, program := range [][]string{{"LOCKSTEP_TEST_REDIS_SERVER", "redis-server", "valkey-server"}, {"LOCKSTEP_TEST_POSTGRES", "postgres"}} {
		path, err := testenv.Program(program[0], program[1:]...)
		if err != nil {
			continue // a cell that needs it says so
		}
		output, _ := exec.Command(path, "--version").Output()
		if version := regexp.MustCompile(`(Redis|Valkey|PostgreSQL)\D*([\d.]+)`).FindSubmatch(output); version != nil {
			parts = append(parts, fmt.Sprintf("%s %s", version[1], version[2]))
		}
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, dependency := range build.Deps {
			for _, module := range modules {
				if regexp.MustCompile("/" + module + `(/v\d+)?$`).MatchString(dependency.Path) {
					parts = append(parts, module+" "+dependency.Version)
				}
			}
		}
	}
	return strings.Join(parts, ", ")
}
