// The policy language. The result is the tree of src/policy/syntax.ts.
//
// The grammar is generous: whatever can be explained better with the tree in hand is rejected by the checker.
// Every lexeme takes the blank that follows it, and no choice looks further ahead than two lexemes, so parsing is
// linear. Lexemes have display names because src/policy/explain-syntax.ts builds its messages from them.

{
  // For the offset at which a blank ends, its length: a node's span stops at its last lexeme.
  const blanks = new Int32Array(input.length + 1);
  let depth = 0;

  // Peggy's location() counts lines on every call; options.span looks them up.
  function here() {
    const { start, end } = range();
    return options.span(start, end - blanks[end]);
  }

  function nest() {
    if (++depth > options.maxDepth) options.tooDeep(offset());
    return true;
  }
}

Policy = _ @Declaration*

Declaration = Rule / Unnamed / Source / Change / Trust / Hide / Secret / Let / Use / Test

Rule
  = RULE name:Name COLON clauses:Clause+ because:Because?
    { return { type: "rule", name, clauses, because, span: here() }; }

Unnamed
  = clause:Clause because:Because?
    { return { type: "rule", name: null, clauses: [clause], because, span: here() }; }

Because = BECAUSE reason:(Text / WrappedText) { return { reason, span: here() }; }

Source
  = SOURCE label:Label EQUALS from:Origin
    { return { type: "source", label, from, span: here() }; }

Origin
  = EXEC command:Command { return { kind: "exec", command }; }
  / kind:(FILE / ENDPOINT) patterns:Patterns { return { kind, patterns }; }

Change
  = head:((DECLASSIFY / ENDORSE) Label BY / FRESH Label UNDER) EXEC command:Command
    { return { type: "change", kind: head[0], label: head[1], command, span: here() }; }

Trust
  = TRUST kind:(EXEC / ENDPOINT) pattern:Text
    { return { type: "trust", kind, pattern, span: here() }; }

Hide = HIDE names:Patterns { return { type: "hide", names, span: here() }; }

Secret = SECRET variable:Text FOR hosts:Text+ { return { type: "secret", variable, hosts, span: here() }; }

Let = LET binding:Binding { return { type: "let", ...binding, span: here() }; }

Use
  = USE target:Text parameters:(&ParameterStart @Binding)*
    { return { type: "use", target, parameters, span: here() }; }

ParameterStart = Name EQUALS

Binding = name:Name EQUALS values:Text+ { return { name, values }; }

Test
  = TEST name:Text COLON steps:Step+
    { return { type: "test", name, steps, span: here() }; }

Step
  = action:Action expect:(ARROW @(ALLOW / Effect))?
    { return { action, expect, span: here() }; }

Action
  = WRITE FILE? patterns:Patterns ADDS lines:Text+
    { return { event: { op: "write", patterns, span: here() }, exits: null, by: null, lines }; }
  / Happened
  / COMMIT message:Text? branch:(ON @Text)? { return { change: "commit", message, branch, rewrites: false }; }
  / PUSH rewrites:REWRITES? branch:Text? { return { change: "push", message: null, branch, rewrites: rewrites !== null }; }
  / FINISH { return { finish: true }; }
  / request:Request { return { request }; }
  / tool:Tool { return { tool }; }
  / APPROVE rule:Name { return { approve: rule }; }

Clause
  = effect:Effect event:(Event / BareEvent / Request / Tool) condition:(IF @Expression)? exemption:(UNLESS @Expression)?
    { return { effect, event, if: condition, unless: exemption, span: here() }; }

Effect = BLOCK / NOTIFY / KILL

BareEvent = op:(FINISH / COMMIT / PUSH) { return { op, span: here() }; }

Request = REQUEST methods:Text targets:Patterns { return { op: "request", methods, targets, span: here() }; }

Tool = TOOL names:Patterns entries:(WITH @Text+)? { return { op: "tool", names, with: entries ?? [], span: here() }; }

Event
  = EXEC command:Command { return { op: "exec", command, span: here() }; }
  / op:(@(WRITE / READ / OPEN / CREATE / UNLINK) FILE? / @(CONNECT / RECV) ENDPOINT? / SIGNAL) patterns:Patterns
    { return { op, patterns, span: here() }; }

Patterns = include:Text+ except:(EXCEPT @Text+)? { return { include, except: except ?? [] }; }

Command = words:Text+ qualifiers:Qualifier* { return { words, qualifiers }; }

Qualifier = kind:(WITHOUT / WITH / IN) patterns:Text+ { return { kind, patterns, span: here() }; }

Expression
  = first:Term rest:((AND / OR) Term)*
    {
      if (rest.length === 0) return first;
      const terms = [first, ...rest.map((pair) => pair[1])];
      return { kind: "chain", operators: rest.map((pair) => pair[0]), terms, span: here() };
    }

Term
  = AFTER events:Happenings since:(SINCE @Happenings)?
    { return { kind: "after", events, since: since ?? [], span: here() }; }
  / NOT &{ return nest(); } term:Term { depth--; return { kind: "not", term, span: here() }; }
  / LEFT &{ return nest(); } inner:Expression RIGHT { depth--; return inner; }
  / kind:(TRUE / APPROVED) { return { kind, span: here() }; }
  / TARGET negated:NOT? patterns:Text+ { return { kind: "target", negated: negated !== null, patterns, span: here() }; }
  / kind:(ARGS / WITH / IN) patterns:Text+ { return { kind, patterns, span: here() }; }
  / LINEAGE EXEC command:Command { return { kind: "lineage", command, span: here() }; }
  / ChangeTerm
  / label:Label { return { kind: "label", name: label.value, span: label.span }; }

// These words are not reserved: without a string or a regular expression after it, one is the name of a label.
ChangeTerm
  = kind:CHANGES files:Patterns { return { kind, files, span: here() }; }
  / kind:ADDS regex:(Regex / Text / SECRET { return null; }) files:(TO @Patterns)? { return { kind, regex, files, span: here() }; }
  / kind:MESSAGE regex:(Regex / Text) { return { kind, regex, span: here() }; }
  / kind:(BRANCH / REWRITES) patterns:Text+ { return { kind, patterns, span: here() }; }
  / kind:PASSED command:Command files:(ON @Patterns)? { return { kind, command, files, span: here() }; }

// An `or` that no event follows belongs to the expression around the list.
Happenings = Happened|1.., OR|

Happened = event:Event exits:(EXITS @Integer)? by:(BY @Doer)? { return { event, exits, by }; }

Doer
  = EXEC command:Command { return { kind: "lineage", command, span: here() }; }
  / label:Label { return { kind: "label", name: label.value, span: label.span }; }

// Lexemes

Text "a string" = @(String / Reference) _

String = '"' value:$([^"\\\n\0]+ / "\\" [^\n\0])* '"' { return { value, span: here() }; }

Regex "a regular expression"
  = "/" source:$("\\" [^\n\0] / "[" ("\\" [^\n\0] / [^\]\\\n\0])* "]" / [^/\\\n\0])+ "/" flags:$[a-z]* _
    { return { source, flags, span: here() }; }

Reference = "$" name:Word { return { list: name, span: here() }; }

// Only a reason may wrap. Its quote must end a line, so that a forgotten quote cannot swallow a clause.
WrappedText "a string" = @Wrapped &([ \t]* ("#" / "\n" / !.)) _

Wrapped
  = '"' lines:($([^"\\\n\0]+ / "\\" [^\n\0])*)|2.., "\n" [ \t]+| '"'
    { return { value: lines.map((line) => line.trimEnd()).join(" "), span: here() }; }

Name "a name" = value:$(Word ([./] Word)*) _ { return { value, span: here() }; }

Label "a label" = value:Word !{ return options.keywords.has(value); } _ { return { value, span: here() }; }

Integer "a number" = digits:$[0-9]+ End { return { value: Number(digits), span: here() }; }

Word = $(([A-Za-z0-9_] / Letter) WordPart*)

WordPart = [A-Za-z0-9_-]+ / Letter

Letter = &[^\0-\x7f] letter:. &{ return /[\p{L}\p{M}]/u.test(letter); }

End = ![A-Za-z0-9_-] _

_ "a blank" = ([ \t\n]+ / "#" [^\n\0]*)* { const { start, end } = range(); blanks[end] = end - start; }

ARROW "`=>`" = "=>" _
COLON "`:`" = ":" _
EQUALS "`=`" = "=" !">" _
LEFT "`(`" = "(" _
RIGHT "`)`" = ")" _

ADDS "`adds`" = @"adds" End
AFTER "`after`" = @"after" End
ALLOW "`allow`" = @"allow" End
AND "`and`" = @"and" End
APPROVE "`approve`" = @"approve" End
APPROVED "`approved`" = @"approved" End
ARGS "`args`" = @"args" End
BECAUSE "`because`" = @"because" End
BLOCK "`block`" = @"block" End
BRANCH "`branch`" = @"branch" End
BY "`by`" = @"by" End
CHANGES "`changes`" = @"changes" End
COMMIT "`commit`" = @"commit" End
CONNECT "`connect`" = @"connect" End
CREATE "`create`" = @"create" End
DECLASSIFY "`declassify`" = @"declassify" End
ENDORSE "`endorse`" = @"endorse" End
ENDPOINT "`endpoint`" = @"endpoint" End
EXCEPT "`except`" = @"except" End
EXEC "`exec`" = @"exec" End
EXITS "`exits`" = @"exits" End
FILE "`file`" = @"file" End
FINISH "`finish`" = @"finish" End
FOR "`for`" = @"for" End
FRESH "`fresh`" = @"fresh" End
HIDE "`hide`" = @"hide" End
IF "`if`" = @"if" End
IN "`in`" = @"in" End
KILL "`kill`" = @"kill" End
LET "`let`" = @"let" End
LINEAGE "`lineage-includes`" = @"lineage-includes" End
MESSAGE "`message`" = @"message" End
NOT "`not`" = @"not" End
NOTIFY "`notify`" = @"notify" End
ON "`on`" = @"on" End
OPEN "`open`" = @"open" End
OR "`or`" = @"or" End
PASSED "`passed`" = @"passed" End
PUSH "`push`" = @"push" End
READ "`read`" = @"read" End
RECV "`recv`" = @"recv" End
REQUEST "`request`" = @"request" End
REWRITES "`rewrites`" = @"rewrites" End
RULE "`rule`" = @"rule" End
SECRET "`secret`" = @"secret" End
SIGNAL "`signal`" = @"signal" End
SINCE "`since`" = @"since" End
SOURCE "`source`" = @"source" End
TARGET "`target`" = @"target" End
TEST "`test`" = @"test" End
TO "`to`" = @"to" End
TOOL "`tool`" = @"tool" End
TRUE "`true`" = @"true" End
TRUST "`trust`" = @"trust" End
UNDER "`under`" = @"under" End
UNLESS "`unless`" = @"unless" End
UNLINK "`unlink`" = @"unlink" End
USE "`use`" = @"use" End
WITH "`with`" = @"with" End
WITHOUT "`without`" = @"without" End
WRITE "`write`" = @"write" End
