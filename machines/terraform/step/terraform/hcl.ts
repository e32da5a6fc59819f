// Terraform reports what its code declares only after `init`, but the step must know the backend to run `init`. So this
// file parses just the outline of HCL. It accepts any text, and leaves it to Terraform to report invalid code.

export interface HclBlock {
  /** The block's type and its labels, without quotes. */
  header: string[];
  /** The first token of each attribute's expression, such as `list` or `"text"`. */
  attributes: Map<string, string>;
  blocks: HclBlock[];
}

const TOKEN =
  /[^\S\n]+|(?:#|\/\/)[^\n]*|\/\*[^]*?(?:\*\/|$)|(<<-?([\w-]+)\r?\n(?:[^]*?\n)??[ \t]*\2(?=[ \t]*\r?\n|$)|[\w-]+|[^])/y;
const IN_STRING = /\\[^]|\$\$\{|%%\{|[$%]\{|"/g;

/** Returns the blocks and attributes of an HCL file, as the content of one block with no header. */
export function parseHclOutline(text: string): HclBlock {
  const root: HclBlock = { header: [], attributes: new Map(), blocks: [] };
  const open = [root];
  let words: string[] = [];
  let attribute: { name: string; depth: number; named: boolean } | undefined;
  for (let [token, end] = nextToken(text, 0); token !== undefined; [token, end] = nextToken(text, end)) {
    const block = open.at(-1) ?? root;
    if (attribute && (attribute.depth > 0 || (token !== "\n" && token !== "}"))) {
      if (/^[([{]$/.test(token)) attribute.depth++;
      else if (/^[)\]}]$/.test(token)) attribute.depth--;
      if (attribute.named || token === "(" || token === "\n") continue;
      block.attributes.set(attribute.name, token);
      attribute.named = true;
      continue;
    }
    attribute = token === "=" ? { name: words.join(" "), depth: 0, named: false } : undefined;
    if (token === "{") {
      const inner: HclBlock = { header: words, attributes: new Map(), blocks: [] };
      block.blocks.push(inner);
      open.push(inner);
    }
    if (token === "}") open.pop();
    words = /^[={}\n]$/.test(token) ? [] : [...words.slice(0, 3), token.replace(/^"|"$/g, "")];
  }
  return root;
}

/** Returns the next token and where it ends. A whole string or heredoc is one token, and comments are skipped. */
function nextToken(text: string, from: number): [token: string | undefined, end: number] {
  TOKEN.lastIndex = from;
  for (let match = TOKEN.exec(text); match; match = TOKEN.exec(text)) {
    if (match[1] === undefined) continue;
    const end = match[1] === '"' ? endOfString(text, TOKEN.lastIndex) : TOKEN.lastIndex;
    return [text.slice(match.index, end), end];
  }
  return [undefined, text.length];
}

function endOfString(text: string, from: number): number {
  for (let position = from; ; ) {
    IN_STRING.lastIndex = position;
    const [mark] = IN_STRING.exec(text) ?? [];
    if (mark === undefined) return text.length;
    position = IN_STRING.lastIndex;
    if (mark === '"') return position;
    // An interpolation may hold braces and strings of its own.
    for (let depth = /^[$%]\{$/.test(mark) ? 1 : 0; depth > 0 && position < text.length; ) {
      const [token, end] = nextToken(text, position);
      depth += token === "{" ? 1 : token === "}" ? -1 : 0;
      position = end;
    }
  }
}
