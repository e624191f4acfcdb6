package cloud

import (
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/snapshot"
)

// Registry is a list of clouds.
type Registry []*Provider

// Unknown stands for no cloud, or one that podberth does not know. It has no rules and no commands.
var Unknown = &Provider{Title: "the cloud"}

func (r Registry) find(matches func(*Provider) bool) *Provider {
	if i := slices.IndexFunc(r, matches); i >= 0 {
		return r[i]
	}
	return Unknown
}

// Named returns the cloud with a name, or Unknown.
func (r Registry) Named(name snapshot.Provider) *Provider {
	return r.find(func(p *Provider) bool { return p.Name == name })
}

// OfNode returns the cloud that a node's provider ID names, or Unknown.
func (r Registry) OfNode(node *snapshot.Node) *Provider {
	return r.find(func(p *Provider) bool { return p.Runs(node) })
}

// Of returns the cloud whose account was read, or else the one that runs the most nodes, or else Unknown.
func (r Registry) Of(s *snapshot.Snapshot) *Provider {
	if s.Cloud.Provider != "" {
		return r.Named(s.Cloud.Provider)
	}
	return r.Named(MostCommon(s.Nodes, func(node *snapshot.Node) snapshot.Provider { return r.OfNode(node).Name }))
}

// Mentioned returns the first cloud that a message mentions, or Unknown.
func (r Registry) Mentioned(message string) *Provider {
	return r.find(func(p *Provider) bool { return p.Errors.Mentions != nil && p.Errors.Mentions.MatchString(message) })
}

// Action returns the first API call that a message names, or "".
func (r Registry) Action(message string) string {
	for _, p := range r {
		if p.Errors.Action != nil && p.Errors.Action.MatchString(message) {
			return p.Errors.Action.FindString(message)
		}
	}
	return ""
}

// WithPrefixes returns the clouds that delegate /28 prefixes.
func (r Registry) WithPrefixes() Registry {
	return slices.DeleteFunc(slices.Clone(r), func(p *Provider) bool { return p.Prefixes == nil })
}

// Titles names the clouds for a sentence.
func (r Registry) Titles() string {
	return strings.Join(Convert(r, func(p *Provider) string { return p.Title }), " or ")
}

// Errors returns the phrases of all the clouds, because a pasted error may come with no node to name its cloud.
func (r Registry) Errors() (all ErrorPhrases) {
	for _, p := range r {
		all.Denied = phrase.Join(all.Denied, p.Errors.Denied)
		all.Throttled = phrase.Join(all.Throttled, p.Errors.Throttled)
		all.OverQuota = phrase.Join(all.OverQuota, p.Errors.OverQuota)
		all.NoIdentity = phrase.Join(all.NoIdentity, p.Errors.NoIdentity)
		all.RouteLimit = phrase.Join(all.RouteLimit, p.Errors.RouteLimit)
	}
	return all
}

// Output returns what the command lines of all the clouds print.
func (r Registry) Output() (all Output) {
	for _, p := range r {
		all.Keys = append(all.Keys, p.Replies.Keys...)
		all.PreambleKeys = append(all.PreambleKeys, p.Replies.PreambleKeys...)
		all.Kinds = append(all.Kinds, p.Replies.Kinds...)
		all.Failures = append(all.Failures, p.Replies.Failures...)
	}
	return all
}

// MostCommon returns the value that most nodes have, or "" if none has one. Ties go to the first in sort order.
func MostCommon[V ~string](nodes []*snapshot.Node, valueOf func(*snapshot.Node) V) (best V) {
	counts := map[V]int{}
	for _, node := range nodes {
		value := valueOf(node)
		if value == "" {
			continue
		}
		counts[value]++
		if counts[value] > counts[best] || counts[value] == counts[best] && value < best {
			best = value
		}
	}
	return best
}
