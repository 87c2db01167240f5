// SPDX-License-Identifier: MIT

// connect SERVER SECONDS
//
// The connect load of load.c through net.Dial, which sets TCP_NODELAY and keep-alive and asks
// for both of the socket's names. Prints microseconds for each connection.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"time"
)

const greeterPort = "7100"

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func measure(server string, duration time.Duration) float64 {
	greeting := make([]byte, 1)
	start, count := time.Now(), 0
	for count == 0 || time.Since(start) < duration {
		conn, err := net.Dial("tcp", server)
		check(err)
		_, err = io.ReadFull(conn, greeting)
		check(err)
		check(conn.Close())
		count++
	}
	return time.Since(start).Seconds() * 1e6 / float64(count)
}

func main() {
	server := net.JoinHostPort(os.Args[1], greeterPort)
	duration, err := time.ParseDuration(os.Args[2] + "s")
	check(err)
	measure(server, duration/4)
	fmt.Println(measure(server, duration))
}
