// SPDX-License-Identifier: MIT

// client ADDRESS PORT CONNECTIONS
//
// The storm of client.c through Go's net package, with each goroutine on a thread of its own.
// Only the runtime sees each handler run, so "handled" is a lower bound.
package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

const threads = 256

// Real-time signals, in turn: the runtime merges those of one number until it has reported them.
func nthSignal(n int) syscall.Signal {
	return syscall.Signal(35 + n%30)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func exchange(server string, number int64) {
	token := binary.LittleEndian.AppendUint32(nil, uint32(number))
	conn, err := net.Dial("tcp", server)
	check(err)
	_, err = conn.Write(token)
	check(err)
	echo, err := io.ReadAll(conn)
	check(err)
	if !bytes.Equal(echo, token) || conn.RemoteAddr().String() != server {
		log.Fatalf("sent %x, and got %x from %v", token, echo, conn.RemoteAddr())
	}
	check(conn.Close())
}

func main() {
	server := net.JoinHostPort(os.Args[1], os.Args[2])
	connections, err := strconv.ParseInt(os.Args[3], 10, 64)
	check(err)
	signals := make(chan os.Signal, 1<<20)
	for n := 0; n < threads; n++ {
		signal.Notify(signals, nthSignal(n))
	}

	var started, finished atomic.Int64
	var tids [threads]int
	ready, begin := make(chan int), make(chan struct{})
	for i := range tids {
		go func() {
			runtime.LockOSThread()
			ready <- syscall.Gettid()
			<-begin
			for n := started.Add(1); n <= connections; n = started.Add(1) {
				exchange(server, n)
				finished.Add(1)
			}
			select {} // stay, as a target for signals
		}()
		tids[i] = <-ready
	}

	sent, start := 0, time.Now()
	close(begin)
	for finished.Load() < connections {
		time.Sleep(time.Millisecond)
		for due := int(time.Since(start).Milliseconds()); sent < due; sent++ {
			check(syscall.Tgkill(os.Getpid(), tids[sent%threads], nthSignal(sent)))
		}
	}
	fmt.Printf("{\"sent\": %d, \"handled\": %d}\n", sent, len(signals))
}
