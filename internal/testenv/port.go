package testenv

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
)

// Ports come from below the range that kernels hand to outgoing connections,
// and so does the Cluster bus port, which Redis 6.2 fixes at busOffset higher.
const (
	firstPort = 12000
	busOffset = 10000
)

// A Port is a loopback TCP port that no other test binary will choose, even
// while its server is down. The claim is a UDP socket of the same number, which
// the kernel gives to one process at a time and frees when that process dies.
type Port struct {
	Number int
	claim  net.PacketConn
}

// ReservePort claims a free port.
func ReservePort() (*Port, error) {
	for range 1000 {
		n := firstPort + rand.IntN(busOffset)
		claim, err := net.ListenPacket("udp", loopback(n))
		if err != nil {
			continue
		}
		if isFree(n) && isFree(n+busOffset) {
			return &Port{n, claim}, nil
		}
		claim.Close()
	}
	return nil, errors.New("no free port on 127.0.0.1")
}

// Addr returns the port as host:port.
func (p *Port) Addr() string { return loopback(p.Number) }

// Release gives up the claim.
func (p *Port) Release() { p.claim.Close() }

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func isFree(port int) bool {
	listener, err := net.Listen("tcp", loopback(port))
	return err == nil && listener.Close() == nil
}
