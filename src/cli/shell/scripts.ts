/** The shell code that `shell-init` prints. It only calls back, so each shell behaves the same. */
import { quoteWord } from "../../text/display.ts";

/** The status of `__plain` when the agent should start directly. Any other, a crash too, means `exec`. */
export const RUN_PLAINLY = 3;

interface Shell {
  quote(word: string): string;
  completion(self: string): string;
  wrapper(self: string, agent: string): string;
}

// The keyword keeps an alias of the agent's name from being expanded in the definition.
const posixWrapper = (self: string, agent: string) => `function ${agent} {
  local verdict=0
  ${self} __plain ${agent} || verdict=$?
  if [ "$verdict" -eq ${RUN_PLAINLY} ]; then command ${agent} "$@"; else ${self} exec -- ${agent} "$@"; fi
}`;

export const SHELLS: Record<string, Shell> = {
  bash: {
    quote: quoteWord,
    completion: (self) => `function _actplane {
  mapfile -t COMPREPLY < <(${self} __complete "\${COMP_WORDS[@]:1:COMP_CWORD}")
  COMPREPLY=("\${COMPREPLY[@]%%$'\\t'*}")
}
complete -o default -F _actplane actplane`,
    wrapper: posixWrapper,
  },
  zsh: {
    quote: quoteWord,
    completion: (self) => `function _actplane {
  local -a found=(\${(f)"$(${self} __complete "\${(@)words[2,CURRENT]}")"})
  found=("\${(@)found/$'\\t'/:}")
  if (( $#found )); then _describe actplane found; else _files; fi
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i }
compdef _actplane actplane`,
    wrapper: posixWrapper,
  },
  fish: {
    quote: (word) => `'${word.replace(/['\\]/g, "\\$&")}'`,
    completion: (self) => `function __actplane_complete
  set -l current (commandline -ct)
  set -l found (${self} __complete (commandline -opc)[2..] "$current")
  if set -q found[1]; printf '%s\\n' $found; else; __fish_complete_path "$current"; end
end
complete -c actplane -f -a '(__actplane_complete)'`,
    wrapper: (self, agent) => `function ${agent}
  ${self} __plain ${agent}
  if test $status -eq ${RUN_PLAINLY}; command ${agent} $argv; else; ${self} exec -- ${agent} $argv; end
end`,
  },
};
