// Package record is what the built-in responders keep on the pod, so that any later process
// can finish or undo their work. It imports no client.
package record

import (
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Key is the annotation that holds the record, and the label that finds pods which carry one.
const Key = "podberth.dev/eviction-record"

// Version is the format that this code reads and writes.
const Version = 1

// CommandLifetime is how long a record counts as attended after a command has written it.
const CommandLifetime = time.Minute

// Record is the state of one pod's eviction that must outlive every process.
type Record struct {
	Version int `json:"version"`
	// PodUID tells the pod from a copy of it, such as kubectl debug makes.
	PodUID string `json:"podUID"`
	// Backend is that of the engine that wrote the record last.
	Backend string `json:"keeper"`
	// ExpiresAt moves on for as long as an engine works on the pod.
	ExpiresAt time.Time `json:"expiresAt"`
	Surge     *Surge    `json:"surge,omitempty"`
	Job       *Job      `json:"job,omitempty"`
	Handover  *Handover `json:"handover,omitempty"`
	// ByDrain means that a drain asked for the work, so that a release of the pod's node undoes it.
	ByDrain bool `json:"byDrain,omitempty"`
}

// Surge is what it takes to give a detached pod back to its ReplicaSet.
type Surge struct {
	Deployment Owner  `json:"deployment"`
	ReplicaSet Owner  `json:"replicaSet"`
	Hash       string `json:"hash"`
	// Detached is false while the pod only reserves its Deployment's turn.
	Detached bool `json:"released"`
	// Available counts the ReplicaSet's available pods when this one was detached, itself included.
	Available int `json:"available"`
	// Newest is when the ReplicaSet's youngest pod was created, and NewestUIDs are the pods of that
	// second. Together they tell a replacement from the earlier pods without trusting our clock.
	Newest     time.Time `json:"newest,omitzero"`
	NewestUIDs []string  `json:"newestUIDs,omitempty"`
	// Misplaced counts the replacements that landed on the pod's own node. LastMisplaced is the UID
	// of the latest, so that each counts once.
	Misplaced     int    `json:"misplaced,omitempty"`
	LastMisplaced string `json:"lastMisplaced,omitempty"`
	// FailedRemovals counts, up to two, the evictions of unwanted pods that failed.
	FailedRemovals int `json:"failedRemovals,omitempty"`
	// HandoverMillis is the handover delay for any replacement that must go again, as in a rollback.
	HandoverMillis int64 `json:"handoverMillis,omitempty"`
}

// Owner names an object in the pod's namespace.
type Owner struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
}

// Job follows a migration Job. Its name is recorded before it is created, so that it runs once.
type Job struct {
	Name string `json:"name"`
	// UID is empty until the Job is known to exist.
	UID string `json:"uid,omitempty"`
	// Succeeded and Failure outlive the Job, which may be cleaned up at any time.
	Succeeded bool   `json:"succeeded,omitempty"`
	Failure   string `json:"failure,omitempty"`
}

// Decode reads a pod's record. A pod that has none, or carries another pod's, gives the zero Record.
// So does a mirror pod: podberth writes to none, and any kubelet can make one.
func Decode(podUID string, annotations map[string]string) (Record, error) {
	encoded, found := annotations[Key]
	if _, isMirror := annotations[corev1.MirrorPodAnnotationKey]; !found || isMirror {
		return Record{}, nil
	}
	var record Record
	if err := json.Unmarshal([]byte(encoded), &record); err != nil {
		return Record{}, fmt.Errorf("the annotation %s is damaged (%w); restore it or remove it", Key, err)
	}
	if record.Version != Version {
		return Record{}, fmt.Errorf("the annotation %s has version %d, and this podberth reads version %d; use the podberth that wrote it", Key, record.Version, Version)
	}
	if record.PodUID != podUID {
		return Record{}, nil
	}
	return record, nil
}

// IsEmpty reports that there is nothing to finish or undo.
func (r Record) IsEmpty() bool { return r.Surge == nil && r.Job == nil && r.Handover == nil }

// IsDetached reports that a surge has taken the pod out of its ReplicaSet.
func (r Record) IsDetached() bool { return r.Surge != nil && r.Surge.Detached }

// IsAbandoned reports that no engine has worked on the pod for too long.
func (r Record) IsAbandoned(now time.Time) bool { return !r.IsEmpty() && now.After(r.ExpiresAt) }
