package action

import (
	"io/fs"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// lendTerminal makes a group the foreground of the terminal at stdin, where a
// program in the background could not read, and returns the function that takes it
// back. It does nothing if the terminal is not this process's to lend, or if stdout
// is a pipe, whose reader may be a pager that needs it.
func lendTerminal(stdin, stdout *os.File, group int) (takeBack func()) {
	if !hasMode(stdin, fs.ModeCharDevice) || hasMode(stdout, fs.ModeNamedPipe) {
		return func() {}
	}
	terminal, own := int(stdin.Fd()), syscall.Getpgrp()
	foreground, err := unix.IoctlGetInt(terminal, unix.TIOCGPGRP)
	if err != nil || foreground != own || unix.IoctlSetPointerInt(terminal, unix.TIOCSPGRP, group) != nil {
		return func() {}
	}
	return func() {
		signal.Ignore(syscall.SIGTTOU) // which would stop this process for asking from the background
		defer signal.Reset(syscall.SIGTTOU)
		_ = unix.IoctlSetPointerInt(terminal, unix.TIOCSPGRP, own) // fails once the terminal has hung up
	}
}

func hasMode(f *os.File, mode fs.FileMode) bool {
	info, err := f.Stat() // an error for a nil file too
	return err == nil && info.Mode()&mode != 0
}
