// Package phrase declares the error phrases that the diagnosis looks for.
//
// A rule can match only a Set, and a Set can only be made by declaring it. The collectors keep whatever holds
// a declared phrase, so a new phrase reaches its rule with no change to any filter.
package phrase

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Set is some ways of saying one thing. Matching ignores case, and the zero Set matches nothing.
type Set struct{ phrases []string }

// Network declares phrases that only a cluster's networking writes. They count wherever they stand:
// they mark a log of unknown origin as a CNI's, and an Event on a node as being about its network.
// Call it in a package-level declaration.
func Network(phrases ...string) Set { return network.add(Common(phrases...)) }

// Common declares phrases that other software writes too, such as a cloud's "access denied".
// They count only in what a networking component has written. Call it in a package-level declaration.
func Common(phrases ...string) Set {
	set := Set{phrases: make([]string, len(phrases))}
	for i, phrase := range phrases {
		set.phrases[i] = strings.ToLower(phrase)
	}
	return declared.add(set)
}

// Join returns the phrases of several sets, in order.
func Join(sets ...Set) Set {
	var joined Set
	for _, set := range sets {
		joined.phrases = append(joined.phrases, set.phrases...)
	}
	return joined
}

// In reports whether a text holds any of the phrases.
func (s Set) In(text string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(s.phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// List returns the phrases, in lower case.
func (s Set) List() []string { return slices.Clone(s.phrases) }

// AnyIn reports whether a text holds a declared phrase of either kind.
func AnyIn(text string) bool { return declared.isIn(text) }

// NetworkIn reports whether a text holds a phrase that was declared with Network.
func NetworkIn(text string) bool { return network.isIn(text) }

var declared, network registry

// registry is filled while the program initialises, and only read afterwards.
type registry struct {
	set    Set
	inUse  atomic.Bool
	once   sync.Once
	eraser *strings.Replacer
}

func (r *registry) add(set Set) Set {
	if r.inUse.Load() {
		panic("phrase: declared after evidence was filtered; declare it in a package-level variable")
	}
	r.set = Join(r.set, set)
	return set
}

// isIn uses a Replacer because it looks for all phrases in one pass, and logs can have millions of lines.
func (r *registry) isIn(text string) bool {
	r.once.Do(func() {
		r.inUse.Store(true)
		var pairs []string
		for _, phrase := range r.set.phrases {
			pairs = append(pairs, phrase, "")
		}
		r.eraser = strings.NewReplacer(pairs...)
	})
	text = strings.ToLower(text)
	return len(r.eraser.Replace(text)) < len(text)
}
