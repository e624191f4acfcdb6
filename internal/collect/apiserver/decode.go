package apiserver

import (
	"bufio"
	"encoding/binary"
	jsonv1 "encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/podberth/podberth/internal/collect/extract"
	"github.com/podberth/podberth/internal/snapshot"
)

const (
	// protobufMagic starts every protobuf reply. A runtime.Unknown follows, whose content is the list.
	protobufMagic   = "k8s\x00"
	envelopeContent = 2
	listMetadata    = 1
	listItem        = 2
	// itemLimit is far above the 1.5 MiB that etcd stores.
	itemLimit = 64 << 20
)

var errNotAList = errors.New("the reply is not a Kubernetes list")

type protobufMessage interface{ Unmarshal([]byte) error }

// FactOf cuts down an object that a watch gave. It returns nil for one of no interest.
func FactOf(resource extract.Resource, object metav1.Object) (snapshot.Fact, error) {
	loose, isLoose := object.(*unstructured.Unstructured)
	if !isLoose {
		return resource.Fact(object), nil
	}
	encoded, err := loose.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return decodeJSON(resource, encoded)
}

func decodeJSON(resource extract.Resource, encoded []byte) (snapshot.Fact, error) {
	object := resource.New()
	err := jsonv1.Unmarshal(encoded, object)
	// A CNI's schema may differ from ours in one field; the others were decoded.
	if _, mismatch := errors.AsType[*jsonv1.UnmarshalTypeError](err); err != nil && (!mismatch || !resource.Custom) {
		return nil, err
	}
	return resource.Fact(object), nil
}

func (l *List) add(fact snapshot.Fact) {
	if fact != nil {
		l.Facts = append(l.Facts, fact)
	}
}

func (l *List) addJSON(resource extract.Resource, encoded []byte) error {
	fact, err := decodeJSON(resource, encoded)
	l.add(fact)
	return err
}

// decodeList decodes one item at a time as it arrives, so that memory follows the facts and not the size of a page.
func decodeList(body io.Reader, resource extract.Resource) (page List, err error) {
	in := bufio.NewReaderSize(body, 64<<10)
	magic, err := in.Peek(len(protobufMagic))
	if string(magic) == protobufMagic {
		err = page.readProtobuf(in, resource)
	} else if err == nil {
		err = page.readJSON(in, resource)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return List{}, err
	}
	return page, nil
}

func (l *List) readJSON(in io.Reader, resource extract.Resource) error {
	type item struct{}
	list := struct {
		Kind     string           `json:"kind"`
		Metadata *metav1.ListMeta `json:"metadata"`
		Items    []item           `json:"items"`
	}{Metadata: &l.ListMeta}
	items := json.UnmarshalFunc(func(encoded []byte, _ *item) error { return l.addJSON(resource, encoded) })
	err := json.UnmarshalRead(in, &list, json.WithUnmarshalers(items), jsontext.AllowInvalidUTF8(true))
	if _, syntax := errors.AsType[*jsontext.SyntacticError](err); syntax && !errors.Is(err, io.ErrUnexpectedEOF) {
		return errNotAList
	}
	if err == nil && list.Items == nil && !strings.HasSuffix(list.Kind, "List") {
		return errNotAList
	}
	return err
}

func (l *List) readProtobuf(in *bufio.Reader, resource extract.Resource) error {
	var field, size uint64 = 0, uint64(len(protobufMagic))
	for field != envelopeContent {
		_, err := in.Discard(int(size))
		if err == nil {
			field, size, err = readFieldHeader(in)
		}
		if err != nil {
			return err
		}
	}
	var content []byte
	for left := int64(size); left > 0; {
		field, size, err := readFieldHeader(in)
		if err != nil {
			return err
		}
		if size > itemLimit {
			return fmt.Errorf("an object of %d bytes is above the limit of %d", size, itemLimit)
		}
		left -= int64(protowire.SizeTag(protowire.Number(field)) + protowire.SizeBytes(int(size)))
		content = slices.Grow(content[:0], int(size))[:size]
		if _, err = io.ReadFull(in, content); err == nil && field == listMetadata {
			err = l.Unmarshal(content)
		} else if err == nil && field == listItem {
			err = l.addProtobuf(resource, content)
		}
		if err != nil {
			return err
		}
	}
	// A connection is only reused once its reply has been read to the end.
	_, err := io.Copy(io.Discard, in)
	return err
}

// readFieldHeader reads the number and size of a length-delimited field.
func readFieldHeader(in io.ByteReader) (field, size uint64, err error) {
	tag, err := binary.ReadUvarint(in)
	if err != nil {
		return 0, 0, err
	}
	size, err = binary.ReadUvarint(in)
	if protowire.Type(tag&7) != protowire.BytesType || size > 1<<40 {
		return 0, 0, errNotAList
	}
	return tag >> 3, size, err
}

func (l *List) addProtobuf(resource extract.Resource, encoded []byte) error {
	object := resource.New()
	message, ok := object.(protobufMessage)
	if !ok {
		return fmt.Errorf("%s came as protobuf, which was not asked for", resource.Resource)
	}
	if err := message.Unmarshal(encoded); err != nil {
		return err
	}
	l.add(resource.Fact(object))
	return nil
}
