package cli

import (
	"fmt"
	"strings"
)

// CompleteWord is the first argument that asks a program for completions: it prints, one
// to a line, the words that begin with its last argument and may follow the others.
const CompleteWord = "__complete"

// Each script takes the names of the programs. Where no word fits, the shell completes a file name.
// A shell hands over the program as it was typed, so each expands ~/ itself.
var completionScripts = map[string]string{
	"bash": `_lepus() {
  local line=${COMP_LINE:0:COMP_POINT} words
  read -ra words <<<"$line"
  [[ $line == *' ' ]] && words+=('')
  mapfile -t COMPREPLY < <("${1/#\~\//"$HOME"/}" ` + CompleteWord + ` "${words[@]:1}" 2>/dev/null)
  if [[ ${COMPREPLY[0]-} == *= ]]; then compopt -o nospace; fi
}
complete -o default -F _lepus %s
`,
	"zsh": `_lepus() {
  local -a found=(${(f)"$("${words[1]/#\~\//$HOME/}" ` + CompleteWord + ` "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( ! $#found )); then _files; return; fi
  compadd -S '' -- ${(M)found:#*=}
  compadd -- ${found:#*=}
}
compdef _lepus %s
`,
	"fish": `function _lepus
  set -l words (commandline -opc)
  set -l last (commandline -ct)
  string match -q '~/*' -- $words[1]; and set words[1] $HOME/(string sub -s 3 -- $words[1])
  $words[1] ` + CompleteWord + ` $words[2..] "$last" 2>/dev/null
end
for program in %s
  complete -c $program -a '(_lepus)'
end
`,
}

// CompletionScript returns what makes bash, zsh or fish complete these programs.
func CompletionScript(shell string, programs ...string) string {
	return fmt.Sprintf(completionScripts[shell], strings.Join(programs, " "))
}
