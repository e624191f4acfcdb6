package apiserver

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/podberth/podberth/internal/snapshot"
)

// fieldSet names protobuf fields to drop before an object is decoded, which is
// far cheaper than decoding them. A nil entry drops the whole field, and any
// other drops fields within it. A test holds these against package project.
type fieldSet map[protowire.Number]fieldSet

func unusedFields(kind snapshot.Kind) fieldSet {
	const metadata, spec, status = 1, 2, 3
	withoutManagedFields := fieldSet{17: nil}
	// Ports, volumeMounts, the liveness, readiness and startup probes, lifecycle, securityContext.
	container := fieldSet{6: nil, 9: nil, 10: nil, 11: nil, 22: nil, 12: nil, 15: nil}
	// A volume's source: projected, which every pod has.
	volume := fieldSet{2: {26: nil}}
	podSpec := fieldSet{1: volume, 2: container, 20: container}
	switch kind {
	case snapshot.KindNode:
		// Its managed fields say who cordoned it. Its images are most of the rest.
		return fieldSet{status: {8: nil}}
	case snapshot.KindPod:
		// Image, imageID, containerID, volumeMounts, user.
		containerStatus := fieldSet{6: nil, 7: nil, 8: nil, 12: nil, 13: nil}
		return fieldSet{metadata: withoutManagedFields, spec: podSpec, status: {8: containerStatus, 10: containerStatus}}
	case snapshot.KindDeployment, snapshot.KindReplicaSet, snapshot.KindStatefulSet:
		const template = 3
		return fieldSet{metadata: withoutManagedFields, spec: {template: {spec: podSpec}}}
	default:
		return fieldSet{metadata: withoutManagedFields}
	}
}

// prune appends message to out, without the fields in the set.
func (set fieldSet) prune(out, message []byte) ([]byte, error) {
	for len(message) > 0 {
		number, wireType, length := protowire.ConsumeField(message)
		if length < 0 {
			return nil, protowire.ParseError(length)
		}
		field := message[:length]
		message = message[length:]
		inner, listed := set[number]
		switch {
		case !listed || wireType != protowire.BytesType:
			out = append(out, field...)
		case inner != nil:
			_, _, tagLength := protowire.ConsumeTag(field)
			content, _ := protowire.ConsumeBytes(field[tagLength:])
			var err error
			if out, err = inner.pruneNested(append(out, field[:tagLength]...), content); err != nil {
				return nil, err
			}
		}
	}
	return out, nil
}

// pruneNested is prune with a length in front. That is known only afterwards,
// so it is written as a varint padded to four bytes, which holds itemLimit.
func (set fieldSet) pruneNested(out, message []byte) ([]byte, error) {
	start := len(out) + 4
	out, err := set.prune(append(out, 0, 0, 0, 0), message)
	if err != nil {
		return nil, err
	}
	size := uint32(len(out) - start)
	binary.LittleEndian.PutUint32(out[start-4:], 0x808080|size&0x7f|size<<1&0x7f00|size<<2&0x7f0000|size<<3&0x7f000000)
	return out, nil
}
