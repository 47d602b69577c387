package action

import (
	"fmt"
	"io"
	"os/exec"
	"syscall"
)

const shell = "/bin/sh"

// keeperScript waits for its standard input to close, which the kernel does however
// this process ends, and then kills its group and the one whose ID it was sent. It also
// undoes Ctrl-Z, since a suspended program would keep its lock with no way to resume it.
const keeperScript = `trap '' HUP INT QUIT TERM USR1 USR2 PIPE ALRM TTIN TTOU
trap 'again=1; kill -s CONT 0' TSTP
echo
while again=; read -r line && own=$line again=1; [ "$again" ]; do :; done
[ "$own" ] && kill -s KILL -- "-$own"
kill -s KILL 0`

// A group is a process group that dies with this process. Its leader is a small
// shell, the keeper: a parent-death signal would reach only direct children, and
// only on Linux. Until close reaps the keeper, the group's ID cannot be reused.
type group struct {
	keeper *exec.Cmd
	orders io.Writer // the keeper's standard input
	own    int       // the ID of the group that the program may make for itself
}

func newGroup() (*group, error) {
	keeper := exec.Command(shell, "-c", keeperScript, "lockstep-keeper")
	keeper.Env, keeper.Dir = []string{}, "/"
	keeper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	orders, err := keeper.StdinPipe() // stays open until Wait
	if err != nil {
		return nil, err
	}
	ready, err := keeper.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := keeper.Start(); err != nil {
		return nil, fmt.Errorf("start a process group: %w", err)
	}
	g := &group{keeper: keeper, orders: orders}
	if _, err := ready.Read(make([]byte, 1)); err != nil { // its traps are set from here on
		g.close()
		return nil, fmt.Errorf("start a process group: %w", err)
	}
	return g, nil
}

func (g *group) id() int { return g.keeper.Process.Pid }

// follow takes in the group that a program may make for itself, as timeout(1) does.
func (g *group) follow(pid int) {
	g.own = pid
	_, _ = fmt.Fprintln(g.orders, pid) // fails only if the program has killed the keeper
}

// signal fails only for a group that has no live member, which is the aim anyway.
func (g *group) signal(s syscall.Signal) {
	_ = syscall.Kill(-g.id(), s)
	if g.own != 0 {
		_ = syscall.Kill(-g.own, s)
	}
}

func (g *group) close() {
	g.signal(syscall.SIGKILL)
	_ = g.keeper.Wait()
}
