package text

import "strings"

// Words returns a list as that many words of a POSIX shell.
func Words(list []string) string {
	quoted := make([]string, len(list))
	for i, word := range list {
		quoted[i] = Quote(word)
	}
	return strings.Join(quoted, " ")
}
