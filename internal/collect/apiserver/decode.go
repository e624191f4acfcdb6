package apiserver

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

// Lists are decoded one item at a time as they arrive, so that memory follows
// the facts and not the size of a page.

// protobufMagic starts every protobuf reply. A runtime.Unknown follows, whose
// field 2 is the list; there, field 1 is the ListMeta and field 2 an item.
var protobufMagic = []byte("k8s\x00")

const (
	envelopeContent = 2
	listMetadata    = 1
	listItem        = 2
	// itemLimit is far above the 1.5 MiB that etcd stores.
	itemLimit = 64 << 20
)

var errNotAList = errors.New("the reply is not a Kubernetes list")

type protobufMessage interface{ Unmarshal([]byte) error }

// page is one reply to a list.
type page struct {
	facts []snapshot.Fact
	next  string
}

func (p *page) add(resource extract.Resource, object metav1.Object) {
	if fact := resource.Fact(object); fact != nil {
		p.facts = append(p.facts, fact)
	}
}

func isProtobuf(response *http.Response) bool {
	return strings.HasPrefix(response.Header.Get("Content-Type"), runtime.ContentTypeProtobuf)
}

func unmarshalEnveloped(body []byte, into protobufMessage) error {
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(bytes.TrimPrefix(body, protobufMagic)); err != nil {
		return err
	}
	return into.Unmarshal(envelope.Raw)
}

func decodeProtobufList(body io.Reader, resource extract.Resource) (page, error) {
	stream := &fieldStream{source: bufio.NewReaderSize(body, 64<<10)}
	if magic, err := stream.read(uint64(len(protobufMagic))); err != nil {
		return page{}, err
	} else if !bytes.Equal(magic, protobufMagic) {
		return page{}, errNotAList
	}
	for {
		field, size, err := stream.header()
		if err != nil {
			return page{}, err
		}
		if field == envelopeContent {
			return decodeProtobufItems(stream, stream.offset+size, resource)
		}
		if _, err := stream.read(size); err != nil {
			return page{}, err
		}
	}
}

func decodeProtobufItems(stream *fieldStream, end uint64, resource extract.Resource) (page, error) {
	var decoded page
	var pruned []byte
	unused := unusedFields(resource.Kind)
	for stream.offset < end {
		field, size, err := stream.header()
		if err != nil {
			return page{}, err
		}
		content, err := stream.read(size)
		if err != nil {
			return page{}, err
		}
		switch field {
		case listMetadata:
			var meta metav1.ListMeta
			if err := meta.Unmarshal(content); err != nil {
				return page{}, err
			}
			decoded.next = meta.Continue
		case listItem:
			object := resource.New()
			message, ok := object.(protobufMessage)
			if !ok {
				return page{}, fmt.Errorf("%s came as protobuf, which was not asked for", resource.Resource)
			}
			if pruned, err = unused.prune(pruned[:0], content); err != nil {
				return page{}, err
			}
			if err := message.Unmarshal(pruned); err != nil {
				return page{}, err
			}
			decoded.add(resource, object)
		}
	}
	// A connection is only reused once its reply has been read to the end.
	_, err := io.Copy(io.Discard, stream.source)
	return decoded, err
}

// fieldStream reads length-delimited protobuf fields.
type fieldStream struct {
	source *bufio.Reader
	offset uint64
	buffer []byte
}

func (s *fieldStream) ReadByte() (byte, error) {
	s.offset++
	b, err := s.source.ReadByte()
	return b, cutShort(err)
}

func (s *fieldStream) header() (field, size uint64, err error) {
	tag, err := binary.ReadUvarint(s)
	if err != nil {
		return 0, 0, err
	}
	if tag&7 != 2 {
		return 0, 0, errNotAList
	}
	size, err = binary.ReadUvarint(s)
	return tag >> 3, size, err
}

// read returns bytes that are valid until the next call.
func (s *fieldStream) read(size uint64) ([]byte, error) {
	if size > itemLimit {
		return nil, fmt.Errorf("an object of %d bytes is above the limit of %d", size, itemLimit)
	}
	s.offset += size
	s.buffer = slices.Grow(s.buffer[:0], int(size))[:size]
	_, err := io.ReadFull(s.source, s.buffer)
	return s.buffer, cutShort(err)
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func decodeJSONList(body io.Reader, resource extract.Resource) (page, error) {
	var decoded page
	decoder := json.NewDecoder(body)
	if err := expectDelimiter(decoder, '{'); err != nil {
		return page{}, err
	}
	hasItems := false
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return page{}, cutShort(err)
		}
		switch key {
		case "metadata":
			var meta metav1.ListMeta
			err = decoder.Decode(&meta)
			decoded.next = meta.Continue
		case "items":
			hasItems, err = true, decodeJSONItems(decoder, resource, &decoded)
		default:
			err = decoder.Decode(new(json.RawMessage))
		}
		if err != nil {
			return page{}, cutShort(err)
		}
	}
	if err := expectDelimiter(decoder, '}'); err != nil {
		return page{}, err
	}
	if !hasItems {
		return page{}, errNotAList
	}
	return decoded, nil
}

func decodeJSONItems(decoder *json.Decoder, resource extract.Resource, into *page) error {
	switch opening, err := decoder.Token(); {
	case err != nil || opening == nil:
		return err
	case opening != json.Delim('['):
		return errNotAList
	}
	for decoder.More() {
		object := resource.New()
		err := decoder.Decode(object)
		// A CNI's schema may differ from ours in one field; the others were decoded.
		if _, mismatch := errors.AsType[*json.UnmarshalTypeError](err); err != nil && (!mismatch || !resource.Custom) {
			return err
		}
		into.add(resource, object)
	}
	return expectDelimiter(decoder, ']')
}

func expectDelimiter(decoder *json.Decoder, want json.Delim) error {
	token, err := decoder.Token()
	if _, syntax := errors.AsType[*json.SyntaxError](err); syntax || err == nil && token != want {
		return errNotAList
	}
	return cutShort(err)
}
