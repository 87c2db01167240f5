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
	number, err := strconv.Atoi(wanted)
	check(err)
	path, err := exec.LookPath(command[0])
	check(err)

	traps := C.uint(number)
	notify := must(C.b4ns_filter_install(&traps, &failure))
	text := []byte(fmt.Sprint(traps))
	check(syscall.Sendmsg(channel, text, syscall.UnixRights(int(notify)), nil, 0))
	if n, _ := syscall.Read(channel, text); n != 1 { // the context must come first
		os.Exit(125)
	}
	syscall.CloseOnExec(channel)
	check(syscall.Exec(path, command, os.Environ()))
}

// receive returns the notify descriptor, and the traps that its filter really has.
func receive(from int) (C.int, C.uint) {
	text, control := make([]byte, 16), make([]byte, syscall.CmsgSpace(4))
	n, controlLength, _, _, err := syscall.Recvmsg(from, text, control, syscall.MSG_CMSG_CLOEXEC)
	check(err)
	if controlLength == 0 { // the second copy has said why
		os.Exit(125)
	}
	messages, err := syscall.ParseSocketControlMessage(control[:controlLength])
	check(err)
	fds, err := syscall.ParseUnixRights(&messages[0])
	check(err)
	traps, err := strconv.Atoi(string(text[:n]))
	check(err)
	return C.int(fds[0]), C.uint(traps)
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
	notify, traps := receive(pair[0])
	var context *C.struct_b4ns_context
	must(C.b4ns_context_new(&context, policy, C.pid_t(child.Process.Pid), traps, &failure))
	defer C.b4ns_context_free(context)
	must(C.b4ns_context_attach(context, notify))
	_, err = syscall.Write(pair[0], []byte{0})
	check(err)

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
	// The filter confines one thread, which must be the one that calls exec. The
	// context reads /proc/thread-self, so it is kept on one thread too.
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
