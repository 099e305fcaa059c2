package telemetry

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"lifeboat/internal/router"
)

// maxMessage bounds a gRPC message, and a message joined from chunks. It is gRPC's usual limit.
const maxMessage = 4 << 20

// badMessage is a fault that ends at the message's end.
type badMessage struct{ error }

var errTooLarge = badMessage{fmt.Errorf("it is larger than %d MiB; subscribe this destination to the VRRP paths alone", maxMessage>>20)}

// frames reads the messages of one MdtDialout stream. The framing is read here, not
// by a gRPC library, because a library ends the stream at the first message that is too large.
type frames struct {
	stream io.Reader
	// The message whose chunks are arriving. Of one that is too large, only the count is kept.
	total, got uint64
	joined     []byte
}

// next returns the data of the next whole message. After a badMessage it can be called again.
func (f *frames) next() ([]byte, error) {
	for {
		frame, err := f.read()
		if err != nil {
			return nil, err
		}
		if data, err := f.unwrap(frame); err != nil || len(data) > 0 {
			return data, err
		}
	}
}

func (f *frames) read() ([]byte, error) {
	var header [5]byte
	if _, err := io.ReadFull(f.stream, header[:]); err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(header[1:]))
	// The buffer grows as bytes arrive, so a length alone costs little.
	frame := bytes.NewBuffer(make([]byte, 0, min(size, 64<<10)+bytes.MinRead))
	var fault error
	to := io.Writer(frame)
	if size > maxMessage {
		to, fault = io.Discard, errTooLarge
	} else if header[0] != 0 {
		to, fault = io.Discard, badMessage{errors.New("it is compressed; remove gzip from the router's `protocol grpc` line")}
	}
	if _, err := io.CopyN(to, f.stream, size); errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, err
	}
	return frame.Bytes(), fault
}

// unwrap returns nothing for a chunk that is not the last.
func (f *frames) unwrap(frame []byte) ([]byte, error) {
	var total uint64
	var data, complaint []byte
	err := walk(frame, func(field field) {
		switch field.number {
		case argsData:
			data = field.bytes
		case argsErrors:
			complaint = field.bytes
		case argsTotalSize:
			total = field.varint
		}
	})
	if err != nil {
		return nil, badMessage{err}
	}
	if len(data) == 0 && len(complaint) > 0 {
		return nil, badMessage{fmt.Errorf("the router reports an error: %s", router.Printable(string(complaint)))}
	}
	// Nothing says that chunks share a ReqId, so only another size ends a message early.
	if total != f.total || f.got >= f.total {
		f.total, f.got, f.joined = total, 0, nil
	}
	if total == 0 {
		return data, nil
	}
	first := f.got == 0
	switch f.got += uint64(len(data)); {
	case total > maxMessage && first:
		return nil, errTooLarge
	case total > maxMessage:
		return nil, nil
	case f.got > total:
		return nil, badMessage{errors.New("its chunks are longer than their totalSize")}
	}
	if f.joined = append(f.joined, data...); f.got < total {
		return nil, nil
	}
	return f.joined, nil
}
