package calico

import (
	"regexp"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/snapshot"
)

// selector is a parsed expression in Calico's label syntax.
type selector func(snapshot.Labels) bool

var token = regexp.MustCompile(`'[^']*'|"[^"]*"|&&|\|\||==|!=|[!(){},]|[\w./-]+|\S`)

// maxTokens keeps a hostile expression from nesting without end.
const maxTokens = 1000

// parseSelector returns nil for an expression that it cannot read. An empty one selects everything.
func parseSelector(expression string) selector {
	p := &parser{tokens: token.FindAllString(expression, -1)}
	if len(p.tokens) == 0 {
		return func(snapshot.Labels) bool { return true }
	}
	if len(p.tokens) > maxTokens {
		return nil
	}
	if parsed := p.either(); !p.failed && len(p.tokens) == 0 {
		return parsed
	}
	return nil
}

type parser struct {
	tokens []string
	failed bool
}

func (p *parser) next() string {
	if len(p.tokens) == 0 {
		p.failed = true
		return ""
	}
	first := p.tokens[0]
	p.tokens = p.tokens[1:]
	return first
}

func (p *parser) accept(tokens ...string) bool {
	if len(p.tokens) < len(tokens) || !slices.Equal(p.tokens[:len(tokens)], tokens) {
		return false
	}
	p.tokens = p.tokens[len(tokens):]
	return true
}

func (p *parser) expect(tokens ...string) { p.failed = !p.accept(tokens...) || p.failed }

func (p *parser) literal() string {
	quoted := p.next()
	if len(quoted) < 2 || !strings.ContainsAny(quoted[:1], `'"`) {
		p.failed = true
		return ""
	}
	return quoted[1 : len(quoted)-1]
}

func (p *parser) either() selector {
	left := p.both()
	if !p.accept("||") {
		return left
	}
	right := p.either()
	return func(l snapshot.Labels) bool { return left(l) || right(l) }
}

func (p *parser) both() selector {
	left := p.term()
	if !p.accept("&&") {
		return left
	}
	right := p.both()
	return func(l snapshot.Labels) bool { return left(l) && right(l) }
}

func not(inner selector) selector { return func(l snapshot.Labels) bool { return !inner(l) } }

func (p *parser) term() selector {
	switch {
	case p.accept("!"):
		return not(p.term())
	case p.accept("("):
		inner := p.either()
		p.expect(")")
		return inner
	case p.accept("all", "(", ")"):
		return func(snapshot.Labels) bool { return true }
	case p.accept("has", "("):
		key := p.next()
		p.expect(")")
		return valueOf(key, func(string) bool { return true })
	}
	return p.comparison(p.next())
}

func (p *parser) comparison(key string) selector {
	compare := func(test func(value, literal string) bool) selector {
		literal := p.literal()
		return valueOf(key, func(value string) bool { return test(value, literal) })
	}
	equal := func(a, b string) bool { return a == b }
	switch {
	case p.accept("=="):
		return compare(equal)
	case p.accept("!="):
		return not(compare(equal))
	case p.accept("contains"):
		return compare(strings.Contains)
	case p.accept("starts", "with"):
		return compare(strings.HasPrefix)
	case p.accept("ends", "with"):
		return compare(strings.HasSuffix)
	case p.accept("not", "in"):
		return not(p.set(key))
	}
	p.expect("in")
	return p.set(key)
}

func (p *parser) set(key string) selector {
	var members []string
	p.expect("{")
	for !p.failed && !p.accept("}") {
		members = append(members, p.literal())
		p.accept(",")
	}
	return valueOf(key, func(value string) bool { return slices.Contains(members, value) })
}

func valueOf(key string, test func(string) bool) selector {
	return func(l snapshot.Labels) bool {
		value, found := l[key]
		return found && test(value)
	}
}
