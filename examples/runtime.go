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
	"syscall"
	"unsafe"
)

const (
	insideName = "b4ns-inside" // argv[0] of the second copy
	serverFd   = 3             // where that finds b4ns_server_fd
)

var failure C.struct_b4ns_error

// The filter confines one thread, which must be the one that calls exec.
func init() { runtime.LockOSThread() }

func check(err error, status int) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "runtime:", err)
		os.Exit(status)
	}
}

func must(result C.int) {
	if result < 0 && failure.message[0] != 0 {
		check(fmt.Errorf("%s", C.GoString(&failure.message[0])), 125)
	} else if result < 0 {
		check(syscall.Errno(-result), 125)
	}
}

func inside(command []string) {
	path, err := exec.LookPath(command[0])
	check(err, 127)

	var server *C.struct_b4ns_server
	must(C.b4ns_server_from_fd(&server, serverFd, &failure))
	must(C.b4ns_server_enter(server, C.B4NS_NO_NEW_PRIVS, &failure))
	check(syscall.Exec(path, command, os.Environ()), 127)
}

func startServer(publish string, command []string) (server *C.struct_b4ns_server) {
	var policy *C.struct_b4ns_policy
	must(C.b4ns_policy_new(&policy))
	defer C.b4ns_policy_free(policy)
	name, value := C.CString("publish"), C.CString(publish)
	defer C.free(unsafe.Pointer(name))
	defer C.free(unsafe.Pointer(value))
	must(C.b4ns_policy_set(policy, name, value, &failure))

	// What follows "--" is the command that b4nsctl status shows. The last option stays nil.
	options := make([]*C.char, len(command)+2)
	for i, word := range append([]string{"--"}, command...) {
		options[i] = C.CString(word)
		defer C.free(unsafe.Pointer(options[i]))
	}
	must(C.b4ns_server_start(&server, policy, nil, &options[0], &failure))
	return server
}

func outside(publish string, command []string) int {
	server := startServer(publish, command)
	pid, err := syscall.ForkExec("/proc/self/exe", append([]string{insideName}, command...), &syscall.ProcAttr{
		Env:   os.Environ(),
		Files: []uintptr{0, 1, 2, serverFd: uintptr(C.b4ns_server_fd(server))},
		Sys:   &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET},
	})
	C.b4ns_server_free(server) // the server goes on without us
	check(err, 125)

	var status syscall.WaitStatus
	_, err = syscall.Wait4(pid, &status, 0, nil)
	check(err, 125)
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func main() {
	switch {
	case os.Args[0] == insideName && len(os.Args) > 1:
		inside(os.Args[1:])
	case len(os.Args) < 3:
		fmt.Fprintln(os.Stderr, "usage: runtime HOST_PORT:PORT COMMAND...")
		os.Exit(2)
	default:
		os.Exit(outside(os.Args[1], os.Args[2:]))
	}
}
