package files

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/phrase"
	"github.com/podberth/podberth/internal/text"
)

var (
	fence         = regexp.MustCompile("^\\s*(```|~~~)[\\w `~-]*$")
	marker        = regexp.MustCompile(`^(---|\.\.\.)( +#.*)?$`)
	emptyPrompt   = regexp.MustCompile(`^(\S+@\S+ ?\S* ?|PS .*)?[$#>%]$`)
	clientWarning = regexp.MustCompile(`^[WIE]\d{4} [\d:.]+ +\d+ (warnings|memcache|request)\.go:`)

	remarks = []string{"Warning: ", "Cluster info dumped to ", "No resources found", "%YAML "}
	// toolErrors are what kubectl and the clouds' tools print in place of output.
	toolErrors = append([]string{
		"Error from server", "error: the server", "error: You must be", "Unable to connect to the server",
		"The connection to the server",
	}, cloudOutput.Failures...)
)

func startsWithAny(line string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(line, prefix) })
}

// isFrame reports a line that is about the evidence and not part of it.
func isFrame(line string) bool {
	return line != "" && (startsWithAny(line, remarks) || startsWithAny(line, toolErrors) || fence.MatchString(line) || marker.MatchString(line) ||
		clientWarning.MatchString(line) || strings.ContainsAny(line[len(line)-1:], "$#>%") && emptyPrompt.MatchString(line))
}

// readFrame takes a command line, or any other line that frames the evidence.
func (s *scanner) readFrame(line string) bool {
	typed, isCommand := parseCommand(line)
	switch {
	case isCommand:
		s.command, s.log = typed, nil
	case !isFrame(line), startsWithAny(line, toolErrors) && phrase.NetworkIn(line):
		return false
	case startsWithAny(line, toolErrors):
		s.noteFailure(line)
	case s.log != nil && fence.MatchString(line):
		s.command.logsOf, s.log = "", nil
	}
	s.pasted.End()
	return true
}

func (s *scanner) noteFailure(message string) {
	s.file.failure = cmp.Or(s.file.failure,
		"it contains an error instead of the command's output: "+text.Shorten(message, 300))
}
