// SPDX-License-Identifier: MIT

// The digest service over HTTP, with a new connection for every request.
package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func answer(response http.ResponseWriter, request *http.Request) {
	host, _, _ := net.SplitHostPort(request.RemoteAddr)
	fmt.Fprintf(response, "%s %x\n", host, sha256.Sum256(must(io.ReadAll(request.Body))))
}

func serve(port string) {
	listener := must(net.Listen("tcp", ":"+port))
	fmt.Println("listening")
	log.Fatal(http.Serve(listener, http.HandlerFunc(answer)))
}

func ask(url string, clients, rounds int) {
	payload := must(os.ReadFile("payload"))
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	var running sync.WaitGroup

	running.Add(clients)
	for i := 0; i < clients; i++ {
		go func() {
			defer running.Done()
			for j := 0; j < rounds; j++ {
				response := must(client.Post(url, "", bytes.NewReader(payload)))
				os.Stdout.Write(must(io.ReadAll(response.Body)))
				response.Body.Close()
			}
		}()
	}
	running.Wait()
}

func main() {
	args := os.Args[2:]
	if os.Args[1] == "serve" {
		serve(args[0])
	} else {
		url := "http://" + net.JoinHostPort(args[0], args[1])
		ask(url, must(strconv.Atoi(args[2])), must(strconv.Atoi(args[3])))
	}
}
