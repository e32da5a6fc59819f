import { dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { type ESTree, parseSync } from "rolldown/utils";
import { toImagePath } from "./paths.ts";

export interface RewrittenModule {
  /** It has the same lines as the source, so stack traces stay true. */
  code: string;
  /** The paths that the module builds from its own location and literal text. */
  references: string[];
}

interface Edit extends ESTree.Span {
  text: string;
}

const COMMONJS_NAMES = { __dirname: "dirname", __filename: "filename" };

/**
 * Prepares a module for the bundle. What it loads with `createRequire` becomes visible to the bundler. With `relocates`,
 * `import.meta`, `__dirname` and `__filename` give the module's own place in the image, and not the bundle's.
 */
export function rewriteModule(file: string, source: string, relocates: boolean): RewrittenModule {
  if (!/import\.meta|__dirname|__filename/.test(source)) return { code: source, references: [] };
  const path = toImagePath(file).slice(1).split("/").map(encodeURIComponent).join("/");
  const meta = `globalThis[Symbol.for("kubactor.importMeta")]("${path}")`;
  const edits: Edit[] = [];
  const references: string[] = [];
  const unbound = new Set<string>();
  const { program } = parseSync(file, source);

  visit(program, (node) => {
    if (node.type === "CallExpression" && createsRequire(node.callee) && readLiteral(node.arguments[0])) {
      edits.push({ start: node.callee.start, end: node.callee.end, text: "require" });
      return false;
    }
    if (node.type === "VariableDeclarator" && isIdentifier(node.id, "require") && createsRequire(node.init)) {
      edits.push({ start: node.id.start, end: node.id.end, text: "_unusedRequire" });
    }
    if (!relocates) return true;
    if (isImportMeta(node)) edits.push({ start: node.start, end: node.end, text: meta });
    if (node.type === "Identifier" && Object.hasOwn(COMMONJS_NAMES, node.name)) unbound.add(node.name);
    const reference = readReference(node, file);
    if (reference) references.push(reference);
    return true;
  });

  const declarations = Object.entries(COMMONJS_NAMES)
    .filter(([name]) => unbound.has(name) && !isBoundAtTop(program, name))
    .map(([name, field]) => `var ${name} = ${meta}.${field};`);
  // They go after "use strict", which counts only as the first statement.
  const first = program.body.find((statement) => !("directive" in statement && statement.directive));
  if (first) edits.unshift({ start: first.start, end: first.start, text: declarations.join("") });
  return { code: applyEdits(source, edits), references };
}

/** Calls `enter` for each node, and for its children unless that returns false. */
function visit(value: unknown, enter: (node: ESTree.Node) => boolean): void {
  if (typeof value !== "object" || value === null) return;
  if ("type" in value && !enter(value as ESTree.Node)) return;
  for (const child of Object.values(value)) visit(child, enter);
}

function applyEdits(source: string, edits: Edit[]): string {
  let code = "";
  let position = 0;
  for (const { start, end, text } of edits.toSorted((a, b) => a.start - b.start)) {
    code += source.slice(position, start) + text + source.slice(start, end).replace(/[^\n]/g, "");
    position = end;
  }
  return code + source.slice(position);
}

/** Reads `new URL("a", import.meta.url)` and `join(import.meta.dirname, "a")`, and their variants. */
function readReference(node: ESTree.Node, file: string): string | undefined {
  if (node.type === "NewExpression" && isIdentifier(node.callee, "URL") && isMetaField(node.arguments[1], "url")) {
    const text = readLiteral(node.arguments[0]);
    const url = text === undefined ? null : URL.parse(text, pathToFileURL(file).href);
    return url?.protocol === "file:" && !url.host ? fileURLToPath(url) : undefined;
  }
  if (node.type !== "CallExpression") return undefined;
  const callee = node.callee.type === "MemberExpression" ? node.callee.property : node.callee;
  if (!isIdentifier(callee, "join") && !isIdentifier(callee, "resolve")) return undefined;
  const [folder, ...rest] = node.arguments;
  if (!isIdentifier(folder, "__dirname") && !isMetaField(folder, "dirname")) return undefined;
  const parts = rest.map(readLiteral);
  return parts.every((part) => part !== undefined) ? join(dirname(file), ...parts) : undefined;
}

function isBoundAtTop({ body }: ESTree.Program, name: string): boolean {
  return body.some((statement) => {
    if (statement.type === "ImportDeclaration") return statement.specifiers.some(({ local }) => local.name === name);
    const declaration = statement.type === "ExportNamedDeclaration" ? statement.declaration : statement;
    let isBound = false;
    for (const { id } of declaration?.type === "VariableDeclaration" ? declaration.declarations : []) {
      visit(id, (node) => !(isBound ||= isIdentifier(node, name)));
    }
    return isBound;
  });
}

type MaybeNode = ESTree.Node | null | undefined;

function readLiteral(node: MaybeNode): string | undefined {
  if (node?.type === "TemplateLiteral" && node.quasis.length === 1) return node.quasis[0]?.value.cooked ?? undefined;
  return node?.type === "Literal" && typeof node.value === "string" ? node.value : undefined;
}

function createsRequire(node: MaybeNode): boolean {
  return (
    node?.type === "CallExpression" &&
    isIdentifier(node.callee, "createRequire") &&
    isMetaField(node.arguments[0], "url")
  );
}

function isIdentifier(node: MaybeNode, name: string): boolean {
  return node?.type === "Identifier" && node.name === name;
}

function isImportMeta(node: MaybeNode): boolean {
  return node?.type === "MetaProperty" && node.meta.name === "import";
}

function isMetaField(node: MaybeNode, field: string): boolean {
  return node?.type === "MemberExpression" && isImportMeta(node.object) && isIdentifier(node.property, field);
}
