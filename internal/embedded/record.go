package embedded

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
)

// A record is a header and a body. The header holds the body's length (8 bytes),
// the body's checksum (4) and a checksum of those two (4), so that a damaged
// length is not mistaken for a record that was cut short. In the body, each
// command is its number of strings and then each string after its length. The
// body ends in a newline, so that no record ends in a zero.
const headerSize = 16

var (
	errCutShort  = errors.New("a record is cut short")
	errChecksum  = errors.New("a checksum does not match")
	errMalformed = errors.New("a record is malformed")
)

func encodeRecord(commands ...command) []byte {
	record := make([]byte, headerSize, 512)
	for _, c := range commands {
		record = binary.AppendUvarint(record, uint64(len(c)))
		for _, arg := range c {
			record = append(binary.AppendUvarint(record, uint64(len(arg))), arg...)
		}
	}
	record = append(record, '\n')
	binary.BigEndian.PutUint64(record, uint64(len(record)-headerSize))
	binary.BigEndian.PutUint32(record[8:], crc32.ChecksumIEEE(record[headerSize:]))
	binary.BigEndian.PutUint32(record[12:], crc32.ChecksumIEEE(record[:12]))
	return record
}

// decodeRecord returns the commands and the size of the record that data begins with.
func decodeRecord(data []byte) (commands []command, size int, err error) {
	if len(data) < headerSize {
		return nil, 0, errCutShort
	}
	if crc32.ChecksumIEEE(data[:12]) != binary.BigEndian.Uint32(data[12:]) {
		return nil, 0, errChecksum
	}
	length, body := binary.BigEndian.Uint64(data), data[headerSize:]
	if length > uint64(len(body)) {
		return nil, 0, errCutShort
	}
	if body = body[:length]; crc32.ChecksumIEEE(body) != binary.BigEndian.Uint32(data[8:]) {
		return nil, 0, errChecksum
	}

	// Neither a count nor a length can exceed the bytes that remain.
	number := func() (int, bool) {
		n, width := binary.Uvarint(body)
		body = body[max(width, 0):]
		return int(n), width > 0 && n < uint64(len(body))
	}
	for len(body) > 1 {
		count, ok := number()
		if !ok || count == 0 {
			return nil, 0, errMalformed
		}
		c := make(command, count)
		for i := range c {
			n, ok := number()
			if !ok {
				return nil, 0, errMalformed
			}
			c[i], body = string(body[:n]), body[n:]
		}
		commands = append(commands, c)
	}
	return commands, headerSize + int(length), nil
}
