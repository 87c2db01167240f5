// SPDX-License-Identifier: MIT

// calls threaded ADDRESS PORT OWN_PORT
//
// The like of calls.c through Go's net package, which makes its system calls itself.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"syscall"
	"time"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func converse(conn net.Conn, data []byte) {
	fmt.Println(must(conn.Write(data)))
	check(conn.(*net.TCPConn).CloseWrite())
	fmt.Printf("reply: %s\n", must(io.ReadAll(conn)))
}

func publish(port string) {
	listener := must(net.Listen("tcp", ":"+port))
	fmt.Println(listener.Addr())
	converse(must(listener.Accept()), []byte("hello"))
}

func outbound(remote string) {
	timeout := syscall.Timeval{Sec: 30, Usec: 500000}
	dialer := net.Dialer{KeepAlive: 7 * time.Second, Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			check(syscall.SetsockoptTimeval(int(fd), syscall.SOL_SOCKET, syscall.SO_SNDTIMEO, &timeout))
		})
	}}
	conn := must(dialer.Dial("tcp", remote))
	fmt.Println(conn.RemoteAddr())
	check(must(conn.(*net.TCPConn).SyscallConn()).Control(func(fd uintptr) {
		fmt.Println(syscall.GetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_SNDTIMEO))
		fmt.Println(syscall.GetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_KEEPIDLE))
		fmt.Println(syscall.SendmsgN(int(fd), []byte("first"), nil, nil, 0))
	}))
	converse(conn, make([]byte, 4<<20))
}

func datagram(network, serverName, clientName string) {
	server := must(net.ListenPacket(network, serverName))
	client := must(net.ListenPacket(network, clientName))
	buffer := make([]byte, 16)
	must(client.WriteTo([]byte("ping"), server.LocalAddr()))
	n, from, err := server.ReadFrom(buffer)
	fmt.Println(string(buffer[:n]), from.String() == client.LocalAddr().String(), err)
}

func passDescriptor() {
	listener := must(net.Listen("unix", "a-name-of-some-length"))
	defer listener.Close()
	client := must(net.Dial("unix", listener.Addr().String())).(*net.UnixConn)
	fmt.Println(client.WriteMsgUnix([]byte("x"), syscall.UnixRights(syscall.Stdout), nil))

	control := make([]byte, syscall.CmsgSpace(4))
	_, _, _, _, err := must(listener.Accept()).(*net.UnixConn).ReadMsgUnix(make([]byte, 1), control)
	check(err)
	passed := must(syscall.ParseUnixRights(&must(syscall.ParseSocketControlMessage(control))[0]))
	must(syscall.Write(passed[0], []byte("written to a passed descriptor\n")))
}

func main() {
	publish(os.Args[4])
	outbound(net.JoinHostPort(os.Args[2], os.Args[3]))
	fmt.Println(must(net.LookupHost("localhost")))
	fmt.Println(must(net.InterfaceByName("lo")).Flags) // a netlink sendto
	datagram("udp", "127.0.0.1:0", "127.0.0.1:0")
	datagram("udp", "[::1]:0", "[::1]:0")
	datagram("unixgram", "@the-name-of-the-server", "@the-name-of-the-client")
	passDescriptor()
}
