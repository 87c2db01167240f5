// SPDX-License-Identifier: MIT

// Runs a command with no network but b4ns, and publishes one of its ports. Go
// cannot run code between fork and exec, so the program starts itself again
// inside the namespaces, and that copy puts the filter on.
package main

/*
#cgo pkg-config: b4ns
#include <b4ns.h>
#include <stdlib.h>
*/
import "C"

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"unsafe"
)

const (
	insideName = "b4ns-inside" // argv[0] of the second copy
	channel    = 3             // its first extra file
)

var failure C.struct_b4ns_error

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "runtime:", err)
		os.Exit(125)
	}
}

func must(result C.int) C.int {
	if result < 0 && failure.message[0] != 0 {
		check(fmt.Errorf("%s", C.GoString(&failure.message[0])))
	} else if result < 0 {
		check(syscall.Errno(-result))
	}
	return result
}

func inside(wanted string, command []string) {
	traps, err := strconv.Atoi(wanted)
	check(err)
	path, err := exec.LookPath(command[0])
	check(err)

	must(C.b4ns_filter_send(channel, C.uint(traps), &failure))
	syscall.CloseOnExec(channel)
	check(syscall.Exec(path, command, os.Environ()))
}

func outside(publish string, command []string) int {
	var policy *C.struct_b4ns_policy
	must(C.b4ns_policy_new(&policy))
	defer C.b4ns_policy_free(policy)
	name, value := C.CString("publish"), C.CString(publish)
	defer C.free(unsafe.Pointer(name))
	defer C.free(unsafe.Pointer(value))
	must(C.b4ns_policy_set(policy, name, value, &failure))

	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_SEQPACKET|syscall.SOCK_CLOEXEC, 0)
	check(err)
	theirs := os.NewFile(uintptr(pair[1]), "channel")
	child := exec.Cmd{
		Path:        "/proc/self/exe",
		Args:        append([]string{insideName, fmt.Sprint(C.b4ns_policy_traps(policy))}, command...),
		Stdin:       os.Stdin,
		Stdout:      os.Stdout,
		Stderr:      os.Stderr,
		ExtraFiles:  []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET},
	}
	check(child.Start())
	theirs.Close()

	// No B4NS_SINGLE_THREADED: a Go program always has other threads.
	var context *C.struct_b4ns_context
	must(C.b4ns_context_receive(&context, policy, C.int(pair[0]), C.pid_t(child.Process.Pid), 0, &failure))
	defer C.b4ns_context_free(context)

	// Before Linux 6.11 a process counts as a user of the filter until it is reaped.
	ended := make(chan error)
	go func() { ended <- child.Wait() }()
	must(C.b4ns_context_run(context, -1))
	if err := <-ended; child.ProcessState == nil {
		check(err)
	}
	if status := child.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return child.ProcessState.ExitCode()
}

func main() {
	// The filter confines one thread, which must be the one that calls exec.
	runtime.LockOSThread()
	switch {
	case len(os.Args) < 3:
		fmt.Fprintln(os.Stderr, "usage: runtime HOST_PORT:PORT COMMAND...")
		os.Exit(2)
	case os.Args[0] == insideName:
		inside(os.Args[1], os.Args[2:])
	default:
		os.Exit(outside(os.Args[1], os.Args[2:]))
	}
}
